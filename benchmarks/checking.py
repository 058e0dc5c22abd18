"""`d2lmini check` on a solved course, against `nbgrader validate` on each of its notebooks."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.workloads import build_submission, read_lessons, time_command, write_notebook


def measure_course(directory: Path) -> Iterator[str]:
    paths = []
    for name, source in read_lessons().items():
        paths.append(directory / f"{name}.ipynb")
        write_notebook(build_submission(source, 1), paths[-1])
    fresh = time_command("d2lmini", "check", "--fresh", ".", cwd=directory)
    unchanged = time_command("d2lmini", "check", ".", cwd=directory)
    first = time_command("d2lmini", "check", "--fresh", paths[0].name, cwd=directory)
    baseline = sum(time_command("nbgrader", "validate", path.name, cwd=directory) for path in paths)
    yield f"{len(paths)} lessons: {fresh:.1f} s"
    yield f"nbgrader validate: {baseline:.1f} s, {baseline / fresh:.1f} times ours"
    yield f"again, unchanged: {unchanged:.2f} s; lesson 01 alone, afresh: {first:.2f} s"
