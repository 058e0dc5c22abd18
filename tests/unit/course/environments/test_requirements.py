"""What a lesson requires, and which Python can have it."""

import sys
from pathlib import Path

import pytest
from packaging import markers

from d2lmini.common.errors import EnvironmentUnavailableError, InvalidInputError
from d2lmini.course.environments import project
from d2lmini.course.environments.interpreters import find_interpreter, get_environment_root
from d2lmini.course.environments.requirements import (
    LessonRequirements,
    derive_requirements,
    select_python_version,
)
from d2lmini.course.manifest import LessonOptions


@pytest.mark.parametrize(
    ("code", "files", "expected"),
    [
        ("import os, numpy, PIL\nfrom d2lmini import numpy", {}, ()),
        ("from sklearn import svm", {}, ("scikit-learn",)),
        ("from d2lmini import checks, mxnet as d2l", {}, ("mxnet",)),
        ("import keras", {}, ("tensorflow",)),
        ("import d2lmini.tensorflow, keras", {}, ("tensorflow",)),
        ("import helpers", {"helpers.py": b"import mindspore.nn"}, ("mindspore",)),
        ("import _pytest", {}, ("pytest",)),  # the distribution that is installed, not the name
        ("import name_that_anyone_can_register", {}, ()),
        ("import pytest, torch", {"pytest.py": b"", "torch/__init__.py": b""}, ()),
        ("# import torch\nprint('import jax')", {}, ()),
    ],
)
def test_packages_follow_from_imports(code, files, expected):
    assert derive_requirements(LessonOptions(), [code], files).packages == expected


def test_module_installed_from_a_path_is_not_required_by_name(tmp_path, monkeypatch):
    (tmp_path / "inhouse.py").touch()
    (info := tmp_path / "inhouse-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: inhouse\nVersion: 1.0\n")
    (info / "direct_url.json").write_text("{}")
    monkeypatch.syspath_prepend(tmp_path)
    providers = {"inhouse": ["inhouse"]}
    target = "d2lmini.course.environments.requirements._map_modules_to_distributions"
    monkeypatch.setattr(target, lambda: providers)
    assert derive_requirements(LessonOptions(), ["import inhouse"], {}).packages == ()
    # Grading stays in the running Python, which alone has the module.
    assert derive_requirements(LessonOptions(), ["import inhouse"], {}, True).packages == ()


def test_grading_has_the_scientific_libraries_in_the_students_environment():
    student, grader = (
        derive_requirements(LessonOptions(), ["import jax"], {}, for_grading)
        for for_grading in (False, True)
    )
    extra = map(project.get_package_name, project.list_extra_requirements("scientific"))
    assert set(grader.packages) == {"jax", *extra} and student.packages == ("jax",)
    assert get_environment_root(student) == get_environment_root(grader)


def test_stated_requirements_replace_the_imports():
    options = LessonOptions(("Sea_Born >= 1", "d2lmini[jax]"), "3.12")
    expected = LessonRequirements(("jax", "sea-born>=1"), "==3.12.*")
    assert derive_requirements(options, ["import torch"], {}) == expected
    assert derive_requirements(LessonOptions(()), ["import torch"], {}) == LessonRequirements()
    with pytest.raises(InvalidInputError, match="tensorflo is not a framework"):
        derive_requirements(LessonOptions(("d2lmini[tensorflo]",)), [], {})


@pytest.mark.parametrize(
    ("packages", "python", "system", "expected"),
    [
        (["jax"], "", "linux x86_64", "3.15"),
        (["tensorflow"], "", "linux x86_64", "3.14"),
        (["tensorflow"], "", "darwin x86_64", "3.12"),
        (["mindspore"], "", "win32 AMD64", "3.12"),
        (["mxnet"], "", "win32 AMD64", "3.15"),
        (["seaborn"], ">=3.13.2,<3.14", "linux aarch64", "3.13"),
        (["mxnet"], "", "darwin arm64", "MXNet has no build"),
        (["torch"], "", "win32 ARM64", "PyTorch has no build"),
        (["mindspore"], ">=3.13", "linux x86_64", "and Python >=3.13"),
        ([], "==3.9.*", "linux x86_64", "runs on 3.12 to"),
    ],
)
def test_python_version_for_a_user_of_3_15(monkeypatch, packages, python, system, expected):
    platform, machine = system.split()
    values = markers.default_environment() | {"sys_platform": platform, "platform_machine": machine}
    monkeypatch.setattr(markers, "default_environment", values.copy)
    monkeypatch.setattr(project, "get_running_version", lambda: "3.15")
    requirements = LessonRequirements(tuple(packages), python)
    if expected.startswith("3."):
        assert select_python_version(requirements) == expected
    else:
        with pytest.raises(EnvironmentUnavailableError, match=expected):
            select_python_version(requirements)


@pytest.mark.parametrize(
    ("package", "python", "is_met"),
    [
        ("pytest>=8", ">=3.12", True),
        ("absent; python_version < '3'", "", True),
        ("absent", "", False),
        ("pytest<1", "", False),
        ("pytest", "<3.12", False),
        ("pandas[spss]", "", False),
    ],
)
def test_running_python_serves_only_what_it_meets(monkeypatch, tmp_path, package, python, is_met):
    monkeypatch.setenv("D2LMINI_ENVIRONMENTS", str(tmp_path))
    expected = Path(sys.executable) if is_met else None
    assert find_interpreter(LessonRequirements((package,), python)) == expected
