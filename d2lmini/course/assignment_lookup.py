"""Resolve the lesson name that a user typed to an assignment id."""

from collections.abc import Collection
from pathlib import PurePath

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.text import split_words


def resolve_assignment_id(text: str, assignment_ids: Collection[str]) -> str:
    """Return the one id that matches `text`, which is a name, a path, a number or some words."""
    matches = find_matching_assignment_ids(text, assignment_ids)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InvalidInputError(f"{text} could mean {' or '.join(matches)}: give the full name.")
    raise InvalidInputError(
        f"No lesson is called {text}. There are {', '.join(sorted(assignment_ids))}."
    )


def find_matching_assignment_ids(text: str, assignment_ids: Collection[str]) -> list[str]:
    """Return the `assignment_ids` that match `text` by the strictest rule that matches any."""
    if text in assignment_ids:
        return [text]
    stem_words = split_words(PurePath(text).name.removesuffix(".ipynb"))
    # Users type "lesson 1" for 01_line_through_data.
    for query in (split_words(text), stem_words, [word for word in stem_words if word != "lesson"]):
        for predicate in (
            _equals_name,
            _equals_number,
            _matches_words,
            _matches_prefixes,
            _matches_substring,
        ):
            if query and (
                matches := sorted(
                    each for each in assignment_ids if predicate(query, split_words(each))
                )
            ):
                return matches
    return []


def _equals_name(query: list[str], name: list[str]) -> bool:
    return query == name


def _equals_number(query: list[str], name: list[str]) -> bool:
    """Return whether `query` is the first number in `name`."""
    return query == [word for word in name if word.isdigit()][:1]


def _matches_words(query: list[str], name: list[str]) -> bool:
    return set(query) <= set(name)


def _matches_prefixes(query: list[str], name: list[str]) -> bool:
    """Return whether each word of `query` is a prefix of one in `name`. Numbers must be equal."""
    return all(
        word in name if word.isdigit() else any(part.startswith(word) for part in name)
        for word in query
    )


def _matches_substring(query: list[str], name: list[str]) -> bool:
    return "".join(query).isalpha() and "".join(query) in "".join(name)
