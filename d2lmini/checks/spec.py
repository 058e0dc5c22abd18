"""An exercise's check as students get it: inputs, expected outcomes, and known wrong ones.

`d2lmini release` computes these from the lesson's source, so no answer's code is in them.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from d2lmini.checks.comparison import Tolerance
from d2lmini.checks.session.release_directory import find_release_directory

PACKAGE_DIRECTORY = Path(__file__).parents[1]
CHECKS_DIRECTORY = "checks"  # beside the student notebooks
LESSON_COPIES_DIRECTORY = Path(".d2lmini", "lessons")  # in a student's workspace
# The checks of exercises that left the course. Notebooks of earlier editions still call them.
RETIRED_DIRECTORY = PACKAGE_DIRECTORY / "checks" / "retired"
VERDICT_CALL_PATTERN = re.compile(r"""checks\.verdict\(\s*["']([\w.]+)["'],\s*["'](\w+)["']\s*\)""")
VARIANT_SEPARATOR = "_v"  # in a number: "1.4_v3" is the third choice of exercise 1.4

# The result of one call: {"value": encoded}, {"refused": advice} or {"error": summary}.
type Outcome = dict[str, Any]
# "advice", "outcomes" on the visible cases, any "part" index, and any "signature": the index of a
# case, and the hash of the mistaken code's value on it. See `diagnosis.intermediates`.
type KnownMistake = dict[str, Any]

# The JSON key of each field of `Check`. Released files use these keys.
STORED_KEYS = {
    "number": "number", "name": "name", "arguments": "arguments", "cases": "cases",
    "expected": "expected", "steps": "steps", "probe": "probe", "judge": "judge",
    "modules": "modules", "options": "options", "mistakes": "mistakes", "rules": "rules",
    "provided_names": "given", "earlier_answers": "earlier_answers", "later_names": "later_names",
    "later_cells": "later_cells", "unused_arguments": "needless", "rtol": "rtol", "atol": "atol",
    "tries_edits": "tries_edits", "max_iterations": "max_iterations", "worked_answer": "worked",
    "extra_cases": "extra_cases", "digest": "digest", "parts": "parts", "labels": "labels",
    "is_exam": "exam", "intermediates": "intermediates",
}  # fmt: skip


@dataclass(frozen=True)
class Check:
    number: str  # "1.4"
    name: str  # of the function or class that answers it
    arguments: list[str]  # the names of a case's inputs
    cases: list[Any]  # the visible inputs, encoded; the first is the worked example
    expected: list[Outcome] = field(default_factory=list)
    steps: str = ""  # the first case, worked by hand
    probe: str = ""  # source of `probe(answer, *inputs)`, which runs beside the answer
    judge: str = ""  # source of `judge(result, *inputs)`, which runs none of the student's code
    modules: dict[str, str] = field(default_factory=dict)  # that those two use, by alias
    options: list[dict[str, str]] = field(default_factory=list)  # advice by choice letter
    mistakes: list[KnownMistake] = field(default_factory=list)
    extra_cases: list[Any] = field(default_factory=list)  # [case, outcome]; they only test edits
    rules: list[dict[str, Any]] = field(default_factory=list)  # needed, names, advice
    provided_names: list[str] = field(default_factory=list)  # names that the cells above define
    earlier_answers: list[str] = field(default_factory=list)
    later_names: list[str] = field(default_factory=list)  # bound only by provided cells below
    later_cells: list[str] = field(default_factory=list)  # the `hash_source` of each such cell
    unused_arguments: list[str] = field(default_factory=list)  # of the reference
    rtol: float = Tolerance.rtol
    atol: float = Tolerance.atol
    tries_edits: bool = True  # whether a diagnosis may search for a mutation that passes
    max_iterations: int = 100_000  # of one `while` loop in the answer
    worked_answer: str = ""  # empty unless the instructor hands it out
    digest: str = ""  # of the cells from which this check was computed
    parts: list[dict[str, Any]] = field(default_factory=list)  # name, weight, probe
    labels: str = Tolerance.labels
    is_exam: bool = False  # see `diagnosis.exam`
    intermediates: list[Any] = field(default_factory=list)  # the reference's hashes, by case

    @property
    def title(self) -> str:
        return format_title(self.number)

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(self.rtol, self.atol, self.labels)

    @property
    def filename(self) -> str:
        return get_check_filename(self.number, self.name)

    def split_parts(self) -> list["Check"]:
        """Return each part as a check of its own, or else only this check."""
        return [
            replace(
                self,
                parts=[],
                probe=part["probe"],
                expected=select_part_outcomes(self.expected, index),
                mistakes=[each for each in self.mistakes if each["part"] == index],
                extra_cases=self.extra_cases[index] if self.extra_cases else [],
                intermediates=self.intermediates[index] if self.intermediates else [],
            )
            for index, part in enumerate(self.parts)
        ] or [self]

    def join_outcomes(self, outcomes: list[list[Outcome]]) -> list[Outcome]:
        """Return one outcome for each case, given the expected `outcomes` of each part."""
        if not self.parts:
            return outcomes[0]
        values = zip(*([outcome["value"] for outcome in each] for each in outcomes), strict=True)
        return [{"value": {"tuple": list(each)}} for each in values]

    def to_json(self) -> str:
        lines = (
            f"{json.dumps(STORED_KEYS[name])}: {json.dumps(value, separators=(',', ':'))}"
            for name, value in vars(self).items()
            if value or name not in ("parts", "labels", "is_exam", "intermediates")
        )
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> "Check":
        """Parse `text`. Raises `ValueError` if it has a key that is not in `STORED_KEYS`."""
        stored = dict(json.loads(text))
        attributes = {key: name for name, key in STORED_KEYS.items()}
        if unknown_keys := stored.keys() - attributes.keys():
            raise ValueError(f"Unknown keys in a check: {', '.join(sorted(unknown_keys))}.")
        return cls(**{attributes[key]: value for key, value in stored.items()})


def select_part_outcomes(expected: Sequence[Outcome], index: int) -> list[Outcome]:
    """Return the outcomes of the part at `index`, from the result of `Check.join_outcomes`."""
    return [{"value": outcome["value"]["tuple"][index]} for outcome in expected]


def format_title(number: str) -> str:
    return "Exercise " + re.sub(rf"{VARIANT_SEPARATOR}\d+$", "", number)


def get_check_filename(number: str, name: str) -> str:
    return f"{CHECKS_DIRECTORY}/{number}-{name}.json"


def load_check(number: str, name: str) -> Check | None:
    """Return the check from beside the notebook, the course or an earlier edition, or None."""
    cwd, filename = Path.cwd(), get_check_filename(number, name)
    directories = [cwd, find_release_directory(cwd)]
    # The notebook may have been moved into a subdirectory of the workspace.
    directories += [parent / LESSON_COPIES_DIRECTORY for parent in [cwd, *cwd.parents]]
    paths = [directory / filename for directory in directories]
    for path in [*paths, RETIRED_DIRECTORY / paths[0].name]:
        with suppress(OSError, ValueError, TypeError):  # missing, or damaged
            return Check.from_json(path.read_bytes())
    return None


def parse_verdict_call(source: str) -> tuple[str, str] | None:
    """Return the exercise's number and name if `source` calls `checks.verdict`, or else None."""
    match = VERDICT_CALL_PATTERN.search(source)
    return (match[1], match[2]) if match else None
