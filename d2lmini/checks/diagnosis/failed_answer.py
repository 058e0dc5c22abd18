"""The evidence on an answer that failed: its results, its code, its exception and its trace."""

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from d2lmini.checks import static_analysis
from d2lmini.checks.comparison import Difference, DifferenceKind
from d2lmini.checks.diagnosis import crashes, exceptions, known_mistakes
from d2lmini.checks.diagnosis.mutations.isolation import IsolatedScope, UnsafeCodeError
from d2lmini.checks.diagnosis.mutations.trials import has_empty_argument
from d2lmini.checks.diagnosis.syntax import Finding, contains_node, get_line
from d2lmini.checks.diagnosis.tracing import Trace, Tracer
from d2lmini.checks.evaluation import apply_judge, compare_outcome, find_common_cause
from d2lmini.checks.formatting import format_value
from d2lmini.checks.mistakes import ADVICE, Mistake
from d2lmini.checks.reachability import ReachableCode, get_cell_source
from d2lmini.checks.serialization import decode_value
from d2lmini.checks.spec import Check, Outcome
from d2lmini.checks.static_analysis import Definition


@dataclass(frozen=True)
class CaseResult:
    index: int
    record: Outcome  # as observed
    outcome: Outcome  # as judged
    error: BaseException | None
    difference: Difference | None


def judge_case(
    check: Check, index: int, record: Outcome, error: BaseException | None
) -> CaseResult:
    outcome = apply_judge(check, check.cases[index], record)
    difference = compare_outcome(check, outcome, check.expected[index])
    return CaseResult(index, record, outcome, error, difference)


def format_input(check: Check, index: int) -> str:
    arguments = zip(check.arguments, decode_value(check.cases[index]), strict=False)
    return ", ".join(f"{name} = {format_value(value)}" for name, value in arguments)


class FailedAnswer:
    """An answer and its `results`. `failure` is the one that the verdict shows."""

    def __init__(
        self,
        check: Check,
        namespace: Mapping[str, Any],
        results: list[CaseResult],
        code: ReachableCode,
    ) -> None:
        self.check, self.namespace, self.results, self.code = check, namespace, results, code
        self.outcomes = [result.outcome for result in results]
        # A failure on an empty input usually has a cause of its own.
        self.empty_indices = {x.index for x in results if has_empty_argument(check.cases[x.index])}
        self.failures = sorted((x for x in results if x.difference), key=self._get_priority)
        self.failure = self.failures[0]
        assert self.failure.difference
        self.difference = self.failure.difference
        error = self.failure.error
        self.has_crashed = error is not None and not isinstance(error, Mistake)
        self.crash_site = crashes.find_crash_site(error, check.provided_names) if error else None
        self.source = next((get_cell_source(each.__code__) for each in code.functions), "")
        self._bindings = static_analysis.find_bindings([self.source])
        self._traces: dict[int, Trace] = {}
        definition = self._bindings.get(check.name)
        self.definition = definition if isinstance(definition, Definition) else None

    def _get_priority(self, result: CaseResult) -> tuple[bool, bool, int]:
        """Order the failures: the worked example, then the smallest input, and empty ones last."""
        is_example = result.index == 0 and bool(self.check.steps)
        size = len(str(self.check.cases[result.index]))
        return result.index in self.empty_indices, not is_example, size

    @cached_property
    def scope(self) -> IsolatedScope | None:
        """Where copies of the answer run. Without one, it is neither edited nor traced."""
        if isinstance(self.definition, ast.FunctionDef):
            with suppress(UnsafeCodeError):
                return IsolatedScope(self.check, self.definition, self.namespace)
        return None

    @cached_property
    def trace(self) -> Trace:
        """That of the shown failure, which is empty if the answer cannot be isolated."""
        return self.record_trace(self.failure.index)

    @cached_property
    def tracer(self) -> Tracer | None:
        return Tracer(self.scope) if self.scope else None

    def record_trace(self, index: int) -> Trace:
        """Return the trace of the case at `index`, which runs only the first time."""
        if self.tracer and index not in self._traces:
            self._traces[index] = self.tracer.trace_case(self.check, self.check.cases[index])
        return self._traces.get(index, Trace())

    @cached_property
    def known_mistake(self) -> str:
        """The advice of the known mistake that the results match, or ""."""
        return known_mistakes.find_known_mistake(self.check, self.outcomes)

    @property
    def returns_none(self) -> bool:
        advice = self.failure.outcome.get("refused")
        is_none = self.difference.kind is DifferenceKind.NO_RETURN and not self.difference.path
        return is_none or advice in (ADVICE["print"], ADVICE["no return"])

    @cached_property
    def symptom(self) -> str:
        """The exception's line and explanation, or else the advice of a failed `require`, or ""."""
        if not (self.has_crashed and (error := self.failure.error)):
            result = next((each for each in self.failures if "refused" in each.outcome), None)
            prefix = "" if result is self.failure else "On another input: "
            return f"{prefix}{result.outcome['refused']}" if result else ""
        if site := self.crash_site:
            advice = crashes.explain_crash(error, site)
            return f"{self.format_location(site.function_name, site.line_number)}: {advice}"
        return exceptions.explain_exception(error, self.namespace)

    @cached_property
    def common_cause(self) -> str:
        """The advice that the results of all cases support, or ""."""
        check, results = self.check, sorted(self.results, key=lambda each: each is not self.failure)
        cases = [check.cases[result.index] for result in results]
        expected = [check.expected[result.index] for result in results]
        outcomes = [result.outcome for result in results]
        return find_common_cause(check, cases, expected, outcomes, self.difference)

    @cached_property
    def compared_lists(self) -> tuple[Any, Any] | None:
        """The result and the expected one, if they are plain lists that differ in their sizes."""
        if self.difference.kind not in (DifferenceKind.SHAPE, DifferenceKind.COUNT):
            return None
        outcomes = self.failure.outcome, self.check.expected[self.failure.index]
        actual, expected = (decode_value(outcome["value"]) for outcome in outcomes)
        with suppress(LookupError, TypeError):
            for key in self.difference.path:
                actual, expected = actual[key], expected[key]
            if isinstance(expected, list) and isinstance(actual, list | tuple):
                return actual, expected
        return None

    @property
    def expected_text(self) -> str:
        kind, text = self.difference.kind, self.difference.expected
        if kind is DifferenceKind.SHAPE:
            return "one number" if text == "()" else f"shape {text}"
        if kind is DifferenceKind.COUNT and text[0].isdigit():
            return f"a sequence of {text.removesuffix(' results')}"
        return text

    def format_location(self, function_name: str, line: int) -> str:
        """Return "Line 3", and the function if that is not in the answer's cell."""
        is_in_cell = function_name in self._bindings or function_name.startswith("<")
        return f"Line {line}" if is_in_cell else f"Line {line} of the cell with `{function_name}`"

    def format_finding(self, finding: Finding) -> str:
        node, text = finding
        definitions = [*self._definitions, *(self.scope.definitions if self.scope else [])]
        name = next((x.name for x in definitions if contains_node(x, node)), self.check.name)
        return f"{self.format_location(name, get_line(node))}: {text}"

    def apply_rules(self, rules: Callable[[Definition], Iterator[Finding]]) -> list[str]:
        """Return what `rules` find in the answer, and in the helpers of its cell that it calls."""
        return [self.format_finding(x) for each in self._definitions for x in rules(each)]

    @cached_property
    def _definitions(self) -> list[Definition]:
        names = [self.check.name, *(function.__name__ for function in self.code.functions)]
        nodes = map(self._bindings.get, dict.fromkeys(names))
        return [node for node in nodes if isinstance(node, Definition)]
