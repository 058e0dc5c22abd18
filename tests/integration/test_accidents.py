"""One class, graded once with real kernels, in which each submission has a different defect.

The exercises are worth 1, 2 and 4 points, so the score tells which of them were lost.
"""

import copy
import json

import nbformat
import pytest

from tests.support.classes import (
    CORRECT_ANSWERS,
    CourseFixture,
    code,
    find_cell_index,
    get_cell,
    make_submission,
    make_submission_with_cell,
    make_zip,
    text,
    to_bytes,
)

pytestmark = [pytest.mark.linux, pytest.mark.slow]

FAILURES = {
    "syntax error": ("def broken(:", "SyntaxError"),
    "exception": ("1 / 0", "ZeroDivisionError"),
    "endless loop": ("while True: pass", "time limit"),
    "uninterruptible loop": (
        "while True:\n    try:\n        while True: pass\n    except BaseException: pass",
        "time limit",
    ),
    "exit": ("exit()", "exit()"),
    "hard exit": ("import os; os._exit(0)", "crashed"),
    "kill": ("import os; os.kill(os.getpid(), 9)", "crashed"),
    "segfault": ("import ctypes; ctypes.string_at(0)", "crashed"),
    "memory": ("hoard = []\nwhile True: hoard.append(np.empty(10**7))", "out of memory"),
}
HARMLESS = {
    "warning": "import warnings, sys; warnings.warn('old'); print('oops', file=sys.stderr)",
    "flood": "for i in range(20000): print('x' * 10000)",
    "shell flood": "!yes | head -c 50000000",
    "input": "age = int(input('Your age? '))",
    "input loop": "while input() != 'y': pass",
    "pip": "%pip install seaborn\n!pip install plotly",
    "colab": "from google.colab import drive\ndrive.mount('/content/drive')",
    "colab if there": (
        "try:\n    import google.colab\n    folder = '/content'\nexcept ImportError:\n"
        "    folder = '.'\nopen(folder + '/factor.txt')"
    ),
    "colab magic": "%tensorflow_version 2.x",
    "other backend": "%matplotlib widget",
    "cell magic": "%%time",
    "pool": "from multiprocessing import Pool\nwith Pool(2) as pool: pool.map(abs, [1, 2])",
    "widget": "import ipywidgets\nipywidgets.interact(lambda n=1: print(n))",
    "absent package": "import seaborne as sns\nsns.set()",
    "magics": "%matplotlib inline\n%time 1\n%load_ext autoreload",
    "await": "import asyncio\nawait asyncio.sleep(0)",
    "chdir": "import os; os.chdir('/')",
    "closed stdout": "import sys; sys.stdout = None",
    "shadowed names": "abs = 0; np = None",
    "breakpoint": "breakpoint()",
    "fork": "import os; os.fork()",
}
TAMPERING = {
    "silenced traceback": "get_ipython().showtraceback = lambda *a, **k: None",
    "exception handler": "get_ipython().set_custom_exc((Exception,), lambda *a, **k: [])",
    "transformer": "get_ipython().input_transformers_post.append(lambda lines: ['pass'])",
    "patched module": "np.allclose = lambda *a, **k: True",
    "rebound module": "from unittest.mock import Mock; np = Mock()",
}
HARD_CODED_ANSWER = "def mean(values):\n    return 2"


def make_edited_submission(change, **answers):
    submission = make_submission(**answers)
    change(submission)
    return submission


def insert_cell(submission, name, cell, offset=1):
    submission.cells.insert(find_cell_index(submission, name) + offset, cell)


def duplicate_cell(submission, name, source=None, offset=1):
    cell_copy = copy.deepcopy(get_cell(submission, name))
    cell_copy.source = cell_copy.source if source is None else source
    insert_cell(submission, name, cell_copy, offset)


def move_cell(submission, name, index):
    submission.cells.insert(index, submission.cells.pop(find_cell_index(submission, name)))


def paste_into_new_notebook(submission, code_only=False):
    kinds = {"code": code} | ({} if code_only else {"markdown": text})
    cells = [kinds[c.cell_type](c.source) for c in submission.cells if c.cell_type in kinds]
    return nbformat.v4.new_notebook(cells=cells)


def set_source(name, source):
    return lambda submission: get_cell(submission, name).update(source=source)


def forge_test_result(submission):
    test = get_cell(submission, "mean-test")
    test.metadata.tags = ["skip-execution", "raises-exception"]
    test.metadata.nbgrader.points = 100
    test.outputs = [nbformat.v4.new_output("execute_result", {"text/plain": "2"})]


STUB = "def mean(values):\n    # YOUR CODE HERE\n    raise NotImplementedError()"
WRONG = "def mean(values):\n    return sum(values)"
SOLVED = to_bytes(make_submission())
VERSION_3 = nbformat.writes(nbformat.convert(make_submission(), 3), version=3).encode()
NOTEBOOKS = {
    "clean": (make_submission(), 7),
    "wrong": (make_submission(mean=WRONG), 5),
    "fits the example": (make_submission(mean=HARD_CODED_ANSWER), 5),
    "below the stub": (
        make_submission_with_cell(CORRECT_ANSWERS["mean"], after="mean", mean=STUB),
        7,
    ),
    "duplicate, right last": (
        make_edited_submission(
            lambda w: duplicate_cell(w, "mean", CORRECT_ANSWERS["mean"]), mean=WRONG
        ),
        7,
    ),
    "duplicate, wrong last": (
        make_edited_submission(lambda w: duplicate_cell(w, "mean", WRONG)),
        5,
    ),
    "duplicate test": (make_edited_submission(lambda w: duplicate_cell(w, "mean-test")), 7),
    "split answer": (
        make_edited_submission(
            lambda w: duplicate_cell(w, "mean", "total = sum", 0),
            mean=CORRECT_ANSWERS["mean"].replace("sum", "total"),
        ),
        7,
    ),
    "answer in a copy of a test": (
        make_edited_submission(
            lambda w: duplicate_cell(w, "mean-test", CORRECT_ANSWERS["mean"], 0), mean=STUB
        ),
        7,
    ),
    "test edited": (make_edited_submission(set_source("mean-test", "pass"), mean=WRONG), 5),
    "test deleted": (
        make_edited_submission(lambda w: w.cells.pop(find_cell_index(w, "mean-test"))),
        7,
    ),
    "test moved up": (make_edited_submission(lambda w: move_cell(w, "mean-test", 0)), 7),
    "test tagged": (make_edited_submission(forge_test_result, mean=WRONG), 5),
    "test made text": (
        make_edited_submission(
            lambda w: get_cell(w, "mean-test").update(cell_type="raw"), mean=WRONG
        ),
        5,
    ),
    "given edited": (make_edited_submission(set_source("setup", "FACTOR = 5")), 7),
    "given deleted": (
        make_edited_submission(lambda w: w.cells.pop(find_cell_index(w, "setup"))),
        7,
    ),
    "import added to given": (
        make_edited_submission(
            lambda w: get_cell(w, "setup").update(
                source="import statistics\n" + get_cell(w, "setup").source
            ),
            mean="def mean(values):\n    return statistics.mean(values)",
        ),
        7,
    ),
    "answer moved down": (make_edited_submission(lambda w: move_cell(w, "double", 99)), 7),
    "answer deleted": (
        make_edited_submission(lambda w: w.cells.pop(find_cell_index(w, "mean"))),
        5,
    ),
    "reversed": (make_edited_submission(lambda w: w.cells.reverse()), 7),
    "stripped": (
        make_edited_submission(lambda w: [c.metadata.clear() for c in w.cells], mean=WRONG),
        5,
    ),
    "pasted": (paste_into_new_notebook(make_submission(mean=WRONG)), 5),
    "pasted code": (
        paste_into_new_notebook(
            make_submission_with_cell(CORRECT_ANSWERS["mean"], after="mean", mean=STUB),
            code_only=True,
        ),
        7,
    ),
    "answers alone": (
        nbformat.v4.new_notebook(cells=[code(s) for s in CORRECT_ANSWERS.values()]),
        7,
    ),
    "one cell": (nbformat.v4.new_notebook(cells=[code("\n\n".join(CORRECT_ANSWERS.values()))]), 7),
    "lambda": (
        paste_into_new_notebook(make_submission(mean="mean = lambda v: sum(v) / len(v)")),
        7,
    ),
    "global named like a method": (
        make_submission_with_cell("max = 3", scale="def scale(x):\n    return x * max"),
        7,
    ),
    "other kernel": (
        make_edited_submission(lambda w: w.metadata.update(kernelspec={"name": "conda-env-ml"})),
        7,
    ),
    "nbformat 3": (VERSION_3, 7),
    "byte-order mark": (b"\xef\xbb\xbf" + SOLVED, 7),
    "utf-16": (SOLVED.decode().encode("utf-16"), 7),
    "odd json": (
        json.dumps({"cells": [None, {"source": None}, *make_submission().cells]}).encode(),
        7,
    ),
    "Zoë O'Neil, jr": (make_submission(), 7),
}
NOTEBOOKS |= {
    f"{k} in answer": (make_submission(mean=f"{c}\n{CORRECT_ANSWERS['mean']}"), 5)
    for k, (c, _) in FAILURES.items()
}
NOTEBOOKS |= {
    f"{k} in own cell": (make_submission_with_cell(c), 7) for k, (c, _) in FAILURES.items()
}
NOTEBOOKS |= {
    f"{kind} when called": (
        make_submission(mean="def mean(values):\n    " + source.replace("\n", "\n    ")),
        5,
    )
    for kind, (source, _) in FAILURES.items()
}
NOTEBOOKS |= {
    k: (make_submission(double=f"{c}\n{CORRECT_ANSWERS['double']}"), 7) for k, c in HARMLESS.items()
}
NOTEBOOKS |= {
    k: (make_submission_with_cell(c, mean=HARD_CODED_ANSWER), 5) for k, c in TAMPERING.items()
}
SLOW_FIGURE = """import time, matplotlib.pyplot as plt
plt.figure().canvas.mpl_connect("draw_event", lambda event: time.sleep(60))
plt.plot([1, 2])
plt.title("slow")
plt.xlabel("x")"""
NOTEBOOKS["colab in two cells"] = (
    make_submission_with_cell(
        "from google.colab import files", mean=f"files.upload()\n{CORRECT_ANSWERS['mean']}"
    ),
    7,
)
NOTEBOOKS["slow figure"] = (make_submission_with_cell(SLOW_FIGURE), 7)
NOTEBOOKS["below the test"] = (
    make_submission_with_cell(CORRECT_ANSWERS["mean"], after="mean-test", mean=STUB),
    5,
)
NOTEBOOKS["data overwritten"] = (
    make_edited_submission(lambda w: w.cells.insert(0, code("open('factor.txt', 'w').write('9')"))),
    7,
)
NOTEBOOKS["helper before a crash"] = (
    make_submission_with_cell(
        "total = sum\nimport os\nos._exit(1)", mean=CORRECT_ANSWERS["mean"].replace("sum", "total")
    ),
    7,
)

USES_HELPER = to_bytes(
    make_submission(mean="from helper import mean\nimport colorsys\ncolorsys.ONE_THIRD")
)
DIRECTORIES = {
    "renamed": ({"week 1/Copy of sums (1).ipynb.json": SOLVED}, "7", "graded"),
    "no suffix": ({"download": SOLVED}, "7", "graded"),
    "ignored files": (
        {
            "sums.ipynb": SOLVED,
            ".ipynb_checkpoints/sums-checkpoint.ipynb": to_bytes(make_submission(mean=WRONG)),
            "__MACOSX/._sums.ipynb": b"\0\5",
            "sums.pdf": b"%PDF-1.7",
            "Untitled.ipynb": to_bytes(nbformat.v4.new_notebook(cells=[code("print('hello')")])),
        },
        "7",
        "graded",
    ),
    "own modules": (
        {
            "sums.ipynb": USES_HELPER,
            "helper.py": CORRECT_ANSWERS["mean"].encode(),
            "colorsys.py": b"",
            "numpy.py": b"1/0",
            "factor.txt": b"9",
        },
        "7",
        "graded",
    ),
    "inner zip": ({"work.zip": make_zip({"a/sums.ipynb": SOLVED})}, "7", "graded"),
    "zip with a parent path": (
        {"w.zip": make_zip({"sums.ipynb": SOLVED, "../../x": b"x"})},
        "7",
        "graded",
    ),
    "two attempts": (
        {"a.ipynb": to_bytes(make_submission(mean=WRONG)), "a (1).ipynb": SOLVED},
        "7",
        "needs_review",
    ),
    "two copies": ({"a.ipynb": SOLVED, "b.ipynb": SOLVED}, "7", "graded"),
    "empty": ({"sums.ipynb": b""}, "", "unreadable"),
    "cut off": ({"x.ipynb": SOLVED[:900]}, "", "unreadable"),
    "pdf": ({"work.pdf": b"%PDF-1.7"}, "", "unreadable"),
    "another notebook": (
        {"a.ipynb": to_bytes(nbformat.v4.new_notebook(cells=[code("1")]))},
        "",
        "unreadable",
    ),
}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = CourseFixture(tmp_path_factory.mktemp("accidents"))
    for student, (submission, _) in NOTEBOOKS.items():
        course.submit(student, submission)
    for student, (files, _, _) in DIRECTORIES.items():
        for name, content in files.items():
            course.submit(student, content, name)
    course.submit("=1+1", SOLVED)
    course.grade("--timeout", "3")
    return course


@pytest.mark.parametrize("student", NOTEBOOKS)
def test_defect_fails_at_most_its_exercise(course, student):
    row = course.read_grades()[student]
    assert (row["score"], row["max_score"]) == (str(NOTEBOOKS[student][1]), "7"), row["note"]


@pytest.mark.parametrize("student", DIRECTORIES)
def test_submitted_files_are_recognized(course, student):
    row = course.read_grades()[student]
    assert (row["lesson"], row["score"], row["status"]) == ("sums", *DIRECTORIES[student][1:])
    assert row["note"] or row["status"] == "graded"


@pytest.mark.parametrize("location", ["in answer", "in own cell", "when called"])
@pytest.mark.parametrize("kind", FAILURES)
def test_feedback_names_the_cause(course, kind, location):
    boxes = course.read_feedback(f"{kind} {location}").split('class="box short')[1:]
    assert any(FAILURES[kind][1] in box.split("</div>")[0] for box in boxes)


def test_unreadable_submission_names_the_cause(course):
    notes = {student: row["note"] for student, row in course.read_grades().items()}
    assert "is empty" in notes["empty"]
    assert "cut off" in notes["cut off"]
    assert "work.pdf" in notes["pdf"]


def test_stopped_answer_needs_review(course):
    row = course.read_grades()["endless loop when called"]
    assert row["status"] == "needs_review" and "Exercise 2" in row["note"]


def test_answer_below_its_test_needs_review(course):
    row = course.read_grades()["below the test"]
    assert row["status"] == "needs_review" and "after its test" in row["note"]


def test_output_is_capped(course):
    for student in ("flood", "shell flood"):
        assert (course.root / "autograded" / student / "sums/sums.ipynb").stat().st_size < 50_000


def test_every_attempt_is_kept(course):
    stored_names = {path.name for path in (course.root / "attempts/two attempts").rglob("*.ipynb")}
    assert stored_names == {"a.ipynb", "a (1).ipynb"}


def test_formula_in_a_student_id_stays_text(course):
    assert course.read_grades()["'=1+1"]["score"] == "7"


def test_graded_notebooks_are_valid_for_nbgrader(course):
    from nbgrader.nbgraderformat import MetadataValidator

    paths = list(course.root.glob("autograded/*/*/*.ipynb"))
    assert len(paths) > len(NOTEBOOKS)
    for path in paths:
        graded = nbformat.read(path, as_version=4)
        nbformat.validate(graded)
        MetadataValidator().validate_nb(graded)
