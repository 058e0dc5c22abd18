"""Grade a small notebook directly, without a class directory."""

import json

from d2lmini.course.notebook_parser import parse_notebook
from d2lmini.course.notebook_spec import NotebookSpec
from d2lmini.course.student_version import create_student_version
from d2lmini.grading.autograder.kernel_runner import Timeouts
from d2lmini.grading.autograder.pipeline import GradingJob, grade_notebook
from tests.support.classes import add_nbgrader_metadata, code, make_notebook, to_bytes

STUDENT_VISIBLE_KEYS = ("source", "diagnosis", "error", "outputs")
HIDDEN_INPUT = 86421
# Student code that binds `handler` to the request handler of its own kernel.
FIND_HANDLER = """import gc, json
gc.unfreeze()
handler = next(each for each in gc.get_objects() if hasattr(each, "replies"))
"""


def provided_cell(source, name="setup"):
    return add_nbgrader_metadata(code(source), name)


def make_check_cell(number, name, body, *extra_lines):
    """Return a one-line check whose reference answer returns `body`."""
    definition = [
        f'@checks.define("{number}", "{name}")',
        "def _check(check):",
        '    check.example(2, steps="By hand.")',
        "    check.case(5)",
        f"    check.hidden({HIDDEN_INPUT})",
        '    @check.right("Why.")',
        f"    def {name}(x):",
        f"        return {body}  # reference-only",
        *(f"    {line}" for line in extra_lines),
    ]
    lines = ["### BEGIN HIDDEN TESTS", *definition, "### END HIDDEN TESTS"]
    source = "\n".join([*lines, f'checks.verdict("{number}", "{name}")'])
    return add_nbgrader_metadata(code(source), f"{name}-test", points=1)


def build_spec(*cells, **options):
    source = make_notebook(*cells)
    return NotebookSpec("small", source.cells, create_student_version(source).cells, **options)


def build_submission(spec, after=None, **sources):
    """Return the student version with `sources` replaced and cells added `after`, by grade ID."""
    cells = []
    for cell in spec.student_cells:
        name = cell.metadata.get("nbgrader", {}).get("grade_id", "").replace("-", "_")
        cells.append(type(cell)({**cell, "source": sources.get(name, cell.source)}))
        if name in (after or {}):
            cells.append(code(after[name]) if isinstance(after[name], str) else after[name])
    return make_notebook(*cells)


def list_codes(issues):
    return [issue.code for issue in issues]


class GradedNotebook:
    def __init__(self, spec, submission, **options):
        job = GradingJob(
            spec,
            parse_notebook(to_bytes(submission)),
            timeouts=Timeouts(cell_seconds=20),
            **options,
        )
        self.result, self.notebook = grade_notebook(job)
        self.scores = list(self.result.scores.values())
        self.review_codes = list_codes(self.result.review_issues)
        self.codes = list_codes([*self.result.review_issues, *self.result.info_issues])

    @property
    def visible_content(self):
        """Everything that a feedback page or an export may use, as JSON."""
        parts = [self.result.diagnoses, self.result.mistakes, self.scores]
        for cell in self.notebook.cells:
            view = cell.metadata.d2lmini
            parts += [view.get(key) for key in STUDENT_VISIBLE_KEYS]
            parts += cell.get("outputs", [])[: len(view.get("shown", []))]
        return json.dumps(parts)
