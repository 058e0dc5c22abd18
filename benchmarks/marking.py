"""The marking page in Chromium, in a class of 20 and in one of 1,000. There is no baseline."""

import copy
import io
import random
import statistics
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

import nbformat
from msgspec.structs import replace

from benchmarks.workloads import ROOT, build_submission, write_notebook
from d2lmini.cli.main import main
from d2lmini.course.cells import get_grade_id
from d2lmini.grading.autograder import pipeline
from d2lmini.grading.autograder.pipeline import grade_notebook
from d2lmini.grading.reports.grade_summary import read_grades
from d2lmini.grading.reports.similar_answers import update_similar_answers
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.storage.gradebook import Gradebook
from tests.support import browser

LESSON, ESSAY_ID = ROOT / "solutions/12_project_house_prices.ipynb", "conclusion"
MARK_COUNT = 19
# From Enter until the frame that shows the next answer: the save is part of it.
TIMER_SCRIPT = """() => new Promise((stop) => {
  const start = performance.now();
  new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => stop(performance.now() - start)));
  }).observe(document.querySelector("main"), { childList: true });
  document.querySelector("#save").click();
})"""


def measure_next_answer(directory: Path) -> Iterator[str]:
    results: list[Any] = []
    for size in (20, 1000):
        class_directory = create_class(directory / str(size), size, results)
        with Gradebook(class_directory.database_path) as gradebook:
            grades = read_grades(gradebook)
        for stored in class_directory.private_directory.glob("alike/*/*"):
            stored.unlink()
        start = time.process_time()
        update_similar_answers(class_directory, grades)
        yield f"{size} submissions, finding similar answers: {time.process_time() - start:.1f} s"
        times = _time_marking(class_directory)
        median = statistics.median(times)
        yield f"{size} submissions, next answer: median {median:.0f} ms, worst {max(times):.0f} ms"


def create_class(directory: Path, size: int, results: list[Any]) -> ClassDirectory:
    """Grade lesson 12. One kernel result is reused for `size` students with distinct essays."""
    source = nbformat.read(LESSON, 4)
    notebook, words = build_submission(source, 1), _get_essay_cell(source).source.split()[:180]
    for number in range(size):
        starts = random.Random(number).choices(range(0, len(words), 3), k=50)
        _get_essay_cell(notebook).source = " ".join(" ".join(words[i : i + 3]) for i in starts)
        write_notebook(notebook, directory / "submissions" / f"student{number}" / LESSON.name)

    def reuse_result(job: Any) -> Any:
        results[:] = results or grade_notebook(job)
        result, graded = results[0], copy.deepcopy(results[1])
        cell, essay = _get_essay_cell(graded), _get_essay_cell(job.notebook).source
        cell.source = cell.metadata.d2lmini["source"] = essay
        digests = result.answer_digests | {ESSAY_ID: str(hash(essay))}
        return replace(result, answer_digests=digests), graded

    command = ["grade", directory / "submissions", "--class", directory / "class", "--jobs", 1]
    with patch.object(pipeline, "grade_notebook", reuse_result), redirect_stdout(io.StringIO()):
        assert main([*map(str, command), "--solutions", str(LESSON.parent)]) == 0
    return open_class(directory / "class")


def _get_essay_cell(notebook: Any) -> Any:
    return next(cell for cell in notebook.cells if get_grade_id(cell) == ESSAY_ID)


def _time_marking(class_directory: ClassDirectory) -> list[float]:
    """Save one mark per second, so that the reports are rewritten concurrently."""
    with (
        browser.run_server("mark", "--class", class_directory.root) as address,
        browser.open_browser_page() as page,
    ):
        page.goto(address)
        page.get_by_label("Your name").fill("Benchmark")
        page.keyboard.press("Enter")
        page.wait_for_selector("body:not([aria-busy]):not(:has(dialog[open]))")
        page.keyboard.press("Enter")
        page.wait_for_selector("#mark")
        times = []
        for _ in range(MARK_COUNT):
            time.sleep(1)
            page.keyboard.press("Digit1")
            times.append(page.evaluate(TIMER_SCRIPT))
        return times
