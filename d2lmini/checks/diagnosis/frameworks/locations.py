"""Give a line number to a lesson's advice, for an answer that cannot be traced or edited.

A lesson says which line its advice is about with `at`, a regular expression, in `check.wrong` or
`checks.require`. It is searched for in each line of code, with no spaces around its symbols.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from d2lmini.checks import static_analysis
from d2lmini.checks.comparison import DifferenceKind
from d2lmini.checks.diagnosis import crashes
from d2lmini.checks.diagnosis.failed_answer import FailedAnswer
from d2lmini.checks.diagnosis.fingerprints import are_close, list_numbers
from d2lmini.checks.diagnosis.known_mistakes import remove_confirmation
from d2lmini.checks.diagnosis.syntax import MAX_QUOTE_LENGTH, find_calls, find_nodes, get_line
from d2lmini.checks.formatting import join_with_and
from d2lmini.checks.spec import Check, Outcome

MAX_LINES = 2  # a pattern that matches more lines does not locate anything


def insert_locations(answer: FailedAnswer, causes: list[str]) -> list[str]:
    """Return `causes`, with a location before each advice whose lines are not yet reported."""
    code = _list_code_lines(answer.source)
    line_numbers = dict(_iter_raising_lines(answer))
    for advice, pattern in _iter_patterns(answer.check):
        matches = [number for number, line in code.items() if _matches_line(pattern, line)]
        if 0 < len(matches) <= MAX_LINES:
            line_numbers[advice] = matches
    reported = set(map(int, re.findall(r"Line (\d+)", " ".join(causes))))
    for advice, numbers in line_numbers.items():
        if advice and reported.isdisjoint(numbers):
            located = f"{_format_location(numbers, code)}: {advice}"
            # Advice that follows a line number, or is a part of a sentence, stays as it is.
            pattern = rf"(^|\(\d\) |input: |mistake\. ){re.escape(advice)}"
            template = r"\g<1>" + located.replace("\\", r"\\")
            causes = [re.sub(pattern, template, cause) for cause in causes]
    return causes


def describe_wrong_items(answer: FailedAnswer) -> list[str]:
    """Say which items of a dict result are right, and where mistakes in the others tend to be."""
    check, code = answer.check, _list_code_lines(answer.source)
    wrong_keys = _list_wrong_keys(check, answer.outcomes)
    items = list_numbers(check.expected[0]) or {}
    right_keys = [key for key in items if type(key) is str and items[key] and key not in wrong_keys]
    has_wrong_values = answer.difference.kind is DifferenceKind.VALUES
    if answer.scope or not has_wrong_values or not (right_keys and wrong_keys):
        return []
    text = (
        f"Your code gets {join_with_and(right_keys)} right, but {join_with_and(wrong_keys)} wrong."
    )
    similar = (x for x in check.mistakes if _list_wrong_keys(check, x["outcomes"]) == wrong_keys)
    patterns = {each["advice"]: each["at"] for each in similar if "at" in each}.values()
    counts = Counter(n for x in patterns for n, line in code.items() if _matches_line(x, line))
    (number, count), (_, next_count), *_ = [*counts.most_common(2), (0, 0), (0, 0)]
    if count < max(2, 2 * next_count):
        return [text]
    return [f"{text} Start with {_format_location([number], code).replace('Line', 'line', 1)}."]


def _list_wrong_keys(check: Check, outcomes: Sequence[Outcome]) -> list[str]:
    wrong_keys: set[int | str] = set()
    for pair in zip(outcomes, check.expected, strict=True):
        actual, expected = (list_numbers(each) or {} for each in pair)
        wrong_keys |= {x for x in expected if not are_close(check, actual.get(x, []), expected[x])}
    return sorted(map(str, wrong_keys))


def _iter_patterns(check: Check) -> Iterator[tuple[str, str]]:
    """Yield each advice of `check` that has an `at`, with that pattern."""
    yield "Your list has", r"\.append\("
    for mistake in (each for each in check.mistakes if "at" in each):
        yield mistake["advice"], mistake["at"]
        yield remove_confirmation(mistake["advice"]), mistake["at"]
    for call in find_calls(ast.parse(f"{check.probe}\n{check.judge}"), "require"):
        match call.args, call.keywords:
            case [_, ast.Constant(str(advice))], [ast.keyword("at", ast.Constant(str(pattern)))]:
                yield advice, pattern


def _iter_raising_lines(answer: FailedAnswer) -> Iterator[tuple[str, list[int]]]:
    """Yield the advice of each `require` that a line of the answer reached, or raised into."""
    for result in answer.failures:
        if result.error and "refused" in result.outcome:
            errors = filter(None, (result.error, result.error.__context__))
            for error in errors:
                site = crashes.find_crash_site(error, answer.check.provided_names)
                if site and site.function_name in static_analysis.find_bindings([answer.source]):
                    yield result.outcome["refused"], [site.line_number]


def _list_code_lines(source: str) -> dict[int, str]:
    """Return the lines of `source` by number, except signatures, docstrings and printing."""
    tree, lines = static_analysis.parse_or_empty(source), source.splitlines()
    nodes = find_nodes(tree, ast.Name, ast.Attribute, ast.Return)
    numbers = set(map(get_line, nodes))
    code = {number: lines[number - 1].partition("  #")[0].strip() for number in sorted(numbers)}
    return {n: line for n, line in code.items() if not line.startswith(("def ", "class ", "print"))}


def _matches_line(pattern: str, line: str) -> bool:
    return bool(re.search(pattern, re.sub(r"\s*([^\w\s])\s*", r"\1", line)))


def _format_location(numbers: list[int], code: dict[int, str]) -> str:
    if len(numbers) > 1:
        return f"Lines {' and '.join(map(str, numbers))}"
    line = code.get(numbers[0], "")
    return f"Line {numbers[0]}" + (f", `{line}`" if 0 < len(line) <= MAX_QUOTE_LENGTH else "")
