"""Stored digests and JSON keys are literal here: changing one needs a migration."""

import json
import shutil
from dataclasses import make_dataclass

import pytest

from d2lmini.checks.spec import Check
from d2lmini.common.hashing import compute_digest, compute_file_digest
from d2lmini.common.serialization import decode, encode
from d2lmini.course.settings import AssignmentSettings
from d2lmini.grading.export.history import ExportHistory
from d2lmini.grading.ingestion.identity_mappings import StudentsFile
from d2lmini.grading.models.rubrics import Rubric
from d2lmini.grading.models.score_changes import ScoreChange
from d2lmini.grading.models.submissions import AttemptNotebook, SubmissionStatus
from d2lmini.grading.storage.class_directory import ClassSettings
from d2lmini.grading.storage.tables import StoredNotebookResult
from d2lmini.student.result_cache import CachedResult
from tests.integration.test_migration import read_grading_state, stored_class
from tests.support.classes import ROOT

ISSUE = '{"code": "missing_module", "parameters": {"module": "x"}, "notebook": ""}'
SENDER = '{"lms": "canvas", "key": "1", "name": "Ada"}'
STORED_JSON = {
    AttemptNotebook: """{"path": "a.ipynb", "content": "c", "folder": "f", "notebook": "a",
        "cells": "d", "answered": 1, "problem": "", "aside": false, "companions": [], "notes": [],
        "doubts": [ISSUE], "time": "", "sequence": 2, "late": null, "from_lms": true,
        "unsure": false, "arrival": 1}""",
    StoredNotebookResult: """{"result": {"scores": {"a": 1.0}, "diagnoses": {}, "mistakes": {},
        "written": {}, "titles": {}, "blank": [], "stopped": [], "notes": [], "doubts": [ISSUE],
        "missing_modules": [], "unavailable": "", "may_write_files": false, "identifier": ""},
        "maxima": {"a": 2.0}, "handed_in": true}""",
    ScoreChange: '{"before": [1.0, 2.0], "after": [0.0, 2.0], "cause": "rerun", "told": false}',
    Rubric: """{"items": [{"id": "scheme1", "text": "t", "points": 1.0, "guide": "",
        "shown": true}], "deducts": false, "revision": 1}""",
    SubmissionStatus: """{"state": "draft", "label": "", "time": "", "due": "",
        "is_individual_due": false, "due_problem": "", "no_due": false, "from_api": true}""",
    ClassSettings: """{"format": 3, "solutions": "", "timeout": null, "notebook_timeout": 9.0,
        "lms_zone": "", "installed": {}}""",
    StudentsFile: """{"matches": [{"sender": SENDER, "lesson": "a", "student": "1", "doubt": "",
        "team": null, "address": ""}], "roster": [{"name": "Ada", "ids": {}, "participants": [],
        "alias": "", "teams": [], "enrolled": true, "student": "1"}], "shared_names": [],
        "titles": {}, "lms_links": {"a": {"url": "u", "participants": {"1": "1"}, "attempts": {},
        "due": "2027-03-01T23:59:59Z", "excused": [], "due_dates": {"1": null},
        "late_penalty": false}}}""",
    ExportHistory: """{"file_digests": {}, "gradebook_digests": [],
        "entries": {"1/a": {"scores": ["1"], "replaced_scores": [], "comment_lines": [],
        "files": [["a.html", 2]], "lms_key": "", "digest": "", "confirmed": false,
        "hidden_revision": ""}}}""",
    AssignmentSettings: """{"steps": {}, "include": [], "student_files": [], "cell_seconds": 30,
        "late_rule": "", "environment": {"requirements": [], "python": "3.12"},
        "seed": "", "exam": false, "delimiters": [], "header": "", "footer": "", "ignore": []}""",
    CachedResult: """{"work": "w", "surroundings": "s", "exercises": [{"name": "a", "title": "A",
        "state": "passed", "practice": false, "cell": "c", "answer": "d", "diagnosis": ""}],
        "problem": ""}""",
}


@pytest.mark.parametrize("record_type", STORED_JSON)
def test_record_keeps_its_stored_keys_and_rejects_others(record_type):
    stored = json.loads(STORED_JSON[record_type].replace("ISSUE", ISSUE).replace("SENDER", SENDER))
    assert json.dumps(encode(decode(stored, record_type))) == json.dumps(stored)
    with pytest.raises(ValueError, match="unknown field"):
        decode(stored | {"extra": 1}, record_type)


def test_check_keeps_its_stored_keys_and_rejects_others():
    for path in ROOT.glob("d2lmini/checks/retired/*.json"):
        stored = json.loads(path.read_bytes())
        assert json.loads(Check.from_json(path.read_bytes()).to_json()).items() >= stored.items()
    with pytest.raises(ValueError, match="extra"):
        Check.from_json(json.dumps(stored | {"extra": 1}))


def test_digests_equal_those_of_the_released_version():
    assert compute_file_digest(b"abc") == "23b269915462b7dfb3e6"
    assert (
        compute_digest({"a.py": b"x"}, "é", [("a", 1.0, None)], {"k": [b"v"]})
        == "72f7db98253ed5ee3ac7"
    )


def test_digest_ignores_class_and_field_names():
    first, second = make_dataclass("First", ["a"]), make_dataclass("Second", ["b"])
    assert compute_digest({}, {"k": [first(1)]}) == compute_digest({}, {"k": [second(1)]})
    assert compute_digest({}, first(1)) != compute_digest({}, first(2))
    assert compute_digest({}, Rubric()) == compute_digest({}, ((), False, 0))


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_regrade_keeps_grades_and_second_run_grades_nothing(tmp_path, version):
    term = stored_class(tmp_path, version)
    expected = {key: value for key, value in term.read_scores().items() if key[1] == "sums"}
    for directory in term.root.glob("*/*/0[0-9]_*/"):  # the course's lessons are slow to run
        shutil.rmtree(directory)
    assert term.grade_and_read_scores().items() >= expected.items()
    state = read_grading_state(term)
    modified_times = {path: path.stat().st_mtime_ns for path in term.root.glob("autograded/*/*/*")}
    term.grade_and_read_scores()
    assert modified_times and all(p.stat().st_mtime_ns == t for p, t in modified_times.items())
    assert read_grading_state(term) == state
