"""Convert the sentences that class formats 1 and 2 stored into issue codes.

`format_2_sentences.json` has the wording of those formats, by code. It must not follow `MESSAGES`.
"""

import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from d2lmini.common.serialization import encode
from d2lmini.grading.models.grades import format_points
from d2lmini.grading.models.issues import Issue, IssueCode, ScoreChangeCause, wrap_messages
from d2lmini.grading.models.mistakes import MistakeCode

CAUSES = {
    "the work changed": ScoreChangeCause.SUBMISSION_CHANGED,
    "the lesson changed": ScoreChangeCause.TESTS_CHANGED,
    "it was run again with the same tests": ScoreChangeCause.RERUN,
    "d2lmini graded it afresh": ScoreChangeCause.FIRST_RUN,
}
POINT_PARAMETERS = ("old_points", "old_maximum", "new_points", "new_maximum")
# Any other parameter matches any text.
PARAMETER_PATTERNS = {
    **dict.fromkeys(POINT_PARAMETERS, r"-?\d[\d.e+-]*"),
    "cause": "|".join(CAUSES),
    "error": r".+\.",
    "exception": r"\w+",
}
# Two sentences about a student's identity were stored as one string.
SENTENCE_BOUNDARY = re.compile(
    r"(?<=its grading worksheet as --roster\.) |(?<=the student's other lessons\.) "
)
JSON_COLUMNS = (
    "notes", "doubts", "flagged_for", "candidates", "chosen", "placed", "results", "moved"
)  # fmt: skip
TEXT_COLUMNS = ("identity_note", "identity_doubt", "late_note", "late_doubt")


def convert_submission(row: dict[str, Any]) -> dict[str, str]:
    """Return the new JSON text of each column of `row`, a raw row of `d2lmini_submission`.

    A row that is already converted keeps its values.
    """
    columns = {name: json.loads(row[name]) for name in JSON_COLUMNS}
    for name in TEXT_COLUMNS:
        columns[name] = [row[name]] if row[name] else []
        with suppress(ValueError):
            columns[name] = json.loads(row[name])
    results = [each["result"] for each in columns["results"].values()]
    attempts = [*columns["candidates"], *columns["chosen"].values(), *columns["placed"].values()]
    for record in [columns, *results, *attempts]:
        for key in record.keys() & {"notes", "doubts", "flagged_for", *TEXT_COLUMNS}:
            if all(isinstance(each, str) for each in record[key]):
                record[key] = encode(parse_sentences(record[key], columns["results"].keys()))
    for mistakes in (result.get("mistakes", {}) for result in results):
        unattempted = [name for name, text in mistakes.items() if text == "Not attempted."]
        mistakes.update(dict.fromkeys(unattempted, MistakeCode.NOT_ATTEMPTED))
    if score_change := columns["moved"]:
        score_change["cause"] = CAUSES.get(score_change["cause"], score_change["cause"])
    return {name: json.dumps(value) for name, value in columns.items()}


def parse_sentences(texts: Iterable[str], notebooks: Collection[str] = ()) -> list[Issue]:
    """Return the issues that `texts` describe. `notebooks` are those of the assignment."""
    sentences = (sentence for text in texts for sentence in SENTENCE_BOUNDARY.split(text))
    return [_parse_sentence(sentence, notebooks) for sentence in sentences if sentence]


def _parse_sentence(sentence: str, notebooks: Collection[str]) -> Issue:
    prefixed = (name for name in notebooks if sentence.startswith(f"In {name}: "))
    notebook = next(prefixed, "") if len(notebooks) > 1 else ""
    for code, pattern in _compile_patterns().items():
        if match := pattern.fullmatch(sentence, len(f"In {notebook}: ") if notebook else 0):
            parameters = match.groupdict()
            if "cause" in parameters:
                parameters["cause"] = CAUSES[parameters["cause"]].value
                for name in POINT_PARAMETERS:
                    parameters[name] = format_points(float(parameters[name]))
            return Issue(code, parameters, notebook)
    return wrap_messages(sentence)[0]


@cache
def _compile_patterns() -> dict[IssueCode, re.Pattern[str]]:
    """Return a regular expression for each sentence, in the order in which to try them."""
    templates = json.loads(Path(__file__).with_name("format_2_sentences.json").read_bytes())
    patterns = {}
    for code, template in templates.items():
        parts = re.split(r"\{(\w+)\}", template)  # literal text and parameter names alternate
        parts[::2] = map(re.escape, parts[::2])
        parts[1::2] = (f"(?P<{name}>{PARAMETER_PATTERNS.get(name, '.+')})" for name in parts[1::2])
        patterns[IssueCode(code)] = re.compile("".join(parts), re.DOTALL)
    return patterns
