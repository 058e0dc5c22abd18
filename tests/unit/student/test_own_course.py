"""An instructor's title, lessons and order reach the course page, and nothing else of hers does."""

import json
import os
import shutil
from pathlib import Path
from zipfile import ZipFile

import nbformat
import pytest
from jupyterlab.labapp import LabApp

from d2lmini.cli.main import main
from d2lmini.course.manifest import parse_manifest
from d2lmini.course.student_manifest import STUDENT_MANIFEST_PATH, build_student_manifest
from d2lmini.student import released_files
from d2lmini.student.overview import build_overview
from d2lmini.student.workspace import populate_workspace
from tests.support.classes import make_answer_cell, make_notebook, make_test_cell, text, to_bytes

MANIFEST = """
title = "Logistic regression"
[[sections]]
title = "Basics"
lessons = ["02_odds", "01_sigmoid"]
[[sections]]
title = "Confidential"
lessons = ["03_exam"]
[lessons.01_sigmoid]
requirements = ["numpy>=1"]
"""


@pytest.fixture
def course(tmp_path, monkeypatch):
    (root := tmp_path / "course").joinpath("solutions").mkdir(parents=True)
    for number, name in enumerate(["sigmoid", "odds", "exam"], 1):
        notebook = make_notebook(
            text(f"# {number}. About {name}"),
            make_answer_cell(name, f"{name}(x)", "return x"),
            make_test_cell(name, 1, f"assert {name}(1) == 1", f"assert {name}(2) == 2"),
        )
        (root / f"solutions/0{number}_{name}.ipynb").write_bytes(to_bytes(notebook))
    monkeypatch.chdir(root)
    monkeypatch.setattr(os, "environ", dict(os.environ, XDG_CACHE_HOME=str(tmp_path / "cache")))
    monkeypatch.setattr(LabApp, "launch_instance", lambda argv: None)
    return root


def list_lesson_names(overview):
    return [name for section in overview["sections"] for name in section["lessons"]]


def test_lab_follows_the_manifest_from_any_directory(course, tmp_path, capsys):
    (course / "course.toml").write_text(MANIFEST)
    assert main(["lab", str(workspace := tmp_path / "elsewhere")]) == 0
    os.chdir(tmp_path)
    overview = build_overview(workspace)
    assert overview["title"] == "Logistic regression"
    assert list_lesson_names(overview) == ["02_odds", "01_sigmoid", "03_exam"]
    assert overview["next"]["path"] == "02_odds.ipynb"
    assert [row["number"] for row in overview["lessons"]] == [None] * 3
    capsys.readouterr()
    main(["check", str(workspace)])
    output = capsys.readouterr().out
    assert output.index("02_odds") < output.index("01_sigmoid")


def test_lab_needs_no_manifest(course):
    assert main(["lab"]) == 0
    overview = build_overview(course / "coursework")
    assert list_lesson_names(overview) == ["01_sigmoid", "02_odds", "03_exam"]
    assert [row["number"] for row in overview["lessons"]] == ["1", "2", "3"]


def test_numbers_are_hidden_after_an_unnumbered_lesson(course):
    path = course / "solutions/01_sigmoid.ipynb"
    path.write_text(path.read_text().replace("# 1. About", "# About"))
    assert main(["lab"]) == 0
    assert [row["number"] for row in build_overview(course / "coursework")["lessons"]] == [None] * 3


def test_lab_writes_no_release_in_a_clone_of_the_package(course):
    (course / "d2lmini").mkdir()
    (course / "d2lmini/__init__.py").touch()
    assert main(["lab"]) == 0 and not (course / "notebooks").exists()


def test_release_refuses_an_unknown_lesson(course, capsys):
    (course / "course.toml").write_text(MANIFEST.replace("02_odds", "02_ods"))
    assert main(["release"]) == 2
    assert "no lesson `02_ods`" in capsys.readouterr().err and not Path("notebooks").exists()


def test_a_handout_states_the_distribution_of_an_import(course):
    notebook = nbformat.read(path := course / "solutions/02_odds.ipynb", 4)
    notebook.cells[1].source = notebook.cells[1].source.replace(
        "return x", "import _pytest; return x"
    )
    path.write_bytes(to_bytes(notebook))
    assert main(["handout", "odds", "--output=week.zip"]) == 0
    with ZipFile("week.zip") as archive:
        [name] = [each for each in archive.namelist() if each.endswith(STUDENT_MANIFEST_PATH)]
        assert json.loads(archive.read(name)) == {
            "lessons": {"02_odds": {"requirements": ["pytest"]}}
        }


def test_handouts_merge_in_the_course_order_and_omit_other_lessons(tmp_path, monkeypatch):
    monkeypatch.setattr(released_files, "get_release_directory", lambda *_: tmp_path / "package")
    (path := tmp_path / "package" / STUDENT_MANIFEST_PATH).parent.mkdir(parents=True)
    for name in ("01_sigmoid", "02_odds"):
        path.write_bytes(build_student_manifest(parse_manifest(MANIFEST), [name]).to_json())
        assert "exam" not in path.read_text() and "Confidential" not in path.read_text()
        populate_workspace(tmp_path / "work")
    manifest = released_files.read_released_manifest(tmp_path / "work").to_manifest()
    assert manifest.listed_lessons == ["02_odds", "01_sigmoid"]
    assert manifest.get_lesson("01_sigmoid").requirements == ("numpy>=1",)


@pytest.mark.slow
def test_reports_list_lessons_in_the_course_order(course, tmp_path):
    (course / "course.toml").write_text(MANIFEST)
    assert main(["release"]) == 0
    shutil.copytree("notebooks", tmp_path / "handed/ada", ignore=lambda *_: ["checks"])
    assert main(["grade", str(tmp_path / "handed"), "--class=class", "--trust-submissions"]) == 0
    assert "02_odds,01_sigmoid,03_exam" in Path("class/totals.csv").read_text()
