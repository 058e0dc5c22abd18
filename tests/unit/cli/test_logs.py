"""`--verbose`, exception types, and the log file for internal errors."""

import stat
import sys

import pytest

from d2lmini.cli import lab, restore
from d2lmini.cli.main import build_parser, main
from d2lmini.common.errors import InvalidInputError, UnsupportedFormatError
from d2lmini.grading import logs
from d2lmini.grading.pipeline import jobs
from d2lmini.grading.sandbox import confinement
from d2lmini.grading.storage.class_loader import open_class
from tests.support.terms import Term, build_week_submission


@pytest.fixture(autouse=True)
def log_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "user_log_path", lambda *args, **options: tmp_path / "log")
    return tmp_path / "log"


def raise_internal_error(*args):
    raise ZeroDivisionError("GET /mark?token=" + "5ec" * 2)


def test_internal_error_names_a_private_log_file(log_directory, monkeypatch, capsys):
    monkeypatch.setattr(restore, "run_command", raise_internal_error)
    assert main(["restore", "x.ipynb"]) == 70
    (path,), (message,) = log_directory.iterdir(), capsys.readouterr().err.splitlines()
    assert str(path) in message
    assert "in raise_internal_error" in path.read_text() and "5ec5ec" not in path.read_text()
    assert sys.platform == "win32" or stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("cause", ["readable by submissions", "unwritable"])
def test_traceback_goes_to_stderr_without_a_private_file(cause, log_directory, monkeypatch, capsys):
    if cause == "unwritable":
        log_directory.touch()
    else:
        monkeypatch.setattr(
            confinement, "list_readable_paths", lambda: [log_directory.parent.resolve()]
        )
    monkeypatch.setattr(restore, "run_command", raise_internal_error)
    assert main(["restore", "x.ipynb"]) == 70
    stderr = capsys.readouterr().err
    assert "in raise_internal_error" in stderr and "5ec5ec" not in stderr
    assert not log_directory.is_dir()


@pytest.mark.parametrize("text", ["/?a=1&token=abc&b", "{'Authorization': 'token abc'}", "a xyz"])
def test_tokens_are_redacted(text):
    expected = text.replace("abc", "[redacted]").replace("xyz", "[redacted]")
    assert logs.redact_tokens(text, ["xyz", ""]) == expected


def test_verbose_is_not_passed_to_jupyter(monkeypatch):
    calls = []
    monkeypatch.setattr(lab, "run_command", lambda args: calls.append(args) or 0)
    assert main(["lab", "work", "--verbose", "--port", "1"]) == 0
    assert calls[0].verbose and calls[0].jupyter_arguments == ["work", "--port", "1"]


def test_invalid_argument_raises_invalid_input_error():
    with pytest.raises(InvalidInputError):
        build_parser().parse_args(["check", "x", "--timeout", "0"])


def test_newer_class_raises_unsupported_format_error(tmp_path):
    (tmp_path / ".d2lmini").mkdir()
    (tmp_path / ".d2lmini/settings.json").write_text('{"format": 999}')
    with pytest.raises(UnsupportedFormatError):
        open_class(tmp_path, must_exist=False)


@pytest.mark.parametrize("options", [[], ["--verbose"]])
@pytest.mark.slow
def test_failed_grading_job_is_logged(options, tmp_path, log_directory, monkeypatch, capsys):
    term = Term(tmp_path / "term")
    term.submit("ada", build_week_submission(1), "week1.ipynb")
    monkeypatch.setattr(jobs, "run_jobs", raise_internal_error)
    assert main(term.build_arguments("--trust-submissions", *options)) == 1
    (path,), stderr = log_directory.iterdir(), capsys.readouterr().err
    assert str(path) in stderr and "in raise_internal_error" in path.read_text()
    assert ("Queued ada/week1" in stderr) == bool(options)
