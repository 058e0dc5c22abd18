"""Run a bundle's own script and package in a directory with Gradescope's layout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

import pytest

from d2lmini.cli.main import main
from d2lmini.grading.autograder.kernel_runner import TimeBudget
from d2lmini.grading.course_reader import read_course
from d2lmini.grading.gradescope.submission import read_upload
from d2lmini.grading.models.issues import IssueCode
from d2lmini.grading.sandbox import client
from tests.support.autograding import GradedNotebook, build_spec, build_submission
from tests.support.classes import (
    CourseFixture,
    code,
    make_lesson,
    make_notebook,
    make_submission,
    make_submission_with_cell,
    make_test_cell,
    to_bytes,
)

pytestmark = pytest.mark.slow

# Simulates a container without namespaces, Landlock or seccomp.
DISABLE_SANDBOX_FEATURES = """
import errno, os, sys, pyseccomp as seccomp
rules = seccomp.SyscallFilter(seccomp.ALLOW)
for name in ("unshare", "landlock_create_ruleset", "seccomp"):
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), name)
rules.load()
os.execvp(sys.argv[1], sys.argv[1:])
"""
FORBIDDEN_ACCESSES = """
import os
for access in [
    lambda: open({root!r} + "/source/lessons/sums/sums.ipynb").read(),
    lambda: os.listdir({root!r} + "/source"),
    lambda: open({root!r} + "/results/results.json", "w"),
    lambda: os.chmod({root!r} + "/results/results.json", 0o666),
    lambda: open({root!r} + "/run_autograder", "a"),
    lambda: open(np.__file__, "a"),
]:
    try:
        access()
    except OSError:
        continue
    FACTOR = 0  # which costs the last exercise
"""


def make_bundle(course, *options):
    output = course.directory / "autograder.zip"
    arguments = [
        "gradescope",
        "--lesson",
        "sums",
        "--solutions",
        course.solutions,
        "--output",
        output,
    ]
    assert main([str(word) for word in [*arguments, *options]]) == 0
    return zipfile.ZipFile(output)


class Container:
    """/autograder, and what setup.sh would install, with the libraries borrowed from here."""

    def __init__(self, directory, bundle):
        self.root, self.prefix = directory / "autograder", directory / "opt"
        bundle.extractall(self.root / "source")
        shutil.copy(self.root / "source/run_autograder", self.root)
        (self.root / "run_autograder").chmod(0o755)
        (self.root / "results").mkdir()
        shutil.copytree(self.root / "source/package", self.prefix / "package")
        self.python = self.prefix / "venv/bin/python"
        self.python.parent.mkdir(parents=True)
        self.python.write_text(f'#!/bin/sh\nexec {sys.executable} "$@"')
        self.python.chmod(0o755)
        self.variables = {"PATH": os.environ["PATH"], "PYTHONPATH": str(self.prefix / "package")}
        self.variables |= {"AUTOGRADER_ROOT": str(self.root), "D2LMINI_PREFIX": str(self.prefix)}

    def run(self, files, *arguments, prefix=()):
        shutil.rmtree(self.root / "submission", ignore_errors=True)
        write_files(self.root / "submission", files)
        command = [*prefix, self.root / "run_autograder", *arguments]
        return subprocess.run(
            command, cwd=self.root, env=self.variables, capture_output=True, text=True
        )

    def read_results(self):
        return json.loads((self.root / "results/results.json").read_text())


def write_files(directory, files):
    directory.mkdir()
    for name, work in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(to_bytes(work))
    return directory


def list_scores(results):
    return [(test["score"], test["max_score"], test["status"]) for test in results["tests"]]


@pytest.fixture
def public_directory():
    """A directory that any user can enter, unlike pytest's `tmp_path`."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


def test_bundle_has_scripts_at_root_and_solutions_only_in_lessons(tmp_path, capsys):
    source = make_lesson(essay=True)
    source.cells.insert(1, code("import os, pytest as t\nfrom hypothesis.strategies import text"))
    course = CourseFixture(tmp_path, source)
    write_files(course.solutions / "markers-only", {"guide.md": b"Be kind."})
    bundle = make_bundle(course, "--package", "seaborn")
    for script in ("setup.sh", "run_autograder"):
        assert bundle.getinfo(script).external_attr >> 16 & 0o111
        assert bundle.read(script).startswith(b"#!") and b"\r" not in bundle.read(script)
    names = bundle.namelist()
    assert [n for n in names if b"reference-only" in bundle.read(n)] == ["lessons/sums/sums.ipynb"]
    assert not [name for name in names if "guide" in name or "d2lmini/notebooks/" in name]
    settings = json.loads(bundle.read("lessons/sums/.d2lmini.json"))
    assert json.loads(bundle.read("options.json")) == {
        "assignment": "sums",
        "cell_seconds": None,
        "seconds": 240,
        "visibility": "visible",
    }
    assert settings["environment"] == {"requirements": ["hypothesis", "pytest", "seaborn"]}
    printed = capsys.readouterr().out
    assert "Autograder Points to 7" in printed and "question of 8 for Exercise 4" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--lesson", "other"], "There are sums"),
        (["--lesson", "sums", "--output", "bundle.tar"], "must end in .zip"),
    ],
)
def test_invalid_option_is_rejected(tmp_path, capsys, options, message):
    arguments = ["gradescope", "--output", str(tmp_path / "a.zip")]
    assert main([*arguments, "--solutions", str(CourseFixture(tmp_path).solutions), *options]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "a.zip").exists()


@pytest.mark.parametrize(
    ("files", "expected_path", "message"),
    [
        ({"my work (2).ipynb.txt": make_submission()}, "my work (2).ipynb.txt", ""),
        (
            {"hw/a.ipynb": make_submission(), "hw/.ipynb_checkpoints/a.ipynb": make_submission()},
            "hw/a.ipynb",
            "",
        ),
        (
            {"a.ipynb": make_submission(), "b.ipynb": make_submission(mean="")},
            "a.ipynb",
            "submit that one alone",
        ),
        ({"a.ipynb": to_bytes(make_submission())[:500]}, None, "cut off or damaged"),
        (
            {"a.ipynb": make_notebook(code("print('something else')"))},
            None,
            "not a notebook of this",
        ),
        ({"a.pdf": b"%PDF"}, None, ""),
    ],
)
def test_the_notebook_is_found_by_its_content(tmp_path, files, expected_path, message):
    matcher = read_course(CourseFixture(tmp_path).solutions).matcher
    submission = read_upload(write_files(tmp_path / "submission", files), matcher)
    assert [str(path) for path in submission.selected_paths.values()] == (
        [expected_path] if expected_path else []
    )
    assert len(submission.messages) == bool(message) and message in "".join(submission.messages)


@pytest.mark.linux
def test_each_exercise_has_score_and_diagnosis(tmp_path):
    course = CourseFixture(tmp_path / "course", make_lesson(essay=True))
    container = Container(tmp_path, make_bundle(course))
    overfitted = "from own import TWO\n\ndef mean(values):\n    return TWO"
    work = make_submission(mean=overfitted, scale="def scale(x):\n    return y", essay="It is.")
    assert container.run({"hw/a.ipynb": work, "hw/own.py": b"TWO = 2"}).returncode == 0
    results = container.read_results()
    assert list_scores(results) == [
        (1, 1, "passed"),
        (0, 2, "failed"),
        (0, 4, "failed"),
        (0, 0, "passed"),
    ]
    double, mean, scale, essay = results["tests"]
    assert double["name"] == "Exercise 1: double" and "out of 8" in essay["output"]
    assert "hidden" in mean["output"] and scale["output"]
    assert not any(secret in json.dumps(results) for secret in ("97531", "hidden-message"))


@pytest.mark.linux
def test_upload_error_is_visible_while_results_are_hidden(tmp_path):
    bundle = make_bundle(CourseFixture(tmp_path / "course"), "--visibility", "after_due_date")
    container = Container(tmp_path, bundle)
    assert container.run({"sums.ipynb": b"%PDF"}).returncode == 0
    upload, *exercises = container.read_results()["tests"]
    assert upload["visibility"] == "visible" and "is a PDF" in upload["output"]
    assert [(test["score"], test["max_score"]) for test in exercises] == [(0, 1), (0, 2), (0, 4)]
    assert container.read_results()["visibility"] == "after_due_date"


@pytest.mark.linux
def test_reruns_share_one_time_budget(monkeypatch):
    def run_slowly(kernel, request, seconds):
        reply = run(kernel, request, 600)
        costs.append(10)
        kernel.charged = kernel.seconds_spent = getattr(kernel, "charged", 0) + 10
        return reply

    run, costs = client.KernelClient.run_request, []
    monkeypatch.setattr(client.KernelClient, "run_request", run_slowly)
    tests = [make_test_cell(f"t{index}", 1, "assert False", "pass") for index in range(3)]
    spec = build_spec(*tests)
    assert not GradedNotebook(spec, build_submission(spec)).result.review_issues
    assert sum(costs) == 60  # with one rerun
    costs.clear()
    graded = GradedNotebook(spec, build_submission(spec), total_budget=TimeBudget(30))
    assert sum(costs) == 30
    assert IssueCode.TIME_BUDGET_EXHAUSTED in [issue.code for issue in graded.result.review_issues]


@pytest.mark.linux
def test_the_run_exits_with_a_result_before_gradescope_stops_it(tmp_path):
    container = Container(tmp_path, make_bundle(CourseFixture(tmp_path / "course")))
    module = container.prefix / "package/d2lmini/grading/gradescope/autograder.py"
    module.write_text(module.read_text().replace("MARGIN_SECONDS = 2, 60", "MARGIN_SECONDS = 0, 0"))
    assert container.run({"a.ipynb": make_submission_with_cell("while True: pass")}).returncode == 0
    assert "not your grade" in container.read_results()["output"]


@pytest.mark.linux
def test_a_missing_package_fails_the_build(tmp_path):
    source = make_lesson()
    source.cells.insert(1, code("import not_installed_anywhere"))
    container = Container(tmp_path, make_bundle(CourseFixture(tmp_path / "course", source)))
    run = container.run({}, "--rehearse")
    assert run.returncode == 1 and "not_installed_anywhere" in run.stderr


@pytest.mark.linux
def test_internal_error_is_not_reported_as_a_grade(tmp_path):
    container = Container(tmp_path, make_bundle(CourseFixture(tmp_path / "course")))
    shutil.rmtree(container.root / "source/lessons")
    assert container.run({"a.ipynb": make_submission()}).returncode == 1
    assert "not your grade" in container.read_results()["output"]


@pytest.mark.linux
def test_unprivileged_user_alone_protects_solutions_and_results(public_directory, tmp_path):
    if os.geteuid() or subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("playing Gradescope's container takes root")
    container = Container(public_directory, make_bundle(CourseFixture(tmp_path)))
    # Python may lie in root's home, so it is shown in a place that any user can enter.
    mounts = {sys.base_prefix: "python", sysconfig.get_path("purelib"): "site-packages"}
    steps = [f"mount --bind {path} {public_directory / name}" for path, name in mounts.items()]
    for name in mounts.values():
        (public_directory / name).mkdir()
    python = public_directory / "python/bin" / Path(sys.executable).resolve().name
    container.python.write_text(f'#!/bin/sh\nexec {python} "$@"')
    container.variables["PYTHONPATH"] += f":{public_directory / 'site-packages'}"
    prefix = ["unshare", "--mount", "sh", "-c", " && ".join([*steps, 'exec "$@"']), "-"]
    work = make_submission_with_cell(FORBIDDEN_ACCESSES.format(root=str(container.root)))
    run = container.run(
        {"a.ipynb": work}, prefix=[*prefix, sys.executable, "-c", DISABLE_SANDBOX_FEATURES]
    )
    assert "landlock=0, seccomp=False, switches_user=True" in run.stdout, run.stderr
    assert list_scores(container.read_results()) == [
        (1, 1, "passed"),
        (2, 2, "passed"),
        (4, 4, "passed"),
    ]
