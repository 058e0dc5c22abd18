"""Parse a marking scheme (a table, a list, or lines that name points) into rubric items."""

import re

from d2lmini.common.text import parse_decimal
from d2lmini.course.cells import extract_mark_scheme
from d2lmini.grading.models.rubrics import RubricItem

# Chinese and Japanese have no spaces, so there each character counts as a word.
WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
HEADING = re.compile(r"^[#*_ ]*(mark(ing)? scheme|rubric)\b", re.MULTILINE | re.IGNORECASE)
BULLET = re.compile(r"\s*([-*+]|\d+[.)])\s+")
NUMBER = r"[-+−]?(?:\d*[.,])?\d+"
POINTS = re.compile(
    rf"[(\[]?(?<![\w.,])({NUMBER}) *(?:points?|pts?|marks?)\b[)\]]?"
    rf"|[(\[]({NUMBER})[)\]]\W*$|^[(\[]({NUMBER})[)\]]|^(?=[-+−])({NUMBER})\b",
    re.IGNORECASE,
)
DEDUCTION = re.compile(r"^(deduct|subtract|minus|lose|take off)\b", re.IGNORECASE)


def parse_scheme_items(source: str, is_code: bool, maximum: float, task: str) -> list[RubricItem]:
    """Return the items of the marking scheme in `source`.

    If the scheme names no points, the items divide `maximum` equally. A scheme is secret, so an
    item is shown to students only if all its words are in `task`.
    """
    scheme = extract_mark_scheme(source)
    if not scheme and not is_code and (heading := HEADING.search(source)):
        scheme = source[heading.start() :]
    lines = [line.lstrip("# ") if is_code else line for line in scheme.splitlines()]
    criteria = _parse_table(lines) or _parse_list(lines)
    if any(points is not None for _, _, points in criteria):
        criteria = [criterion for criterion in criteria if criterion[2] is not None]
    task_words = set(WORD.findall(task.casefold()))
    return [
        RubricItem(
            id=f"scheme{index}",
            text=text,
            points=maximum / len(criteria) if points is None else points,
            guide=guide,
            is_shown=set(WORD.findall(text.casefold())) <= task_words,
        )
        for index, (text, guide, points) in enumerate(criteria)
    ]


def _parse_table(lines: list[str]) -> list[tuple[str, str, float | None]]:
    rows = [re.split(r"(?<!\\)\|", line.strip().strip("|")) for line in lines if "|" in line]
    if len(rows) < 3 or not re.fullmatch(r"[-: ]+", "".join(rows[1])):
        return []
    criteria = []
    for row in rows[2:]:
        cells = [(title.strip(), cell.strip()) for title, cell in zip(rows[0], row, strict=False)]
        cells = [(title, cell) for title, cell in cells if cell and title not in ("#", "No.")]
        point_cells = [c for c in cells if re.fullmatch(NUMBER, c[1]) or POINTS.fullmatch(c[1])]
        text_cells = [cell for cell in cells if cell not in point_cells]
        if text_cells and text_cells[0][1].strip("*").casefold() != "total":
            text, points = _split_points(text_cells[0][1])
            if point_cells:
                points = parse_decimal(re.findall(NUMBER, point_cells[-1][1])[0])
            guide = "\n".join(f"*{title.capitalize()}:* {cell}" for title, cell in text_cells[1:])
            criteria.append((text, guide, points))
    return criteria


def _parse_list(lines: list[str]) -> list[tuple[str, str, float | None]]:
    bullets = [line[match.end() :] for line in lines if (match := BULLET.match(line))]
    entries = [_split_points(line) for line in bullets or lines if not HEADING.match(line)]
    return [
        (text, "", points)
        for text, points in entries
        if text and not text.casefold().startswith("total") and (bullets or points is not None)
    ]


def _split_points(line: str) -> tuple[str, float | None]:
    """Return the text of `line` without its points, and those points if it names any."""
    line = line.replace("**", "").strip()
    if not (match := POINTS.search(line)):
        return line, None
    points = parse_decimal(next(filter(None, match.groups())))
    text = f"{line[: match.start()].strip()} {line[match.end() :].strip()}"
    if DEDUCTION.match(text):
        text, points = DEDUCTION.sub("", text), -abs(points)
    return re.sub(r"^[\s:,–—-]*(for\s)?|[\s:,.–—-]*$", "", text), points
