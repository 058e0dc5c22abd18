"""Collect a cell's printed and displayed output, up to a size limit."""

import io
from collections import Counter
from collections.abc import Callable
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher

from d2lmini.common.displays import IMAGE_MIME_TYPES, MAX_CELL_TEXT_LENGTH, reduce_bundle
from d2lmini.grading.sandbox.protocol import MAX_IMAGE_BYTES


class OutputCollector:
    """The running cell's outputs."""

    def __init__(self) -> None:
        self.image_bytes = 0
        self.items: list[dict[str, Any]] = []
        self.character_counts: Counter[bool] = Counter()  # by `is_display`
        self.on_stderr: Callable[[str], None] | None = None

    def pop_outputs(self) -> list[dict[str, Any]]:
        items, self.items, self.character_counts = self.items, [], Counter()
        return items

    def add_text(self, text: str, stream: str = "stdout", is_display: bool = False) -> None:
        """Append `text`. Displays have a separate limit, so a long log cannot displace a result."""
        remaining = MAX_CELL_TEXT_LENGTH - self.character_counts[is_display]
        if remaining <= 0 or not text:
            return
        if not self.items or self.items[-1]["kind"] != stream:
            self.items.append({"kind": stream, "data": ""})
        self.items[-1]["data"] += text[:remaining]
        self.character_counts[is_display] += len(text)
        if len(text) >= remaining:
            self.items.append({"kind": "stderr", "data": "[further output cut]\n"})

    def add_display(self, bundle: dict[str, Any]) -> None:
        """Append the image in `bundle`, or else its text. HTML and scripts are dropped."""
        kind, data = reduce_bundle(bundle)
        if kind not in IMAGE_MIME_TYPES:
            self.add_text(data, is_display=True)
        elif self.image_bytes + len(data) <= MAX_IMAGE_BYTES:
            self.image_bytes += len(data)
            self.items.append({"kind": kind, "data": data})
        else:
            self.add_text(
                "[a picture past the notebook's limit was cut]\n", "stderr", is_display=True
            )


class CapturingStream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, outputs: OutputCollector, name: str) -> None:
        self.outputs, self.name = outputs, name

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if self.name == "stderr" and self.outputs.on_stderr:
            self.outputs.on_stderr(text)
        self.outputs.add_text(text, self.name)
        return len(text)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1 if self.name == "stdout" else 2

    def close(self) -> None:
        """Do nothing, because later cells use this stream."""


class CapturingDisplayPublisher(DisplayPublisher):
    def publish(self, data: dict[str, Any], *args: Any, **options: Any) -> None:
        outputs: OutputCollector = self.shell.outputs
        follows_image = outputs.items and outputs.items[-1]["kind"] in IMAGE_MIME_TYPES
        if options.get("update") and follows_image:
            outputs.image_bytes -= len(outputs.items.pop()["data"])
        outputs.add_display(data)

    def clear_output(self, wait: bool = False) -> None:
        outputs: OutputCollector = self.shell.outputs
        images = [item for item in outputs.pop_outputs() if item["kind"] in IMAGE_MIME_TYPES]
        outputs.image_bytes -= sum(len(image["data"]) for image in images)


class CapturingDisplayHook(DisplayHook):
    """Captures a cell's last value, without the `Out[n]` prompt."""

    shell: Any

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: dict[str, Any], md_dict: object = None) -> None:
        self.shell.last_repr = format_dict.get("text/plain", "")
        self.shell.outputs.add_display(format_dict)

    def fill_exec_result(self, result: object) -> None:
        super().fill_exec_result(result)
        self.shell.last_value = result  # a magic that runs a nested cell discards IPython's copy

    def finish_displayhook(self) -> None:
        self._is_active = False
