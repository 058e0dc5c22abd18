"""A small course with variants: a problem set, and the same exercises as an exam."""

import nbformat
from nbformat import v4

ANSWER = {"solution": True, "grade": False, "locked": False}
TEST = {"solution": False, "grade": True, "locked": True, "points": 2}
DECLARATIONS = r"""### BEGIN HIDDEN TESTS
penalty = checks.define_variants(
    {"name": "ridge", "formula": r"\sum_j w_j^2"},
    {"name": "lasso", "formula": r"\sum_j |w_j|"},
    strength=[0.5, 2.5],
)
offset = checks.define_variants(value=[3, -7, 11])
### END HIDDEN TESTS"""
PENALTY_TASK = """### Exercise N.1: a penalty (2 points)

Return ${{penalty.strength}} {{penalty.formula}}$, the {{penalty.name}} penalty.

<details><summary>Hint</summary>No loop is needed.</details>"""
PENALTY_ANSWER = '''def compute_penalty(w):
    """The {{penalty.name}} penalty of the weights w."""
    ### BEGIN SOLUTION
    if penalty.name == "ridge":
        return penalty.strength * (w**2).sum()
    else:
        return penalty.strength * np.abs(w).sum()
    ### END SOLUTION'''
PENALTY_TEST = """### BEGIN HIDDEN TESTS
with checks.define() as check:
    check.cases(np.array([1.0, -2.0]), np.array([0.7, -4.1, 2.9]), np.array([5.3, 1.9]))
    check.hidden(np.array([0.3, -8.1, 2.2, 4.0]))
    check.wrong("The strength is missing.", {"{{penalty.strength}} * ": ""})
### END HIDDEN TESTS
checks.verdict("N.1", "compute_penalty")"""
SHIFT_ANSWER = """def shift(x):
    ### BEGIN SOLUTION
    return x + OFFSET
    ### END SOLUTION"""
SHIFT_TEST = """### BEGIN HIDDEN TESTS
with checks.define() as check:
    check.cases(np.array([1.0, -2.0]), np.array([0.7, -4.1, 2.9]))
### END HIDDEN TESTS
checks.verdict("N.2", "shift")"""
ESSAY = """### BEGIN SOLUTION
The {{penalty.name}} penalty shrinks them.
### END SOLUTION"""


def create_cell(source, grade_id, metadata, new_cell=v4.new_code_cell):
    nbgrader = {"schema_version": 3, "grade_id": grade_id, **metadata}
    return new_cell(source, id=grade_id, metadata={"nbgrader": nbgrader})


def create_source(number=1, title="Problem set"):
    cells = [
        v4.new_markdown_cell(f"# {title}", id="title"),
        v4.new_code_cell("import numpy as np\n\nfrom d2lmini import checks", id="imports"),
        v4.new_code_cell(DECLARATIONS, id="declarations"),
        v4.new_markdown_cell(PENALTY_TASK, id="penalty-task"),
        create_cell(PENALTY_ANSWER, "compute_penalty", ANSWER),
        create_cell(PENALTY_TEST, "compute_penalty-test", TEST),
        v4.new_markdown_cell("### Exercise N.2: add `OFFSET` (2 points)", id="shift-task"),
        v4.new_code_cell("OFFSET = offset.value", id="offset"),
        create_cell(SHIFT_ANSWER, "shift", ANSWER),
        create_cell(SHIFT_TEST, "shift-test", TEST),
        v4.new_markdown_cell("### Exercise N.3: why\n\nWhy use {{penalty.name}}?", id="why-task"),
        create_cell(ESSAY, "why", ANSWER | {"grade": True, "points": 1}, v4.new_markdown_cell),
    ]
    for cell in cells:
        cell.source = cell.source.replace("N.", f"{number}.")
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec})


def write_course(directory):
    (directory / "solutions").mkdir(parents=True)
    (directory / "course.toml").write_text('seed = "spring"\n[lessons.exam]\nexam = true\n')
    nbformat.write(create_source(), directory / "solutions/problem_set.ipynb")
    nbformat.write(create_source(2, "Exam"), directory / "solutions/exam.ipynb")
    return directory
