"""Building environments with the real uv, from a local index."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import d2lmini
from d2lmini.common.errors import EnvironmentUnavailableError
from d2lmini.course.environments import builder, uv_project
from d2lmini.course.environments.builder import ensure_interpreter
from d2lmini.course.environments.interpreters import find_interpreter, get_environment_root
from d2lmini.course.environments.requirements import LessonRequirements
from tests.support.package_index import publish_wheel, use_local_index

TINY = LessonRequirements(("tiny",))


@pytest.fixture
def index(tmp_path, monkeypatch):
    index = use_local_index(tmp_path / "Zoë's files", monkeypatch)
    publish_wheel(index, "tiny")
    return index


def evaluate_expression(interpreter, module, expression):
    command = [interpreter, "-I", "-c", f"import {module}; print({expression})"]
    return subprocess.check_output(command, text=True).strip()


def test_concurrent_calls_build_once_and_run_this_d2lmini(index):
    publish_wheel(index, "tiny", "2.0", requires=["d2lmini"])
    publish_wheel(index, "d2lmini", files={"stranger.py": ""})
    assert find_interpreter(TINY) is None
    with ThreadPoolExecutor(3) as executor:
        [interpreter] = set(executor.map(ensure_interpreter, [TINY] * 3))
    assert find_interpreter(TINY) == interpreter
    assert not list(interpreter.parents[1].rglob("stranger.py"))
    actual = evaluate_expression(interpreter, "tiny, d2lmini", "tiny.VERSION, d2lmini.__file__")
    assert actual == f"2.0 {d2lmini.__file__}"


def test_interrupted_build_is_not_used_and_is_replaced(index, monkeypatch):
    def interrupt_build(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(builder, "write_atomically", interrupt_build)
        patch.setattr(builder.shutil, "rmtree", lambda *_, **__: None)  # as after SIGKILL
        ensure_interpreter(TINY)
    [abandoned] = get_environment_root(TINY).glob("*/")
    assert find_interpreter(TINY) is None
    progress = []
    interpreter = ensure_interpreter(TINY, progress.append)
    assert evaluate_expression(interpreter, "tiny", "tiny.VERSION") == "1.0"
    assert not abandoned.exists() and progress[-1].fraction == 1


def test_failed_build_names_the_remedy_and_can_be_repeated(index, monkeypatch):
    with pytest.raises(EnvironmentUnavailableError, match="Check the lesson's requirements.*tiny"):
        ensure_interpreter(LessonRequirements(("tiny>9",)))
    with monkeypatch.context() as patch:
        patch.setenv("UV_DEFAULT_INDEX", "https://index.invalid/simple")
        patch.setenv("UV_OFFLINE", "1")
        with pytest.raises(EnvironmentUnavailableError, match="Check the network"):
            ensure_interpreter(TINY)
    assert not list(get_environment_root(TINY).glob("*/"))
    assert ensure_interpreter(TINY).exists()


def test_unwritable_cache_names_the_variable(index, monkeypatch):
    monkeypatch.setenv("D2LMINI_ENVIRONMENTS", str(index / "tiny" / "index.html"))
    with pytest.raises(EnvironmentUnavailableError, match="Set D2LMINI_ENVIRONMENTS"):
        ensure_interpreter(TINY)


def resolve_versions(directory, *packages):
    resolved = uv_project.resolve_project(directory, LessonRequirements(packages), "3.14")
    return {package["name"]: package["version"] for package in resolved}


@pytest.mark.linux
def test_overrides_apply_unless_the_lesson_states_a_version(index, tmp_path):
    publish_wheel(index, "mxnet", "1.9.1", requires=["numpy<2"])
    publish_wheel(index, "tiny", "2.0", requires=["h5py<3.15"])
    for name, version in ("numpy", "2.5"), ("requests", "2"), ("h5py", "3.14"), ("h5py", "3.15"):
        publish_wheel(index, name, version)
    versions = resolve_versions(tmp_path, "mxnet==1.9.1", "tiny==2.0")
    assert (versions["numpy"], versions["h5py"]) == ("2.5", "3.15")
    assert resolve_versions(tmp_path, "h5py==3.14")["h5py"] == "3.14"


@pytest.mark.linux
def test_torch_comes_from_the_cpu_index_if_that_has_it(index, tmp_path, monkeypatch):
    monkeypatch.setattr(uv_project, "TORCH_CPU_INDEX_URL", (tmp_path / "cpu").as_uri())
    publish_wheel(index, "torch", "2.16")
    assert resolve_versions(tmp_path, "torch")["torch"] == "2.16"
    (tmp_path / "pylock.toml").unlink()
    publish_wheel(tmp_path / "cpu", "torch", "2.16+cpu")
    assert resolve_versions(tmp_path, "torch")["torch"] == "2.16+cpu"


def test_download_size_is_the_sum_of_the_wheels(index):
    expected = sum(path.stat().st_size for path in index.rglob("*.whl"))
    assert builder.measure_download_size(TINY) == expected
