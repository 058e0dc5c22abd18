"""The notebooks that the benchmarks grade, and timers."""

import copy
import random
import re
import subprocess
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode, v4

from d2lmini.course.student_version import KERNELSPEC, create_student_version
from d2lmini.frameworks import describe_unavailable, find_imported_libraries
from tests.support.parameters import LESSON_PATHS
from tests.support.sample_answers import load_sample_answers

ROOT = Path(__file__).parent.parent

IMPORTS = "from d2lmini import tensorflow as d2l\nimport keras\nimport tensorflow as tf"
DATA = "d2l.set_seed(0)\nfeatures, labels = d2l.synthetic_data([2, -3.4], 4.2, 1000)"
# name: (signature, answer, visible test, hidden test)
EXERCISES = {
    "make_net": (
        "make_net()",
        "return keras.Sequential([keras.layers.Dense(1)])",
        "assert make_net()(features).shape == (1000, 1)",
        "assert make_net()(tf.ones((3, 5))).shape == (3, 1)",
    ),
    "mse": (
        "mse(y, y_hat)",
        "return tf.reduce_mean((y_hat - y) ** 2)",
        "assert mse(tf.ones(2), tf.zeros(2)) == 1",
        "assert mse(tf.ones(3), tf.fill([3], 4.0)) == 9",
    ),
    "step": (
        "step(net, optimizer, X, y)",
        "with tf.GradientTape() as tape:\n        loss = tf.reduce_mean((net(X) - y) ** 2)\n    "
        "optimizer.apply(tape.gradient(loss, net.trainable_variables), net.trainable_variables)",
        "net, optimizer = keras.Sequential([keras.layers.Dense(1)]), keras.optimizers.SGD(0.03)\n"
        "for X, y in d2l.load_array((features, labels), 6):\n    step(net, optimizer, X, y)\n"
        "assert abs(net.get_weights()[1][0] - 4.2) < 0.1",
        "assert abs(net.get_weights()[0][1, 0] + 3.4) < 0.1",
    ),
}


def read_lessons() -> dict[str, NotebookNode]:
    """Return the lessons whose libraries are available on this machine, by name."""
    lessons = {}
    for path in LESSON_PATHS:
        notebook = nbformat.read(path, 4)
        code = (cell.source for cell in notebook.cells if cell.cell_type == "code")
        if not describe_unavailable(find_imported_libraries(code)):
            lessons[path.stem] = notebook
    return lessons


def build_keras_notebook() -> NotebookNode:
    """Return three exercises and one epoch of the concise Keras loop."""

    def make_cell(source: str, name: str, **flags: Any) -> NotebookNode:
        defaults = {"grade": False, "solution": False, "locked": True, "schema_version": 3}
        flags["grade_id"] = name
        return v4.new_code_cell(source, metadata={"nbgrader": defaults | flags})

    title = v4.new_markdown_cell("# Keras")
    cells = [title, make_cell(IMPORTS, "imports"), make_cell(DATA, "data")]
    for name, (signature, answer, visible, hidden) in EXERCISES.items():
        body = f"def {signature}:\n    ### BEGIN SOLUTION\n    {answer}\n    ### END SOLUTION"
        test = f"{visible}\n### BEGIN HIDDEN TESTS\n{hidden}\n### END HIDDEN TESTS"
        cells.append(make_cell(body, name, solution=True, locked=False))
        cells.append(make_cell(test, f"{name}-test", grade=True, points=2))
    return v4.new_notebook(cells=cells, metadata={"kernelspec": KERNELSPEC})


def build_submission(source: NotebookNode, number: int, skipped_id: str = "") -> NotebookNode:
    """Return a unique solved notebook. Every third omits `skipped_id`, or a random answer."""
    notebook, solved = create_student_version(source), copy.deepcopy(source)
    answers = [
        (student_cell, source_cell)
        for student_cell, source_cell in zip(notebook.cells, solved.cells, strict=True)
        if source_cell.metadata.get("nbgrader", {}).get("solution")
    ]
    skipped_id = skipped_id or random.Random(number).choice(answers)[1].metadata.nbgrader.grade_id
    for student_cell, source_cell in answers:
        if number % 3 or source_cell.metadata.nbgrader.grade_id != skipped_id:
            student_cell.source = re.sub(r".*### (BEGIN|END) SOLUTION\n?", "", source_cell.source)
        student_cell.source += f"\n\nstudent_number = {number}"
    return notebook


def build_realistic_submission(name: str, source: NotebookNode, number: int) -> NotebookNode:
    """Return a unique notebook with saved outputs, in which every third answer is wrong.

    Each answer is drawn from the lesson's sample answers and its reference.
    """
    notebook, generator = build_submission(source, 1), random.Random(f"{name} {number}")
    samples, answer_count = list(load_sample_answers(name[:2])), 0
    for cell, source_cell in zip(notebook.cells, source.cells, strict=True):
        if cell.cell_type != "code":
            continue
        cell.outputs = source_cell.outputs
        if cell.metadata.nbgrader.solution:
            answer_count += 1
            is_wrong = (answer_count + number) % 3 == 0
            candidates = [
                answer
                for answer_name, answer, verdict in samples
                if answer_name == cell.metadata.nbgrader.grade_id and is_wrong == bool(verdict)
            ]
            if not (is_wrong and candidates):
                candidates.append(cell.source)
            cell.source = f"{generator.choice(candidates)}\n\nstudent_number = {number}"
    return notebook


def write_notebook(notebook: NotebookNode, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)


def measure_cell_seconds(notebook: NotebookNode) -> float:
    """Return the run time of `notebook` in ipykernel, excluding the imports in its first cell."""
    cells = NotebookClient(copy.deepcopy(notebook), allow_errors=True).execute().cells
    timestamps = [cell.metadata.execution for cell in cells if cell.cell_type == "code"][1:]
    starts = [datetime.fromisoformat(each["iopub.execute_input"]) for each in timestamps]
    ends = [datetime.fromisoformat(each["shell.execute_reply"]) for each in timestamps]
    return sum((end - start).total_seconds() for start, end in zip(starts, ends, strict=True))


def time_command(*command: object, cwd: Path | None = None) -> float:
    """Return the wall-clock seconds that `command` takes."""
    start = time.perf_counter()
    process = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{process.stdout}{process.stderr}")
    return time.perf_counter() - start
