"""A verdict, rendered as a coloured box in a notebook and as plain text anywhere else."""

import html
import re
import textwrap
from dataclasses import dataclass, field
from enum import StrEnum

from d2lmini.checks.solutions import CODE_SEPARATOR

type Facts = list[tuple[str, str]]  # labels and texts, such as ("Expected", "7")


class VerdictState(StrEnum):
    """Each value is the label that the student reads."""

    PASSED = "passed"
    RUNS = "it runs"  # the best state in an exam
    FAILED = "not yet"
    NOT_ATTEMPTED = "not attempted yet"
    NOT_CHECKED = "not checked"


# Symbol and RGB colour. Backgrounds are translucent and the text inherits, which suits any theme.
STATE_STYLES = {
    VerdictState.PASSED: ("✓", "0, 158, 115"),
    VerdictState.RUNS: ("•", "0, 114, 178"),
    VerdictState.FAILED: ("✗", "213, 94, 0"),
    VerdictState.NOT_ATTEMPTED: ("○", "128, 128, 128"),
    VerdictState.NOT_CHECKED: ("○", "0, 114, 178"),
}
CODE_STYLE = "font-family: var(--jp-code-font-family, monospace); white-space: pre-wrap"
INSET_STYLE = "padding: 0.4em 0.7em; background-color: rgba(128, 128, 128, 0.12)"
MAX_RESULT_LENGTH = 160  # characters: a longer result would hide the advice


@dataclass(frozen=True)
class Verdict:
    title: str
    state: VerdictState
    causes: list[str] = field(default_factory=list)  # sentences; `this` is code
    facts: Facts = field(default_factory=list)
    worked_answer: str = ""
    known_advice: str = ""  # that of the check for this mistake, whichever causes are shown

    @property
    def mistake(self) -> str:
        """The text by which a class report counts this mistake. It has no line numbers."""
        first = self.causes[0] if self.causes else ""
        return self.known_advice or re.sub(r"Line \d+(, `[^`]*`| of the cell[^:]*)?: ", "", first)

    @property
    def _truncated_facts(self) -> Facts:
        return [(key, _truncate_text(text) if key == "Yours" else text) for key, text in self.facts]

    @property
    def details(self) -> str:
        """The causes and the facts, as unwrapped text."""
        facts = (f"{label}: {text}" for label, text in self._truncated_facts)
        return "\n".join([*self.causes, *facts])

    def to_text(self) -> str:
        lines = [f"{STATE_STYLES[self.state][0]} {self.title}: {self.state}."]
        lines += [_wrap_text(cause, "  ", "  ") for cause in self.causes]
        width = max((len(label) for label, _ in self.facts), default=0) + 4
        for label, text in self._truncated_facts:
            for index, line in enumerate(text.splitlines()):
                prefix = "" if index else f"  {label}:"
                lines.append(_wrap_text(line, prefix.ljust(width), " " * width))
        return "\n".join(lines)

    def to_html(self) -> str:
        symbol, colour = STATE_STYLES[self.state]
        icon = f'<span style="color: rgb({colour}); font-size: 1.2em">{symbol}</span>'
        parts = [f"<div><b>{icon} {html.escape(self.title)}: {self.state}.</b></div>"]
        for cause in self.causes:
            parts.append(f'<div style="margin-top: 0.4em">{_format_html(cause)}</div>')
        for index, (label, text) in enumerate(self._truncated_facts):
            parts.append(
                f'<div style="display: flex; margin-top: {0.15 if index else 0.6}em">'
                f'<div style="min-width: 7em; opacity: 0.75">{html.escape(label)}</div>'
                f'<div style="{CODE_STYLE}">{_format_html(text)}</div></div>'
            )
        if self.worked_answer:
            explanation, _, answer = self.worked_answer.partition(CODE_SEPARATOR)
            parts.append(
                '<details style="margin-top: 0.6em">'
                '<summary style="cursor: pointer">Worked answer</summary>'
                f'<div style="margin: 0.4em 0">{_format_html(explanation)}</div>'
                f'<div style="{CODE_STYLE}; {INSET_STYLE}">{html.escape(answer)}</div></details>'
            )
        box_style = f"border-left: 4px solid rgb({colour}); background-color: rgba({colour}, 0.1)"
        # The classes keep MathJax from reading a pair of dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="{box_style}; padding: 0.5em 0.9em">'
            f"{''.join(parts)}</div>"
        )


def _truncate_text(text: str) -> str:
    if len(text) <= MAX_RESULT_LENGTH:
        return text
    return text[:MAX_RESULT_LENGTH].rsplit(" ", 1)[0] + " ..."


def _wrap_text(text: str, first_indent: str, indent: str) -> str:
    return textwrap.fill(text, 92, initial_indent=first_indent, subsequent_indent=indent)


def _format_html(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text))
