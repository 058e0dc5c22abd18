"""Commands that write an output file overwrite only their own earlier output."""

import pytest

from d2lmini.cli.main import main
from tests.support.terms import (
    GRADEBOOK_CSV,
    build_week_submission,
    format_canvas_name,
)

pytestmark = pytest.mark.slow


def test_export_overwrites_no_input_and_removes_stale_files(term, capsys):
    download = term.write_download(
        {format_canvas_name(n, n): build_week_submission(1) for n in (101, 102)}
    )
    term.grade_and_read_scores(download)
    term.grade_and_read_scores(
        {format_canvas_name(101, 201): build_week_submission(2)}, "--lesson", "2"
    )
    gradebook = term.write_file("gradebook.csv", GRADEBOOK_CSV)

    def run_export(output):
        return main(["export", str(gradebook), "--class", str(term.root), "--output", str(output)])

    for protected_path in (download, term.solutions / "week1.ipynb", term.root / "grades.csv"):
        before = protected_path.read_bytes()
        assert run_export(protected_path) == 2 and protected_path.read_bytes() == before
    assert run_export(term.directory / "scores.csv") == 0
    assert "Needs Grading" not in capsys.readouterr().out
    assert (term.directory / "scores.week1.csv").exists()
    term.grade_and_read_scores(
        {format_canvas_name(102, 202): build_week_submission(2)}, "--lesson", "2"
    )
    assert run_export(term.directory / "scores.csv") == 0
    assert [path.name for path in term.directory.glob("scores*")] == ["scores.csv"]


@pytest.mark.parametrize("command", [["handout"], ["gradescope", "--lesson"]])
def test_zip_overwrites_only_a_zip_of_the_same_kind(term, command):
    download = term.write_download({format_canvas_name(101, 501): build_week_submission(1)})
    for output, status in (
        (download, 2),
        (term.directory / "a.zip", 0),
        (term.directory / "a.zip", 0),
    ):
        options = ["--solutions", str(term.solutions), "--output", str(output)]
        assert main([*command, "1", *options]) == status
