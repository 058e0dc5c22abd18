"""Describe an environment as a uv project, resolve it, and run uv in its directory."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from d2lmini.common.errors import EnvironmentUnavailableError
from d2lmini.course.environments import project
from d2lmini.course.environments.requirements import FRAMEWORK_NAMES, LessonRequirements

# On Linux, PyPI's PyTorch includes 3 GB of CUDA.
TORCH_CPU_INDEX_URL = "https://download.pytorch.org/whl/cpu"
TORCH_PACKAGES = ("torch", "torchvision", "torchaudio")


class UvError(Exception):
    """uv failed. The message is its own."""


def run_uv(
    directory: Path, *arguments: object, on_line: Callable[[str], None] | None = None
) -> None:
    """Run uv with the project in `directory` and the user's own settings, such as an index."""
    lines = []
    with subprocess.Popen(
        [_find_uv(), "--color=never", *map(str, arguments)],
        cwd=directory,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        # The resolution must not depend on the environment that started this process.
        env={k: v for k, v in os.environ.items() if k not in ("UV_PYTHON", "PYTHONPATH")},
        encoding="utf-8",
        errors="replace",
    ) as process:
        assert process.stderr
        try:
            for line in map(str.strip, process.stderr):
                lines.append(line)
                if on_line:
                    on_line(line)
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        starts = (i for i, line in enumerate(lines) if line.startswith(("error", "×")))
        message = " ".join(lines[next(starts, -3) :]).removeprefix("error: ")[:1000]
        raise UvError(message or f"exit code {process.returncode}")


def resolve_project(
    directory: Path, requirements: LessonRequirements, python_version: str
) -> list[dict[str, Any]]:
    """Write the first project that resolves to `directory`. Return its pylock.toml's packages."""
    arguments = ["pip", "compile", "pyproject.toml", "--quiet", "--output-file", "pylock.toml"]
    arguments += ["--python", sys.executable, "--python-version", python_version]

    def resolve_with(settings: dict[str, Any]) -> list[dict[str, Any]]:
        text = _render_project(requirements, python_version, settings)
        (directory / "pyproject.toml").write_text(text, encoding="utf-8")
        run_uv(directory, *arguments)
        lock = tomllib.loads((directory / "pylock.toml").read_text(encoding="utf-8"))
        return list(lock.get("packages", []))

    *preferred, last = _generate_settings(requirements)
    for settings in preferred:
        with suppress(UvError):
            return resolve_with(settings)
    return resolve_with(last)


def _generate_settings(requirements: LessonRequirements) -> Iterator[dict[str, Any]]:
    """Yield the additional [tool.uv] settings of each attempt, in order of preference."""
    names = set(map(project.get_package_name, requirements.packages))
    if sys.platform == "linux" and "torch" in names:
        yield {
            "index": [{"name": "cpu", "url": TORCH_CPU_INDEX_URL, "explicit": True}],
            "sources": {name: {"index": "cpu"} for name in TORCH_PACKAGES},
        }
    if FRAMEWORK_NAMES.keys() >= set(requirements.additional_packages):
        # Our lessons were tested with the releases before this date. Not every index has dates.
        yield {"exclude-newer": project.get_uv_setting("exclude-newer")}
    yield {}


def _render_project(
    requirements: LessonRequirements, python_version: str, settings: dict[str, Any]
) -> str:
    """Return a pyproject.toml for `requirements`, with `settings` added to its [tool.uv]."""
    get_name = project.get_package_name
    dependencies = project.list_common_requirements()
    for package in requirements.additional_packages:
        is_framework = package in FRAMEWORK_NAMES
        dependencies += project.list_extra_requirements(package) if is_framework else [package]
    # A version that the lesson states takes precedence over an override.
    stated = {get_name(each) for each in requirements.packages if each not in FRAMEWORK_NAMES}
    overrides = [each for each in project.list_overrides() if get_name(each) not in stated]
    project_table = {
        "name": "d2lmini-lesson",
        "version": "0",
        "requires-python": f"=={python_version}.*",
        "dependencies": dependencies,
    }
    uv_table = settings | {
        "override-dependencies": overrides,
        "dependency-metadata": project.get_uv_setting("dependency-metadata"),
        "exclude-dependencies": ["d2lmini"],  # on an index, that name is not ours
    }
    return f"project = {_render_toml(project_table)}\ntool.uv = {_render_toml(uv_table)}\n"


def _render_toml(value: object) -> str:
    """Return `value` as an inline TOML value. JSON's strings and booleans are TOML's too."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_render_toml(v)}" for key, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_render_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _find_uv() -> str:
    if find_spec("uv"):
        import uv

        return str(uv.find_uv_bin())
    if path := shutil.which(os.environ.get("UV", "uv")):  # `uv run` sets UV to its own path
        return path
    raise EnvironmentUnavailableError("uv is not installed: run `python -m pip install uv`.")
