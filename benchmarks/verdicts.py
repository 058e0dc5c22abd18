"""The latency of a wrong answer's verdict, without the answer's own run time. No baseline."""

import os
import shutil
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

import nbformat

from benchmarks.workloads import ROOT, read_lessons
from d2lmini.checks import interactive
from d2lmini.checks.evaluation import observe_answer
from d2lmini.checks.spec import parse_verdict_call
from d2lmini.frameworks import FRAMEWORKS, find_imported_libraries
from tests.support.cells import run_cell
from tests.support.sample_answers import load_sample_answers


def measure_verdicts(directory: Path) -> Iterator[str]:
    lessons_directory = shutil.copytree(ROOT / "notebooks", directory / "lessons")
    latencies = defaultdict(list)
    for name, source in read_lessons().items():
        libraries = find_imported_libraries(cell.source for cell in source.cells)
        framework = next((each for each in libraries if each in FRAMEWORKS), "NumPy")
        with ProcessPoolExecutor(1) as process:  # a new process for each lesson, as in Jupyter
            latencies[framework] += process.submit(time_verdicts, name, lessons_directory).result()
    for framework, samples in latencies.items():
        median, (worst, exercise) = statistics.median(each for each, _ in samples), max(samples)
        yield (
            f"{framework}, {len(samples)} wrong answers: median {1000 * median:.0f} ms,"
            f" worst {1000 * worst:.0f} ms ({exercise})"
        )


def time_verdicts(lesson: str, working_directory: Path) -> list[tuple[float, str]]:
    """Return the seconds and the exercise's name for each wrong sample answer to `lesson`."""
    os.chdir(working_directory)
    os.environ["MPLBACKEND"] = "agg"
    samples, latencies = list(load_sample_answers(lesson[:2])), []

    def observe_untimed(*args: Any) -> Any:
        nonlocal start
        observation_start = time.perf_counter()
        observation = observe_answer(*args)
        start += time.perf_counter() - observation_start
        return observation

    namespace = {"__name__": "__main__"}
    cells = nbformat.read(f"{lesson}.ipynb", as_version=4).cells
    with patch.object(interactive, "observe_answer", observe_untimed):
        for source in (cell.source for cell in cells if cell.cell_type == "code"):
            if (call := parse_verdict_call(source)) is None:
                run_cell(source, namespace)
                continue
            stub = namespace[call[1]]
            for name, answer, expected_verdict in samples:
                if name == call[1] and expected_verdict:
                    run_cell(answer, namespace)
                    start = time.perf_counter()
                    verdict, _ = run_cell(source, namespace)
                    latencies.append((time.perf_counter() - start, f"{lesson[:2]} {name}"))
                    assert verdict.startswith(("✗", "○")), verdict
            namespace[call[1]] = stub
    return latencies
