"""Grading in an environment that is built for the lesson."""

import pytest

from d2lmini.cli.main import main
from d2lmini.grading.autograder import preloads
from tests.support.autograding import make_check_cell
from tests.support.classes import (
    CourseFixture,
    code,
    make_answer_cell,
    make_lesson,
    make_submission,
)
from tests.support.package_index import publish_wheel, use_local_index

pytestmark = [pytest.mark.linux, pytest.mark.slow]

# Returns a right answer only if it is confined, and in the lesson's environment.
CONFINED_ANSWER = """
def double(x):
    import os, sys, pandas, tiny
    for path, mode in (os.path.join(sys.prefix, "lib", "new"), "w"), ({source!r}, "r"):
        try:
            open(path, mode)
            return None
        except OSError:
            pass
    return x * float(tiny.VERSION)
"""


def test_grade_builds_what_the_course_requires_and_stores_it(tmp_path, monkeypatch, capsys):
    index = use_local_index(tmp_path, monkeypatch)
    monkeypatch.setattr(preloads, "_failures", {})
    source = make_lesson()
    source.cells.insert(1, code("import tiny\nfrom d2lmini import checks"))
    # Only the lesson's environment can run this judge.
    judge = "@check.judge", "def judge(got, x): return got * float(tiny.VERSION)"
    source.cells.append(make_answer_cell("triple", "triple(x)", "return 3 * x"))
    source.cells.append(make_check_cell("4", "triple", "3 * x", *judge))
    course = CourseFixture(tmp_path, source)
    manifest = tmp_path / "course.toml"
    manifest.write_text('[lessons.sums]\nrequirements = ["tiny==2.0"]')
    answer = CONFINED_ANSWER.format(source=str(course.solutions / "sums.ipynb"))
    course.submit(
        "ada", make_submission(source, double=answer, triple="def triple(x): return 3 * x")
    )
    course.submit(
        "bob",
        make_submission(
            source, double="import other\ndouble = lambda x: 2 * x * int(other.VERSION[0])"
        ),
    )
    course.submit("bob", '[lessons.sums]\nrequirements = ["other"]', "course.toml")

    main(course.build_arguments())
    for row in course.read_grades().values():
        assert not row["score"] and "Could not install tiny==2.0" in row["note"]
    assert capsys.readouterr().err.count("Installing tiny==2.0") == 1

    preloads._failures.clear()
    publish_wheel(index, "tiny", "2.0")
    publish_wheel(index, "other")
    rows = course.grade()
    assert (rows["ada"]["score"], rows["bob"]["score"]) == ("8", "6")

    # The class's copy has the requirements without course.toml.
    manifest.unlink()
    arguments = ["grade", "--class", course.root, "--solutions", course.root / "source"]
    assert main([*map(str, arguments), "--regrade"]) == 0
    assert course.read_grades()["ada"]["score"] == "8"
