"""In a real kernel, in any cell order, a right answer never gets ✗ and a wrong one never ✓."""

import re
from itertools import groupby

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

from tests.support.classes import ROOT
from tests.support.parameters import LESSON_PATHS, mark_lessons
from tests.support.sample_answers import load_sample_answers

pytestmark = pytest.mark.slow

LESSONS = [path.stem for path in LESSON_PATHS]


class StudentKernel:
    """Runs cells as JupyterLab does, and reads what they show."""

    def __init__(self, directory):
        self.manager, self.client = start_new_kernel(cwd=str(directory), startup_timeout=300)

    def run(self, source, cell="own", interrupt_at=None):
        content = {"code": source, "silent": False, "allow_stdin": False, "stop_on_error": False}
        request = self.client.session.msg("execute_request", content, metadata={"cellId": cell})
        self.client.shell_channel.send(request)
        output = ""
        while True:
            message = self.client.get_iopub_msg(timeout=600)
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            content = message["content"]
            if content.get("execution_state") == "idle":
                return " ".join(output.split())
            output += content.get("text", "") + content.get("data", {}).get("text/plain", "")
            if content.get("ename") == "KeyboardInterrupt":
                output += "RAISED KeyboardInterrupt " + "".join(content["traceback"])
            elif "ename" in content:
                output += f"RAISED {content['ename']}: {content['evalue']}"
            if interrupt_at and interrupt_at in output:
                self.manager.interrupt_kernel()
                interrupt_at = None

    def check_answer(self, answer, stub, check):
        self.run(answer, stub.id)
        return self.run(check.source, check.id)

    def restart(self):
        self.manager.restart_kernel(now=True)
        self.client.wait_for_ready(timeout=300)


@pytest.fixture
def student(tmp_path, monkeypatch):
    monkeypatch.delenv("NBGRADER_EXECUTION", raising=False)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    student = StudentKernel(tmp_path)
    yield student
    student.client.stop_channels()
    student.manager.shutdown_kernel(now=True)


def get_nbgrader_metadata(cell):
    return cell.metadata.get("nbgrader", {})


def load_lesson(lesson):
    """Return the student version's cells, and by test cell id its stub and its solution."""
    cells = nbformat.read(ROOT / "notebooks" / f"{lesson}.ipynb", 4).cells
    solution_cells = nbformat.read(ROOT / "solutions" / f"{lesson}.ipynb", 4).cells
    answers = {
        f"{get_nbgrader_metadata(stub)['grade_id']}-test": (stub, solution.source)
        for stub, solution in zip(cells, solution_cells, strict=True)
        if get_nbgrader_metadata(stub).get("solution")
    }
    checks = [c for c in cells if c.cell_type == "code" and get_nbgrader_metadata(c)["grade"]]
    return cells, {check.id: answers[get_nbgrader_metadata(check)["grade_id"]] for check in checks}


def split_sections(cells):
    headings, heading = [], 0
    for cell in cells:
        heading += cell.cell_type == "markdown" and bool(re.search("^## ", cell.source, re.M))
        headings.append(heading)
    groups = groupby(zip(headings, cells, strict=True), key=lambda pair: pair[0])
    return [[cell for _, cell in group if cell.cell_type == "code"] for _, group in groups]


PRINT_NAMES = "print(*(name for name in globals() if not name.startswith('_')))"
ENDLESS_ANSWER = """\
def {name}(*args):
    import sys, time
    get_ipython().display_pub.publish({{"text/plain": "looping"}})
    while True:
        time.sleep(0.01)
"""


@pytest.mark.parametrize("lesson", mark_lessons(LESSONS, is_sampled=True))
def test_verdicts_follow_edits_reruns_and_a_restart(lesson, student):
    cells, exercises = load_lesson(lesson)
    checks = [cell for cell in cells if cell.id in exercises]
    wrong = {name: source for name, source, fragment in load_sample_answers(lesson[:2]) if fragment}
    for cell in (cell for cell in cells if cell.cell_type == "code"):
        names = student.run(PRINT_NAMES)
        output = student.run(cell.source, cell.id)
        assert "RAISED" not in output, cell.source
        if cell.id not in exercises:
            continue
        stub, solution = exercises[cell.id]
        name = get_nbgrader_metadata(stub)["grade_id"]
        assert re.fullmatch(r"○ Exercise [\d.]+: not attempted yet\.", output)
        assert student.check_answer(wrong[name], stub, cell).startswith("✗")
        assert student.check_answer(solution, stub, cell).startswith("✓")
        assert "not valid Python" in student.check_answer(f"{solution}\n    )", stub, cell)
        assert "no longer defines" in student.check_answer(
            solution.replace(name, "other"), stub, cell
        )
        assert student.check_answer(f"{solution}\ndel other", stub, cell).startswith("✓")
        assert student.run(PRINT_NAMES) == names

    stub, solution = exercises[checks[0].id]
    student.run(ENDLESS_ANSWER.format(name=get_nbgrader_metadata(stub)["grade_id"]), stub.id)
    output = student.run(checks[0].source, interrupt_at="looping")
    assert "You stopped it" in output and len(output) < 300
    assert student.check_answer(solution, stub, checks[0]).startswith("✓")

    # Each section again from its heading, with whatever the later ones left behind.
    for section in reversed(split_sections(cells)):
        for cell in section:
            if not get_nbgrader_metadata(cell)["solution"]:
                output = student.run(cell.source, cell.id)
                assert "RAISED" not in output and "✗" not in output, f"{cell.source}\n{output}"

    student.restart()
    for check in checks:
        stub, solution = exercises[check.id]
        assert "not checked" in student.run(check.source)
        output = student.check_answer(solution, stub, check)
        assert output.startswith("✓") or "Run All Above" in output, output


def test_widget_redraws_after_its_variables_are_rebound(student):
    cells, _ = load_lesson(LESSONS[0])
    student.run(
        "import ipywidgets; made = []; ipywidgets.Widget.on_widget_constructed(made.append)"
    )
    for cell in cells:
        if cell.cell_type == "code":
            student.run(cell.source, cell.id)
    output = student.run("""
price = rmse = 1
slider = next(w for w in made if isinstance(w, ipywidgets.FloatSlider))
picture = next(w for w in made if isinstance(w, ipywidgets.Image))
before = bytes(picture.value)
slider.value = -7
print(bytes(picture.value) != before, price)
""")
    assert output == "True 1"
