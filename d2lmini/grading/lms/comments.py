"""Replace the exported lines of a comment in an LMS, and preserve all other text in it."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# The first line of every exported comment.
SCORE_LINE = re.compile(r"Score(?: so far)?: [\d.,]+ of [\d.,]+ points\.")
# What Moodle deletes from a worksheet's cells, after it has decoded the character references.
TAG = re.compile(r"</?[A-Za-z][^>\r\n]*>")
MARKUP = re.compile(r"</[A-Za-z]+>|<(?:br|img|hr)\b[^<>]*>")
TAG_OR_REFERENCE = re.compile(r"(<[^<>]*>)|&#?\w+;")
WORD_GAP = r"(?:\s|</?(?:p|br) ?/?>)*"
EMPTY_PARAGRAPH = re.compile(r"<p(?: [^<>]*)?>(?:\s|<br ?/?>)*</p>\s*")


@dataclass(frozen=True)
class MergedComment:
    html: str
    has_other_text: bool  # besides the exported lines
    is_modified: bool  # the text differs from the existing comment's


def merge_comment(
    existing: str, lines: Sequence[str], previous_lines: Iterable[str], separator: str
) -> MergedComment:
    """Return `existing` with `lines` in place of any of `lines` and `previous_lines`.

    `existing` is HTML, or the plain text that an LMS made of it. `separator` follows each tag that
    ends a line, and so keeps lines apart when the LMS deletes the tags.
    """
    existing_html = _convert_to_html(existing, separator)
    before, *rest = SCORE_LINE.split(existing_html, maxsplit=1)
    after = "".join(rest)
    known_lines = {*lines, *previous_lines} if after else set()
    # The longest first, since a line without its tags may be the start of another line.
    variants = {*known_lines, *map(_strip_tags, known_lines)}
    for variant in sorted(variants, key=lambda line: (-len(line), line)):
        words = html.escape(variant, quote=False).split()
        after = re.sub(WORD_GAP.join(map(re.escape, words)), "", after)
    if before.rfind("<p") > before.rfind("</p>"):  # the score line was inside a paragraph
        before, after = f"{before}</p>", f"<p>{after}"
    before, after = (EMPTY_PARAGRAPH.sub("", part).strip() for part in (before, after))

    exported = separator.join(_format_paragraph(line, separator) for line in lines)
    merged = separator.join(filter(None, [before, exported, after]))
    is_modified = _extract_text(merged) != _extract_text(existing_html)
    # PHP's CSV parser takes a backslash as an escape. References survive any encoding.
    encoded = merged.replace("\\", "&#92;").encode("ascii", "xmlcharrefreplace").decode()
    return MergedComment(encoded, bool(before or after), is_modified)


def _convert_to_html(cell: str, separator: str) -> str:
    """Return HTML in whose text only `&`, `<` and `>` are character references."""
    if MARKUP.search(cell):
        return TAG_OR_REFERENCE.sub(
            lambda match: match[1] or html.escape(html.unescape(match[0]), quote=False), cell
        )
    # Moodle leaves apostrophes encoded, and prefixes one to text that resembles a formula.
    text = re.sub(r"^'(?=\s*[=+@-])", "", re.sub(r"&#(?:0*39|x27);", "'", cell))
    return separator.join(_format_paragraph(line, "") for line in text.splitlines() if line.strip())


def _format_paragraph(text: str, separator: str) -> str:
    lines = html.escape(text, quote=False).splitlines()
    return "<p>" + f"<br>{separator}".join(lines) + "</p>"


def _strip_tags(text: str) -> str:
    """Return `text` as Moodle's worksheet shows it: `a<b` loses all up to the line's end tag."""
    return "\n".join(TAG.sub("", f"{line}<br>") for line in text.splitlines())


def _extract_text(markup: str) -> str:
    return "".join(TAG.sub("", html.unescape(markup)).split())
