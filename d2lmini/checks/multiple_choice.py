"""Check a multiple-choice answer without storing the right choice in the student's notebook."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from d2lmini.checks.mistakes import ADVICE, Mistake


def key(question: str, answer: str) -> str:
    """Return the hash that `choice` takes as `right`. Trying each `answer` still reveals it."""
    return hashlib.sha256(f"{question}:{answer.strip().lower()}".encode()).hexdigest()[:8]


def choice(got: Any, question: str, right: str, nudges: Mapping[str, str]) -> None:
    """Raise a `Mistake` unless `got` is the option whose `key(question, option)` is `right`.

    `nudges` maps every option, the right one too, to what a student who picks it wrongly should
    think about. Word them alike, so that reading the test gives nothing away.
    """
    if got is None:
        raise Mistake(f"Your answer for {question} is None.", ADVICE["no return"])
    options = {option.lower(): nudge for option, nudge in nudges.items()}
    chosen = got.strip().lower() if isinstance(got, str) else ""
    if chosen not in options:
        listed = ", ".join(f'"{option}"' for option in nudges)
        raise Mistake(f"Your answer for {question} is {got!r}.", f"Choose one of {listed}.")
    if key(question, chosen) != right:
        raise Mistake(f"Your answer for {question}, {got!r}, is not right.", options[chosen])


def parse_choices(answer: Any, options: Sequence[Mapping[str, str]]) -> list[str]:
    """Return one choice for each of `options`, from an `answer` like `("c", "q")` or `"CQ"`."""
    text = ",".join(map(str, answer)) if isinstance(answer, tuple | list) else answer
    if isinstance(text, str):
        letters = sorted({option for each in options for option in each}, key=len, reverse=True)
        pattern = "|".join(map(re.escape, letters))
        text = re.sub(r"\band\b", ",", text.lower())
        choices = re.findall(pattern, text)
        has_only_choices = not re.search(r"\w", re.sub(pattern, "", text))
        if has_only_choices and len(choices) == len(options):
            if all(letter in each for letter, each in zip(choices, options, strict=True)):
                return choices
    raise Mistake("", describe_options(options))


def hash_choices(answer: Any, question: str, options: Sequence[Mapping[str, str]]) -> str:
    """Return one hash of all choices in `answer`, so that none can be tried alone."""
    return key(question, ",".join(parse_choices(answer, options)))


def describe_options(options: Sequence[Mapping[str, str]]) -> str:
    lists = [", ".join(f'"{option}"' for option in each) for each in options]
    if len(set(lists)) == 1 and len(lists) > 1:
        return f"Return {len(lists)} strings, each one of {lists[0]}."
    return f"Return one of {', and then one of '.join(lists)}."
