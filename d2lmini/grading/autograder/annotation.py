"""Build the graded notebook, which has all outputs and is for markers only.

Each cell's `d2lmini` metadata holds what the student may see. Feedback pages use nothing else.
"""

import re
from typing import Any

from nbformat import NotebookNode

from d2lmini.course.cells import get_grade_id
from d2lmini.course.notebook_parser import create_notebook
from d2lmini.course.notebook_spec import NotebookSpec, has_points
from d2lmini.course.outputs import parse_saved_outputs
from d2lmini.grading.autograder.cell_alignment import AlignedCell
from d2lmini.grading.autograder.kernel_runner import CellOutcome
from d2lmini.grading.autograder.scoring import NotebookResult
from d2lmini.grading.models.mistakes import MistakeCode


def annotate_notebook(
    spec: NotebookSpec,
    cells: list[AlignedCell],
    outcomes: dict[int, CellOutcome],
    result: NotebookResult,
) -> NotebookNode:
    """Return `cells` as a notebook, with their `outcomes` and the diagnoses of `result`."""
    nodes = []
    for index, cell in enumerate(cells):
        view: dict[str, Any] = {"role": cell.role, "source": cell.source}
        node: dict[str, Any] = {"id": f"cell-{index}", "cell_type": cell.cell_type}
        node |= {"source": cell.source, "metadata": {"d2lmini": view}}
        if cell.source_index is not None:
            released = spec.student_cells[cell.source_index]
            if "nbgrader" in released.metadata:
                node["metadata"]["nbgrader"] = released.metadata.nbgrader
            if cell.role != "answer":
                view["source"] = released.source
                if "attachments" in released:
                    node["attachments"] = released.attachments
            if has_points(released):
                grade_id = get_grade_id(released)
                view["title"] = spec.titles[grade_id]
                view["diagnosis"] = result.diagnoses.get(grade_id, "")
        if cell.cell_type == "markdown" and cell.role in ("answer", "own"):
            node["attachments"] = {f"picture{i}": image for i, image in enumerate(cell.images)}
            links = [f"![](attachment:{name})" for name in node["attachments"]]
            node["source"] = "\n\n".join([_neutralize_markdown(cell.source), *links])
        if outcome := outcomes.get(index):
            outputs = [output.to_nbformat() for output in outcome.outputs]
            node |= {"execution_count": None, "outputs": outputs}
            if cell.role != "test":  # for a test, the diagnosis replaces the output
                view |= _select_visible_outputs(cell, outcome)
            if failure := outcome.failure:
                error = {"ename": failure.name, "evalue": "", "traceback": [failure.detail]}
                outputs.append({"output_type": "error", **error})
                if cell.role != "test" and failure.mistake != MistakeCode.NOT_ATTEMPTED:
                    view["error"] = failure.diagnosis
        nodes.append(node)
    return create_notebook(nodes)


def _select_visible_outputs(cell: AlignedCell, outcome: CellOutcome) -> dict[str, Any]:
    """Return the metadata that shows `outcome`'s outputs, or else the submitted ones."""
    if not (outcome.is_private or cell.is_skipped):
        return {"shown": [True] * len(outcome.outputs)}
    saved = [output.to_nbformat() for output in parse_saved_outputs(cell.saved_outputs)]
    return {"outputs": saved, "outputs_from": "handed in"}


def _neutralize_markdown(markdown: str) -> str:
    """Disable tags, links and images, because the formgrader renders Markdown unsanitized."""
    return re.sub(r"<(?=[A-Za-z/!?])", "< ", markdown).replace("](", "] (").replace("]:", "] :")
