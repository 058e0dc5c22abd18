"""Reduce a display's MIME bundle to one image or one text, neither of which can run a script."""

import base64
import re
from collections.abc import Mapping
from html.parser import HTMLParser
from typing import Any

MAX_CELL_TEXT_LENGTH = 20_000  # characters
SVG = "image/svg+xml"  # may hold a script, so it is only ever the source of an <img>
IMAGE_MIME_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", SVG)
IMAGE_URI = re.compile(r"data:(image/[\w+]+);base64,\s*([A-Za-z0-9+/]+=*)")
# The text/plain of an object that has only a rich representation.
PLACEHOLDER = re.compile(r"\s*(<[\w.<>]+ (object|(object )?at 0x\w+)>)?\s*")


def reduce_bundle(bundle: Mapping[str, Any]) -> tuple[str, str]:
    """Return an image's MIME type and base64 data, or else "stdout" and a text."""
    for mime_type in IMAGE_MIME_TYPES:
        if mime_type in bundle:
            return mime_type, encode_image(mime_type, bundle[mime_type])
    text = _join_lines(bundle.get("text/plain"))
    if PLACEHOLDER.fullmatch(text[:MAX_CELL_TEXT_LENGTH]):
        html = _join_lines(bundle.get("text/html"))
        if (image := IMAGE_URI.search(html)) and image[1] in IMAGE_MIME_TYPES:
            return image[1], image[2]
        markup = _join_lines(bundle.get("text/markdown") or bundle.get("text/latex"))
        text = markup or _extract_text(html) or text or "[an interactive output is not shown]"
    return "stdout", f"{text[:MAX_CELL_TEXT_LENGTH]}\n"


def encode_image(mime_type: str, data: object) -> str:
    """Return base64. IPython passes bytes or base64, and nbformat stores SVG as XML."""
    if not isinstance(data, bytes):
        text = _join_lines(data)
        if mime_type != SVG or "<" not in text:
            return text
        data = text.encode(errors="replace")
    return base64.b64encode(data).decode()


def _join_lines(value: object) -> str:
    lines = value if isinstance(value, list) else [value]
    return "".join(line for line in lines if isinstance(line, str))


class _TextExtractor(HTMLParser):
    """Keeps the text of an HTML fragment, with a line per block and a tab per table cell."""

    text = ""

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("td", "th"):
            self.text += "\t"
        elif re.fullmatch(r"tr|p|div|br|li|h\d", tag):
            self.text += "\n"

    def handle_data(self, data: str) -> None:
        if self.cdata_elem is None and data.strip():  # not inside <script> or <style>
            self.text += data


def _extract_text(html: str) -> str:
    extractor = _TextExtractor()
    extractor.feed(html[: 10 * MAX_CELL_TEXT_LENGTH])
    extractor.close()
    return extractor.text.strip("\n")
