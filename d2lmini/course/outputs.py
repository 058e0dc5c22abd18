"""Sanitize a cell's outputs to plain text and images, which are safe on a page."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from d2lmini.common.displays import (
    IMAGE_MIME_TYPES,
    IMAGE_URI,
    MAX_CELL_TEXT_LENGTH,
    SVG,
    reduce_bundle,
)

MAX_OUTPUTS = 1000  # of one cell
NON_BASE64_BYTES = re.sub(rb"[A-Za-z0-9+/=]", b"", bytes(range(256)))


@dataclass(frozen=True)
class CellOutput:
    kind: str  # a stream's name, or an image's MIME type
    data: str

    def to_nbformat(self) -> dict[str, Any]:
        """Return this output as an nbformat output."""
        if self.kind in IMAGE_MIME_TYPES:
            bundle = {self.kind: self.data}
            if self.kind == SVG:  # the formgrader would inline it, scripts included
                bundle = {"text/html": f'<img src="data:{SVG};base64,{self.data}">'}
            return {"output_type": "display_data", "data": bundle, "metadata": {}}
        return {"output_type": "stream", "name": self.kind, "text": self.data}


def parse_kernel_outputs(items: Iterable[object]) -> list[CellOutput]:
    """Return the valid outputs in `items`, which student code may have forged."""
    outputs, remaining_length = [], 2 * MAX_CELL_TEXT_LENGTH + 100  # for streams and for displays
    for item in islice(items, MAX_OUTPUTS):
        match item:
            case {"kind": "stdout" | "stderr" as kind, "data": str(text)} if remaining_length > 0:
                outputs.append(CellOutput(kind, sanitize_text(text[:remaining_length])))
                remaining_length -= len(text)
            case {"kind": str(kind), "data": str(data)} if kind in IMAGE_MIME_TYPES:
                with suppress(ValueError):
                    outputs.append(CellOutput(kind, normalize_base64(data)))
    return outputs


def parse_saved_outputs(saved: object) -> list[CellOutput]:
    """Return the valid outputs in `saved`, a cell's untrusted `outputs` value."""
    items = _convert_saved_outputs(saved) if isinstance(saved, list | tuple) else ()
    return parse_kernel_outputs(items)


def _convert_saved_outputs(saved: Iterable[object]) -> Iterator[dict[str, str]]:
    for output in saved:
        match output:
            case {"data": dict(bundle)}:
                kind, data = reduce_bundle(bundle)
                yield {"kind": kind, "data": data}
            case {"text": text}:
                yield {"kind": "stdout", "data": _truncate_text(text)}


def _truncate_text(text: object) -> str:
    return join_text(text[:MAX_CELL_TEXT_LENGTH] if isinstance(text, list | str) else text)


def join_text(value: object) -> str:
    """Return `value`, a string or a list of lines, as one string without lone surrogates."""
    lines = value if isinstance(value, list) else [value]
    text = "".join(str(line) for line in lines if isinstance(line, str | int | float))
    return text.encode(errors="replace").decode().replace("\r\n", "\n")


def normalize_base64(data: object) -> str:
    """Return `data` with only base64's characters, which are safe in HTML, or raise ValueError."""
    text = data if isinstance(data, str) else join_text(data)
    encoded = text.encode("ascii").translate(None, NON_BASE64_BYTES)
    if len(encoded) % 4 or b"=" in encoded.removesuffix(b"=").removesuffix(b"="):
        raise ValueError("incorrect base64 padding")
    return encoded.decode()


def extract_images(markdown: str) -> tuple[str, tuple[dict[str, str], ...]]:
    """Return `markdown` without its data URIs, in which Colab saves images, and their bundles."""
    bundles = []
    for mime_type, data in IMAGE_URI.findall(markdown):
        mime_type = mime_type.replace("/jpg", "/jpeg")
        if mime_type in IMAGE_MIME_TYPES:
            with suppress(ValueError):
                bundles.append({mime_type: normalize_base64(data)})
    return IMAGE_URI.sub(r"\1", markdown), tuple(bundles)


def sanitize_text(text: str) -> str:
    """Return `text` without ANSI colour codes and lone surrogates."""
    return re.sub(r"\x1b\[[\d;]*m", "", text).encode(errors="replace").decode()
