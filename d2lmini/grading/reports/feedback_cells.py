"""Convert a graded notebook's cell into the values that the templates display."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from d2lmini.common.displays import IMAGE_MIME_TYPES, encode_image, reduce_bundle
from d2lmini.grading.models.grades import SubmissionGrade


@dataclass(slots=True)
class CellView:
    role: str
    source: str
    is_code: bool
    outputs: list[tuple[str, str]]  # "text", "withheld" or a MIME type, and the data
    has_submitted_outputs: bool  # and not those of the grading run
    error: str
    name: str | None  # the grade id
    title: str  # empty unless the cell has points
    diagnosis: str
    maximum: float | None
    points: float | None = None
    auto_score: float | None = None  # if a marker has changed it
    rubric: Sequence[str] = ()
    comment: str = ""


def build_student_view(cell: Mapping[str, Any], grade: SubmissionGrade) -> CellView:
    """Return the view of `cell` with only the outputs that reveal no hidden test."""
    metadata = cell["metadata"]["d2lmini"]
    if "outputs" in metadata:
        return _build_view(cell, _convert_outputs(metadata["outputs"]), grade)
    allowed = metadata.get("shown", [])
    visible = (
        output
        for output, is_allowed in zip(cell.get("outputs", []), allowed, strict=False)
        if is_allowed
    )
    withheld = [] if all(allowed) else [("withheld", "")]
    return _build_view(cell, [*_convert_outputs(visible), *withheld], grade)


def build_marker_view(cell: Mapping[str, Any], grade: SubmissionGrade | None = None) -> CellView:
    """Return the view of `cell` with all its outputs, and with its points if `grade` is given."""
    outputs = cell.get("outputs") or cell["metadata"]["d2lmini"].get("outputs", [])
    return _build_view(cell, _convert_outputs(outputs), grade)


def _build_view(
    cell: Mapping[str, Any], outputs: Iterable[tuple[str, str]], grade: SubmissionGrade | None
) -> CellView:
    metadata, nbgrader_metadata = cell["metadata"]["d2lmini"], cell["metadata"].get("nbgrader", {})
    source, images = metadata["source"], []
    for filename, bundle in cell.get("attachments", {}).items():
        for mime_type, data in bundle.items():
            if metadata["role"] == "given":
                data_url = f"data:{mime_type};base64,{encode_image(mime_type, data)}"
                source = source.replace(f"attachment:{filename}", data_url)
            else:
                images.append((mime_type, _join_lines(data)))
    view = CellView(
        role=metadata["role"],
        source=source,
        is_code=cell["cell_type"] == "code",
        outputs=[*images, *outputs],
        has_submitted_outputs=metadata.get("outputs_from") == "handed in",
        error=metadata.get("error", ""),
        name=nbgrader_metadata.get("grade_id"),
        title=metadata.get("title", ""),
        diagnosis=metadata.get("diagnosis", ""),
        maximum=nbgrader_metadata.get("points"),
    )
    if grade and view.name:
        view.maximum = grade.max_points.get(view.name, view.maximum)
        view.points = grade.points.get(view.name)
        view.auto_score = grade.overridden_points.get(view.name)
        view.rubric = grade.rubric_lines.get(view.name, [])
        view.comment = grade.comments.get(view.name, "")
    return view


def _convert_outputs(outputs: Iterable[Mapping[str, Any]]) -> Iterator[tuple[str, str]]:
    """Yield ("text", text) or (MIME type, image data) for each of `outputs`."""
    for output in outputs:
        if "text" in output:
            yield "text", _join_lines(output["text"])
        elif "traceback" in output:
            yield "text", "\n".join(output["traceback"])
        elif "data" in output:
            mime_type, data = reduce_bundle(output["data"])
            yield mime_type if mime_type in IMAGE_MIME_TYPES else "text", data


def _join_lines(text: str | list[str]) -> str:
    """Return `text` as one string. A notebook may store it as a list of lines."""
    return text if isinstance(text, str) else "".join(text)
