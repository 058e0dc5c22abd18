"""The check of an exam, which compares only types and shapes, and holds nothing more."""

import ast
from dataclasses import replace
from typing import Any

from d2lmini.checks import multiple_choice
from d2lmini.checks.diagnosis import crashes, exceptions
from d2lmini.checks.evaluation import Observation, compare_outcome
from d2lmini.checks.mistakes import Mistake
from d2lmini.checks.serialization import decode_value
from d2lmini.checks.session.rendering import Verdict, VerdictState
from d2lmini.checks.spec import Check, Outcome

# A probe's calls of these state what a right answer does.
ASSERTION_NAMES = {"require", "same", "returns", "shows", "choice", "Mistake"}
NO_VERDICT = "In an exam, a check does not say whether the answer is right."


def create_exam_check(check: Check) -> Check:
    """Return `check` with only the listed fields, so that a new field cannot reach an exam."""
    # Under a judge, right answers may differ in shape, and `expected` is the judge's own result.
    has_shapes = not (check.judge or check.options)
    return Check(
        check.number,
        check.name,
        check.arguments,
        check.cases,
        expected=[_erase_values(each) for each in check.expected if has_shapes],
        probe=_remove_assertions(check.probe),
        parts=[part | {"probe": _remove_assertions(part["probe"])} for part in check.parts],
        modules=check.modules,
        options=[dict.fromkeys(each, "") for each in check.options],
        provided_names=check.provided_names,
        earlier_answers=check.earlier_answers,
        later_names=check.later_names,
        later_cells=check.later_cells,
        max_iterations=check.max_iterations,
        is_exam=True,
    )


def diagnose_shapes(check: Check, observation: Observation) -> Verdict:
    """Return whether the answer ran on each case, with a result of the expected type and shape."""
    result = Verdict(check.title, VerdictState.FAILED)
    for index, (record, error) in enumerate(
        zip(observation.records, observation.errors, strict=True)
    ):
        if "refused" in record:
            return replace(result, causes=[record["refused"]])
        if error:
            site = crashes.find_crash_site(error, check.provided_names)
            facts = [(f"Line {site.line_number}", site.source_line)] if site else []
            facts.append(("Error", exceptions.summarize_exception(error)))
            return replace(result, causes=["The code stops with an error."], facts=facts)
        if cause := _find_wrong_shape(check, index, record):
            return replace(result, causes=[cause])
    has_shapes = check.expected or check.options
    cause = "Its result has the right type and shape. " if has_shapes else ""
    return Verdict(check.title, VerdictState.RUNS, [cause + NO_VERDICT])


def _find_wrong_shape(check: Check, index: int, record: Outcome) -> str:
    if check.options:
        try:
            multiple_choice.parse_choices(decode_value(record["value"]), check.options)
        except Mistake as mistake:
            return mistake.advice
    if check.expected:
        if difference := compare_outcome(check, _erase_values(record), check.expected[index]):
            subject = f"In {difference.item_name}, the" if difference.path else "The"
            if difference.kind in ("type", "shape", "count", "labels", "no figure"):
                actual = difference.actual.replace("shape ()", "one number")
                expected = difference.expected.replace("()", "one number")
                return f"{subject} result has the wrong type or shape: {actual}, not {expected}."
            return f"{subject} result has the wrong type or shape."
    return ""


def _erase_values(encoded: Any) -> Any:
    """Return the JSON `encoded` with 0 for each number, and "" for each string but a key."""
    match encoded:
        case bool() | int() | float():
            return 0
        case str():
            return ""
        case list():
            return [_erase_values(item) for item in encoded]
        case {"dict": pairs}:
            return {"dict": [[key, _erase_values(value)] for key, value in pairs]}
        case {"array": items}:
            return encoded | {"array": _erase_values(items)}
        case {"series": items}:
            return {"series": [0] * len(items), "index": [*range(len(items))]}
        case {"frame": columns, "index": index}:
            zeros = [[0] * len(index)] * len(columns)
            return encoded | {"frame": zeros, "index": [*range(len(index))]}
        case {"plot": _}:
            return {"plot": [], "labels": {}}
        case {"other": _}:
            return encoded
        case dict():
            return {key: _erase_values(value) for key, value in encoded.items()}
    return None


def _remove_assertions(probe: str) -> str:
    return ast.unparse(_AssertionRemover().visit(ast.parse(probe)))


class _AssertionRemover(ast.NodeTransformer):
    """Replaces the assertions and docstrings of a probe with `pass`."""

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Assert() | ast.Expr(ast.Constant()):
                return ast.Pass()
            case ast.Expr(ast.Call(function)) | ast.Raise(ast.Call(function)):
                if ast.unparse(function).rpartition(".")[2] in ASSERTION_NAMES:
                    return ast.Pass()
        return self.generic_visit(node)
