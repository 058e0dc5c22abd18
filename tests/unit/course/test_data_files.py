"""Which files near a source notebook are provided to students and submissions."""

from pathlib import Path

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.cli.main import main
from d2lmini.common.errors import SourceNotebookError
from d2lmini.course.file_references import FileReferences
from d2lmini.grading.course_reader import read_course
from tests.support.classes import (
    add_nbgrader_metadata,
    code,
    make_answer_cell,
    make_notebook,
    make_submission,
    make_zip,
    text,
    to_bytes,
)
from tests.support.courses import (
    copy_to_class,
    load_only_spec,
    make_exercise,
    write_config,
    write_file,
)

GRADEBOOK = 'Student,ID,Section,Sums (7)\n    Points Possible,,,7\n"King, Ada",101,A,5\n'


def write_class_records(directory):
    """Write private files of the kinds that instructors keep next to their notebooks."""
    for name in ("marks.csv", "class list.txt", "term.xlsx", "grades/autumn.json", ".env", "notes"):
        write_file(f"{directory}/{name}", "Ada King 5")
    write_file(
        f"{directory}/download.zip", make_zip({"king_101_7_hw.ipynb": to_bytes(make_submission())})
    )
    write_file(f"{directory}/unpacked/ada/hw.ipynb", make_submission())
    write_file(f"{directory}/unpacked/ada/mine.py", "x = 1")
    write_file(f"{directory}/hw.html", "the answers, exported")
    write_file(f"{directory}/key.py", "### BEGIN SOLUTION")


@pytest.mark.parametrize("directory", ["source", "source/hw"])
def test_class_records_are_withheld(directory):
    write_class_records(directory)
    write_file(f"{directory}/fish.csv", "1,2")
    source_code = "# marks.csv\nopen('fish.csv')\nprint(f'{n}s', f'{a}.{b}', '*' * 9, 'marks')"
    message = text("Your marks and notes on grades: upload download.zip and hw.html.")
    write_file(f"{directory}/hw.ipynb", make_exercise("width", message, code(source_code)))
    found = read_course(Path(directory)).find_assignment("hw")
    assert found.provided_paths == ["fish.csv"] and {"marks.csv", "unpacked/"} <= set(
        found.withheld_paths
    )
    assert sorted(found.files) == [".d2lmini.json", "fish.csv", "hw.ipynb"]


@pytest.mark.parametrize(
    ("name", "source_code"),
    [
        ("a b.csv", "pd.read_csv('./a b.csv')"),
        ("run3.txt", "open(f'run{i}.txt')"),
        ("run3.txt", "open('run%d.txt' % i)"),
        ("run3.txt", "open('run' + str(i) + '.txt')"),
        ("run3.txt", "for name in os.listdir(): pass"),
        ("run3.txt", "Path().glob('*.txt')"),
        ("words", "!wc -l words"),
        ("sets/a/1.csv", "Path('sets') / kind"),
        ("sets/a/1.csv", "glob('sets/*/*')"),
        ("sets/1.csv", "Path().rglob('*.csv')"),
        ("data/anything.csv", ""),
        ("picture.png", ""),
        (".settings", "open('.settings')"),
        ("out/.keep", "plt.savefig('out/a.png')"),
        ("tools/table.json", "from tools import read"),
        ("../tables/a.csv", "open('../tables/a.csv')"),
        ("../../sets/a.csv", "os.path.join('..', '..', 'sets', name)"),
        ("../sets/a.csv", "Path.cwd().parent / 'sets' / name"),
        ("../common.py", "sys.path.append('..')\nimport common"),
    ],
)
def test_referenced_data_is_provided_and_stored(name, source_code):
    write_file("source/hw/hw.ipynb", make_exercise("width", code(source_code)))
    write_file(f"source/hw/{name}", "1")
    write_file("source/roster.csv", GRADEBOOK)
    assignment = read_course(Path("source")).find_assignment("hw")
    copy = copy_to_class(assignment)
    assert (
        assignment.provided_paths == copy.provided_paths == [name]
        and copy.version == assignment.version
    )


def test_glob_or_markdown_does_not_provide_a_gradebook():
    source_code = code("glob('*.csv')"), text("Your marks are in grades.csv.")
    write_file("source/hw.ipynb", make_exercise("width", *source_code))
    write_file("source/fish.csv", "id,name,length\n1,pike,40\n")
    for name in ("grades.csv", "export.csv", "data/autumn.csv"):
        write_file(f"source/{name}", GRADEBOOK)
    assert list(load_only_spec().files) == ["fish.csv"]


def test_helpers_zips_symlinks_and_their_references_are_provided():
    source_code = "%run tools.ipynb\nZipFile('sets.zip')\nopen('linked/a.csv')\nimport helper"
    write_file(
        "source/hw/hw.ipynb",
        make_exercise("width", code(source_code), text("Pick a town in `towns/`.")),
    )
    write_file("source/hw/tools.ipynb", make_notebook(code("open('index.txt')")))
    write_file("source/hw/helper.py", "### BEGIN SOLUTION\nopen('h.csv')\n### END SOLUTION")
    write_file("source/hw/index.txt", "listed.csv")
    write_file("source/hw/unused.py", "open('private.csv')")
    write_file("source/hw/sets.zip", make_zip({"demo.ipynb": to_bytes(make_notebook(code("1")))}))
    for name in ("listed.csv", "h.csv", "private.csv", "towns/oslo.csv", "../../store/a.csv"):
        write_file(f"source/hw/{name}", "1")
    Path("source/hw/linked").symlink_to("../../store")
    Path("store/loop").symlink_to("..")
    Path("source/hw/dangling.png").symlink_to("nowhere")
    assignment = read_course(Path("source")).find_assignment("hw")
    assert assignment.withheld_paths == ["private.csv"]
    assert assignment.provided_paths == [
        *("h.csv", "helper.py", "index.txt", "linked/a.csv", "listed.csv", "sets.zip"),
        *("tools.ipynb", "towns/oslo.csv", "unused.py"),
    ]
    assert copy_to_class(assignment).version == assignment.version


def test_parent_paths_do_not_expose_the_course():
    source_code = (
        "open('../next/next.ipynb'); os.listdir('../next'); glob('../../*'); open('../*.db')"
    )
    write_file("source/hw/hw.ipynb", make_exercise("width", code(source_code)))
    write_file("source/next/next.ipynb", make_exercise("depth"))
    write_file("source/next/answers.csv", "1")
    write_file("class/grades.csv", "1")
    write_file("gradebook.db", "1")
    assert (
        read_course(Path("source"), excluded_paths=[Path("class")])
        .find_assignment("hw")
        .provided_paths
        == []
    )


def test_ignore_include_and_student_files_are_applied(capsys):
    write_config(
        "c.CourseDirectory.ignore.append('*_key.py')",
        "c.CourseDirectory.include = ['*.ipynb', '*.py']",
        "c.Autograde.exclude_overwriting = {'hw': ['./shapes.py']}",
    )
    write_file(
        "source/hw/hw.ipynb", make_exercise("width", code("import shapes\nopen('tests.csv')"))
    )
    write_file("source/hw/shapes.py", "### BEGIN SOLUTION\narea = 6\n### END SOLUTION\n")
    for name in ("shapes_key.py", "tests.csv", "sketch.png"):
        write_file(f"source/hw/{name}", "1")
    assignment = read_course(Path("source")).find_assignment("hw")
    assert assignment.provided_paths == copy_to_class(assignment).provided_paths == ["tests.csv"]
    assert main(["release", "--solutions", "source", "--output", "out"]) == 0
    assert sorted(path.name for path in Path("out/hw").iterdir()) == ["hw.ipynb", "shapes.py"]
    assert "area" not in Path("out/hw/shapes.py").read_text()
    assert "Students get these files too: hw/shapes.py." in capsys.readouterr().out


def test_private_directories_are_not_provided():
    definition = "def configure(): checks.define(open('judge-only/y.csv'))"
    reads = f"### BEGIN HIDDEN TESTS\n{definition}\n### END HIDDEN TESTS"
    everything = code("glob('*'); open('labels.csv')")
    write_file(
        "solutions/hw.ipynb",
        make_exercise("width", everything, add_nbgrader_metadata(code(reads), "t", points=1)),
    )
    write_file("solutions/next.ipynb", make_exercise("depth"))
    for name in ("judge-only/y.csv", "markers-only/guide.md", "markers-only/next/guide.md"):
        write_file(f"solutions/{name}", "private")
    Path("solutions/labels.csv").symlink_to("judge-only/y.csv")
    assignment = read_course(Path("solutions")).find_assignment("hw")
    for each in (assignment, copy_to_class(assignment)):
        found = each.load_specs(Path("cache"))["hw"]
        assert not found.files and list(found.judge_files) == ["judge-only/y.csv"]
        assert list(each.marker_files) == ["guide.md"]
    assert main(["release"]) == 0
    released = (path for path in Path("notebooks").rglob("*") if path.is_file())
    assert not any(b"private" in path.read_bytes() for path in released)


def test_assert_test_that_reads_judge_files_is_rejected():
    write_file(
        "source/hw.ipynb",
        make_exercise("width", add_nbgrader_metadata(code("open('judge-only/y')"), "t", points=1)),
    )
    with pytest.raises(SourceNotebookError, match="student's process"):
        load_only_spec()


def test_solution_images_are_not_released():
    picture = {"image/png": "AAAA"}
    question = text(
        "![](attachment:a%20b.png) ![](img/field.png)", attachments={"a b.png": picture}
    )
    written = text("![](attachment:c.png) ![](img/fence.png)", attachments={"c.png": picture})
    write_file(
        "solutions/hw.ipynb",
        make_notebook(question, add_nbgrader_metadata(written, "why", points=1, solution=True)),
    )
    for name in ("field", "fence"):
        write_file(f"solutions/img/{name}.png", "1")
    assert main(["release"]) == 0
    released = nbformat.read("notebooks/hw.ipynb", 4)
    assert [list(cell.attachments) for cell in released.cells] == [["a b.png"], []]
    assert [path.name for path in Path("notebooks/img").iterdir()] == ["field.png"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(alphabet="'\"./\\*[]{}%!a \n", max_size=30))
def test_reference_search_is_safe_and_depth_limited(source):
    references = FileReferences()
    references.add_code(source)
    assert not references.is_named("marks.csv") and references.matches_first_component(
        "marks.csv"
    ) in (
        True,
        False,
    )
    assert all(".." not in path.split("/")[3:] for path in references.list_parent_paths())


@pytest.mark.slow
def test_released_check_tracks_data_and_omits_judge_files():
    definition = (
        "### BEGIN HIDDEN TESTS\n"
        "@checks.define('1.1', 'scale')\n"
        "def define(check):\n"
        "    check.example(int(open('shown.txt').read()), steps='Double it.')\n"
        "    check.hidden(int(open('judge-only/held.txt').read()))\n"
        "    @check.right('Twice.')\n"
        "    def scale(x):\n"
        "        return 2 * x\n"
        "### END HIDDEN TESTS\n"
        "checks.verdict('1.1', 'scale')"
    )
    cells = (
        code("from d2lmini import checks"),
        make_answer_cell("scale", "scale(x)", "return 2 * x"),
    )
    write_file(
        "solutions/hw.ipynb",
        make_notebook(*cells, add_nbgrader_metadata(code(definition), "scale-test", points=1)),
    )
    write_file("solutions/judge-only/held.txt", "975318")
    for shown, expected in (("1111", "2222"), ("4321", "8642")):
        write_file("solutions/shown.txt", shown)
        assert main(["release", "--check"]) == 1
        assert main(["release"]) == 0 and main(["release", "--check"]) == 0
        released = Path("notebooks/checks/1.1-scale.json").read_text()
        assert expected in released and "975318" not in released
