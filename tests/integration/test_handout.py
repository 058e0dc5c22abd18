"""`d2lmini handout`, built as pip would build it, and then used as a student would."""

import os
import subprocess
import sys
import zipfile
from importlib.metadata import distributions
from pathlib import Path

import nbformat
import pytest

from d2lmini.cli.main import main
from tests.support.classes import (
    add_nbgrader_metadata,
    code,
    get_cell,
    make_answer_cell,
    make_notebook,
    text,
    to_bytes,
)

pytestmark = pytest.mark.slow

CHECK = """### BEGIN HIDDEN TESTS
@checks.define("{number}.1", "{name}")
def _check(check):
    check.example(2.0, steps="Multiply.")
    check.case(-1.7)
    check.hidden(86421.0)

    @check.right("The secret of {name}.")
    def {name}(x):
        return x * {factor}
### END HIDDEN TESTS
checks.verdict("{number}.1", "{name}")"""


def build_lesson(number, name, factor):
    test = code(CHECK.format(number=number, name=name, factor=factor))
    return make_notebook(
        text(f"# {number}. How to {name}\n\n### Exercise {number}.1: {name} (1 point)"),
        add_nbgrader_metadata(code("from d2lmini import checks"), f"imports-{number}"),
        make_answer_cell(name, f"{name}(x)", f"return x * {factor}"),
        add_nbgrader_metadata(test, f"{name}-test", points=1),
    )


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    root = tmp_path_factory.mktemp("instructor")
    (solutions := root / "solutions").mkdir()
    (solutions / "01_doubling.ipynb").write_bytes(to_bytes(build_lesson(1, "double", 2)))
    (solutions / "02_tripling.ipynb").write_bytes(to_bytes(build_lesson(2, "triple", 3)))
    assert main(["release", f"--solutions={solutions}", f"--output={root / 'notebooks'}"]) == 0
    return root


def install_handout(course, site, *arguments):
    """Write a handout, and install it in `site`. Returns its version and its lessons' files."""
    output = site.with_suffix(".zip")
    assert (
        main(["handout", *arguments, f"--solutions={course / 'solutions'}", f"--output={output}"])
        == 0
    )
    zipfile.ZipFile(output).extractall(site.with_suffix(".source"))
    [tree] = site.with_suffix(".source").iterdir()
    build = [sys.executable, "-c", "import backend; backend.build_wheel('.')"]
    subprocess.run(build, cwd=tree, check=True)
    [wheel] = tree.glob("d2lmini-*-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall(site)
    [package] = distributions(path=[str(site)])
    assert package.entry_points.names == {"d2lmini"} and package.requires
    [shared] = site.glob("*.data/data")
    assert (shared / "share/jupyter/labextensions/d2lmini-course/src/entry.js").exists()
    assert (shared / "etc/jupyter/jupyter_server_config.d/d2lmini.json").exists()
    lessons = site / "d2lmini/notebooks"
    files = {p.relative_to(lessons).as_posix(): p.read_text() for p in lessons.rglob("*.*")}
    return package.version, files


def run_as_student(site, home, statement):
    env = os.environ | {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(home / "cache")}
    imports = "from pathlib import Path; from d2lmini.cli.main import main; "
    imports += "from d2lmini.student.workspace import populate_workspace; "
    command = [sys.executable, "-X", "utf8", "-c", imports + statement]
    return subprocess.run(command, cwd=home, env=env, capture_output=True, check=True).stdout


def test_second_handout_adds_its_lesson_and_keeps_answers(course, tmp_path):
    first, files = install_handout(course, tmp_path / "week1", "1")
    assert set(files) == {"01_doubling.ipynb", "checks/1.1-double.json"}
    assert not any(word in "".join(files.values()) for word in ("secret", "86421", "x * 2"))
    run_as_student(tmp_path / "week1", tmp_path, "populate_workspace(Path('work'))")
    work = nbformat.read(path := tmp_path / "work/01_doubling.ipynb", 4)
    get_cell(work, "double").source = "def double(x):\n    return x + x"
    path.write_bytes(to_bytes(work))

    second, files = install_handout(course, tmp_path / "week2", "tripling")
    assert second != first and set(files) == {"02_tripling.ipynb", "checks/2.1-triple.json"}
    stdout = run_as_student(
        tmp_path / "week2", tmp_path, "populate_workspace(Path('work')); main(['check', 'work'])"
    )
    assert b"01_doubling.ipynb: 1 passed" in stdout and b"Next: Exercise 2.1" in stdout
    assert path.read_bytes() == to_bytes(work)


def test_only_selected_lessons_have_worked_answers(course, tmp_path):
    _, files = install_handout(course, tmp_path / "week2", "2", "--answers", "1")
    assert [name for name, content in files.items() if "secret" in content] == [
        "checks/1.1-double.json"
    ]
    assert "x * 2" in files["checks/1.1-double.json"] and "86421" not in "".join(files.values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("3 --output a.zip", "No lesson is called 3"),
        ("1 --output a.whl", "end the name in .zip"),
        ("1 --output a.zip --solutions nowhere", "no notebooks in nowhere"),
    ],
)
def test_invalid_argument_writes_no_file(course, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(course)
    assert main(["handout", *arguments.split()]) == 2
    assert message in capsys.readouterr().err and not list(Path().glob("a.*"))
