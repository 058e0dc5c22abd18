"""A minimal adapter, and one entry in the registry, suffice to support another LMS."""

import re
from pathlib import PurePosixPath

import pytest

from d2lmini.grading.export.scores import ExportRequest, export_scores
from d2lmini.grading.ingestion.identity_resolution import IdentityResolver
from d2lmini.grading.lms.archive_reader import InputFile
from d2lmini.grading.lms.base import LmsAdapter
from d2lmini.grading.lms.download_reader import read_downloads
from d2lmini.grading.lms.models import ScoreColumn
from d2lmini.grading.lms.registry import ADAPTERS, ADAPTERS_BY_NAME
from d2lmini.grading.lms.spreadsheets import find_columns
from d2lmini.grading.models.grades import SubmissionGrade


class ExampleAdapter(LmsAdapter):
    name = "example"
    entry_patterns = (re.compile(r"(?P<key>\w+)@(?P<filename>.+)"),)

    def find_score_columns(self, sheet, roster_rows):
        return [
            ScoreColumn(index, heading, match["title"], match["maximum"])
            for index, heading in enumerate(sheet.headings)
            if (match := re.fullmatch(r"(?P<title>.+) out of (?P<maximum>\d+)", heading))
        ]

    def find_key_columns(self, sheet):
        return find_columns(sheet.headings, "username")


@pytest.fixture
def adapter(monkeypatch):
    adapter = ExampleAdapter()
    monkeypatch.setitem(ADAPTERS_BY_NAME, adapter.name, adapter)
    ADAPTERS.insert(0, adapter)
    yield adapter
    ADAPTERS.remove(adapter)


def test_minimal_adapter_reads_download_and_exports_score(adapter, tmp_path):
    [download], _ = read_downloads([InputFile(PurePosixPath("ada@a.ipynb"), 0, bytes)], "in.zip")
    resolver = IdentityResolver(tmp_path)
    [(student, attempt)] = resolver.identify_submitters(download, "week1")
    assert download.lms is adapter and attempt.files[0].path.name == "a.ipynb"

    request = ExportRequest(tmp_path / "gradebook.csv", tmp_path / "scores.csv")
    request.gradebook_path.write_text("Username,Notes,Week 1 out of 10\nada,,\nbob,,\n")
    export_scores(request, [SubmissionGrade(student.id, "week1", 3, 4, "graded")], resolver)
    assert request.output_path.read_text() == "Username,Week 1 out of 10\nada,7.5\n"
