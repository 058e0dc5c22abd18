"""Build a `Check` from a lesson's source: its inputs, a reference answer, and wrong answers.

    with checks.define() as check:
        check.example(y_hat, y, steps="The errors are 1, -2 and 4, so ...")
        ...

The expected results come from running these answers. docs/reference.md lists the methods.
JAX compiles each new input shape for each student, so give a JAX check's cases few shapes.
"""

import ast
import inspect
import json
import linecache
import math
import re
import sys
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from itertools import combinations
from typing import Any

from d2lmini.checks import execution, solutions, static_analysis
from d2lmini.checks.comparison import LABEL_MODES, Tolerance
from d2lmini.checks.diagnosis import intermediates, known_mistakes
from d2lmini.checks.diagnosis.extra_cases import generate_extra_cases
from d2lmini.checks.diagnosis.mutations.isolation import (
    IsolatedScope,
    UnsafeCodeError,
    allows_edits,
)
from d2lmini.checks.diagnosis.mutations.nodes import copy_node
from d2lmini.checks.diagnosis.tracing import Tracer
from d2lmini.checks.evaluation import apply_judge, count_iterations
from d2lmini.checks.limits import IterationLimitError
from d2lmini.checks.reachability import find_node, find_reachable_code, get_cell_source
from d2lmini.checks.serialization import encode_value
from d2lmini.checks.spec import Check, KnownMistake, Outcome

type Function = Callable[..., Any]

ITERATION_MARGIN = 20  # an answer's loop may be this many times as long as the reference's

# The exercises defined in this process, by number and name. A student's process has none.
BUILDERS: dict[tuple[str, str], "CheckBuilder"] = {}
UNNAMED = "", ""  # the key of a `with` block's builder, until `get_builder` names it


class InvalidCheckError(Exception):
    """The definition of a check is wrong. No student is at fault."""


def define(number: str = "", name: str = "") -> Any:
    """Return a context manager for the `CheckBuilder` of the `verdict` that follows its block.

    With the exercise's `number` and its answer's `name`, return a decorator instead, for a
    function that takes the builder.
    """
    BUILDERS.pop(UNNAMED, None)
    frame = sys._getframe(1)
    if (number, name) == UNNAMED:
        source = get_cell_source(frame.f_code)
        return _open_block(CheckBuilder(number, name, source, frame.f_globals))

    def register_check(configure: Function) -> Function:
        builder = CheckBuilder(number, name, textwrap.dedent(inspect.getsource(configure)), {})
        configure(builder)
        BUILDERS[number, name] = builder
        return configure

    return register_check


@contextmanager
def _open_block(builder: "CheckBuilder") -> Iterator["CheckBuilder"]:
    """Yield `builder`. The block's variables move into it, so that no other cell sees them."""
    with _restore_namespace(builder.namespace) as saved:
        yield builder
        items = builder.namespace.items()
        builder.variables = {k: v for k, v in items if k not in saved or saved[k] is not v}
    BUILDERS[UNNAMED] = builder


def get_builder(number: str, name: str) -> "CheckBuilder | None":
    """Return the builder of an exercise, or None. A block that has just run belongs to it."""
    if builder := BUILDERS.pop(UNNAMED, None):
        builder.number, builder.name = number, name
        BUILDERS[number, name] = builder
    return BUILDERS.get((number, name))


def serialize_check(
    number: str, name: str, provided_names: Collection[str] = (), with_mistakes: bool = False
) -> dict[str, Any]:
    """Return a defined exercise as JSON: its check, hidden cases, and all expected outcomes."""
    builder = get_builder(number, name)
    if builder is None:
        raise InvalidCheckError(f"Exercise {number} has no `checks.define`.")
    check, expected = builder.build(provided_names)
    if with_mistakes:
        check = replace(check, intermediates=builder.build_intermediates(check))
        mistakes = builder.build_known_mistakes(check)
        check = replace(check, mistakes=mistakes, extra_cases=builder.build_extra_cases(check))
    return {"check": asdict(check), "hidden": builder.hidden_inputs, "expected": expected}


class CheckBuilder:
    """The `check` that `define` provides. `source` defines it, and runs in `namespace`."""

    def __init__(self, number: str, name: str, source: str, namespace: dict[str, Any]) -> None:
        self.number, self.name, self.source, self.namespace = number, name, source, namespace
        self.variables: dict[str, Any] = {}  # that a `with` block bound
        copy = solutions.parse_copy(source)
        self.reference_code: list[str] = copy.get("code", [])  # the exercise's own cell is last
        self.points: float = copy.get("points", 0)
        self.rtol, self.atol = Tolerance.rtol, Tolerance.atol
        self.labels = Tolerance.labels
        self.tries_edits = True  # False where a wrong edit of an answer could crash Python
        self.visible_inputs: list[Any] = []
        self.hidden_inputs: list[Any] = []
        self._fields: dict[str, Any] = {"rules": [], "modules": {}}  # of the `Check`
        self._wrong_answers: list[tuple[str, Any]] = []  # advice, and a function or `{old: new}`
        self._line_patterns: dict[str, str] = {}  # by advice
        self.explicit_reference: Any = None  # from `right`
        self._reference_scope: dict[str, Any] = {}
        self._probe_arguments: list[str] | None = None

    def example(self, *inputs: Any, steps: str) -> None:
        """Add `inputs` as the first and smallest visible case, which `steps` works by hand."""
        self.visible_inputs.insert(0, encode_value(inputs))
        self._fields["steps"] = steps

    def case(self, *inputs: Any) -> None:
        """Add a visible case. `inputs` are numbers, text, arrays, tables, or lists of them."""
        self.visible_inputs.append(encode_value(inputs))

    def hidden(self, *inputs: Any) -> None:
        """Add `inputs` as a case that only grading uses."""
        self.hidden_inputs.append(encode_value(inputs))

    def cases(self, *cases: Any) -> None:
        """Add each of `cases` as a visible case: a tuple of inputs, or else the only input."""
        self.visible_inputs += map(_encode_case, cases)

    def hidden_cases(self, *cases: Any) -> None:
        """Add each of `cases` as a hidden case: a tuple of inputs, or else the only input."""
        self.hidden_inputs += map(_encode_case, cases)

    def probe(self, function: Function) -> None:
        """Decorate `probe(answer, *inputs)`, which uses the answer and returns plain data."""
        self._fields["probe"] = self._export_function("probe", function)
        self._probe_arguments = list(inspect.signature(function).parameters)[1:]

    def part(self, name: str, weight: float = 1) -> Function:
        """Decorate the probe of the part `name`, which earns points in proportion to `weight`.

        A part must pass every case. A violated `ban` or `need` fails all the parts.
        """
        parts = self._fields.setdefault("parts", [])
        if not isinstance(name, str) or not name or any(name == each["name"] for each in parts):
            raise self._make_error('needs a distinct name for each part: `@check.part("fit")`')
        if not 0 < weight < math.inf:
            raise self._make_error(f"needs a positive `weight` for the part {name!r}")

        def add_part(function: Function) -> None:
            probe = self._export_function("part", function)
            parts.append({"name": name, "weight": weight, "probe": probe})
            self._probe_arguments = list(inspect.signature(function).parameters)[1:]

        return add_part

    def judge(self, function: Function) -> None:
        """Decorate `judge(result, *inputs)`, which returns what all right answers share."""
        self._fields["judge"] = self._export_function("judge", function)

    def choose(self, *options: Mapping[str, str]) -> None:
        """Ask for one choice from each `{letter: advice}` in `options`, all judged together."""
        self._fields["options"] = [dict(each) for each in options]
        self.case()

    def ban(self, *names: str, advice: str) -> None:
        """Fail with `advice` if the answer uses any of `names`: functions, or "a loop"."""
        self._fields["rules"].append({"needed": False, "names": list(names), "advice": advice})

    def need(self, *names: str, advice: str) -> None:
        """Fail with `advice` unless the answer uses one of `names`."""
        self._fields["rules"].append({"needed": True, "names": list(names), "advice": advice})

    def explain(self, why: str) -> None:
        """Explain the worked answer. `solutions` reads the literal `why` from the cell's source."""

    def right(self, why: str) -> Function:
        """Decorate a reference and worked answer to use in place of the answer cell's."""
        self._reference_scope = _get_caller_scope()
        return lambda answer: setattr(self, "explicit_reference", answer)

    def wrong(self, advice: str, *edits: Mapping[str, str], at: str = "") -> Function:
        """Add a known mistake for each `{old: new}` in `edits`, applied to the reference's source.

        With no `edits`, this decorates a wrong answer that is written out. `at` is a regular
        expression for the line of a student's answer that `advice` is about.
        """
        self._line_patterns[advice] = at
        self._wrong_answers += [(advice, edit) for edit in edits]
        return lambda answer: self._wrong_answers.append((advice, answer))

    def build(self, provided_names: Collection[str] = ()) -> tuple[Check, list[Outcome]]:
        """Return the check without known mistakes, and the expected outcomes of all cases."""
        if not self.visible_inputs:
            raise self._make_error("needs a visible case: add `check.cases(...)`")
        if self.labels not in LABEL_MODES:
            raise self._make_error(
                f'needs `labels` to be "present" or "exact", not {self.labels!r}'
            )
        if {"probe", "parts"} <= self._fields.keys():
            raise self._make_error("has both `check.probe` and `check.part`: remove one")
        with self._load_reference() as reference:
            return self._build_check(reference, provided_names)

    def _build_check(
        self, reference: Any, provided_names: Collection[str]
    ) -> tuple[Check, list[Outcome]]:
        arguments = self._probe_arguments
        if arguments is None:
            arguments = list(inspect.signature(reference).parameters)
        definition = static_analysis.find_definition(self._get_reference_source(), self.name)
        check = Check(
            self.number,
            self.name,
            arguments,
            self.visible_inputs,
            provided_names=sorted(set(provided_names) - {self.name}),
            unused_arguments=static_analysis.find_unused_arguments(definition)
            if definition
            else [],
            rtol=self.rtol,
            atol=self.atol,
            labels=self.labels,
            tries_edits=self.tries_edits,
            **self._fields,
        )
        cases = [*self.visible_inputs, *self.hidden_inputs]
        with count_iterations(find_reachable_code([reference], {}), math.inf) as counter:
            outcomes = [_compute_outcomes(part, reference, cases) for part in check.split_parts()]
        max_iterations = max(check.max_iterations, ITERATION_MARGIN * counter.longest_count)
        check = replace(check, max_iterations=max_iterations)
        for case, outcome in (pair for each in outcomes for pair in zip(cases, each, strict=True)):
            if "value" not in outcome or '{"other":' in json.dumps([outcome, case]):
                raise self._make_error(f"gets no plain data from its reference: {outcome}")
        expected = check.join_outcomes(outcomes)
        return replace(check, expected=expected[: len(self.visible_inputs)]), expected

    def build_known_mistakes(self, check: Check) -> list[KnownMistake]:
        """Return each wrong answer's outcomes on the visible cases, which must tell them apart."""
        parts = check.split_parts()
        mistakes: list[list[KnownMistake]] = [[] for _ in parts]
        with self._load_reference(with_variables=True):
            for advice, answer in self._wrong_answers:
                self._add_mistake(parts, mistakes, advice, answer)
            for part, singles in zip(parts, mistakes, strict=True):
                for mistake in singles:
                    if pattern := self._line_patterns[mistake["advice"]]:
                        mistake["at"] = pattern
                pairs = list(self._iter_mistake_pairs(part))
                singles += known_mistakes.select_distinct_mistakes(part, pairs, singles)
        if not check.parts:
            return mistakes[0]
        return [each | {"part": index} for index, part in enumerate(mistakes) for each in part]

    def _add_mistake(
        self, parts: list[Check], mistakes: list[list[KnownMistake]], advice: str, answer: Any
    ) -> None:
        """Append the wrong `answer` to the `mistakes` of each of `parts` that shows it."""
        function = self._edit_reference(answer) if isinstance(answer, Mapping) else answer
        is_shown = False
        for part, others in zip(parts, mistakes, strict=True):
            outcomes = known_mistakes.round_floats(_compute_outcomes(part, function, part.cases))
            indices = known_mistakes.find_distinguishing_cases(part, outcomes)
            if len(indices) >= min(2, len(part.cases)):
                for other in (each for each in others if each["advice"] != advice):
                    if all(known_mistakes.iter_case_matches(part, outcomes, other)):
                        raise self._make_error(f"cannot tell {advice!r} from {other['advice']!r}")
                signature = self._build_signature(part, answer, indices)
                others.append({"advice": advice, "outcomes": outcomes} | signature)
                is_shown = True
        if not is_shown:
            raise self._make_error(f"needs two cases that show the mistake {advice!r}: {outcomes}")

    def _build_signature(self, check: Check, answer: Any, indices: list[int]) -> dict[str, Any]:
        """Return the "signature" entry of a known mistake, from one of the cases `indices`."""
        if not (check.intermediates and isinstance(answer, Mapping)):
            return {}
        index = next(filter(None, indices), 0)  # the worked example's round numbers have no hashes
        original = static_analysis.find_definition(self._get_reference_source(), self.name)
        with _restore_namespace(self.namespace), execution.isolate_side_effects():
            self.namespace |= self._reference_scope
            _execute_code(self._edit_source(answer), self.namespace)
            if not (original and (tracer := _create_tracer(check, self.namespace[self.name]))):
                return {}
            trace = tracer.trace_case(check, check.cases[index])
        hashes = intermediates.hash_changed_code(trace, tracer.scope.definitions[0], original)
        novel = [x for x in hashes if x not in check.intermediates[index]]
        return {"signature": [index, novel[0]]} if novel else {}

    def build_intermediates(self, check: Check) -> list[Any]:
        """Return the hashes of the reference's intermediate values, for each visible case."""
        with self._load_reference() as reference, execution.isolate_side_effects():
            hashes = [
                [intermediates.list_hashes(tracer.trace_case(part, case)) for case in part.cases]
                if (tracer := _create_tracer(part, reference))
                else []
                for part in check.split_parts()
            ]
        return hashes if check.parts else hashes[0]

    def build_extra_cases(self, check: Check) -> list[Any]:
        """Return the variations of the visible cases that the reference solves, with outcomes."""
        with self._load_reference() as reference:
            pairs = [_build_extra_cases(part, reference) for part in check.split_parts()]
        return pairs if check.parts else pairs[0]

    def _iter_mistake_pairs(self, check: Check) -> Iterator[KnownMistake]:
        """Yield each two edits applied together. Beginners often make two mistakes at once."""
        first_by_advice = dict(reversed(self._wrong_answers))
        edits = [
            (advice, edit)
            for text, edit in reversed(first_by_advice.items())
            if isinstance(edit, Mapping) and (advice := known_mistakes.remove_confirmation(text))
        ]
        for (first_advice, first), (second_advice, second) in combinations(edits, 2):
            for order in [(first, second), (second, first)]:
                with suppress(InvalidCheckError, SyntaxError):  # one replaces the other's text
                    outcomes = _compute_outcomes(check, self._edit_reference(*order), check.cases)
                    advice = f"{known_mistakes.PAIR_PREFIX} (1) {first_advice} (2) {second_advice}"
                    yield {"advice": advice, "outcomes": known_mistakes.round_floats(outcomes)}
                    break

    @contextmanager
    def _load_reference(self, with_variables: bool = False) -> Iterator[Any]:
        """Yield the reference. During the block, the notebook has its code in place of the answers.

        `with_variables` adds those variables of the check that would not change the reference.
        """
        if self.explicit_reference is None and not self.reference_code:
            raise self._make_error(
                f"has no reference: define `{self.name}` in an Autograded answer cell above it, "
                "run that cell, save, and run `d2lmini release`"
            )
        tree = static_analysis.parse_or_empty("\n".join(self.reference_code))
        with _restore_namespace(self.namespace):
            if with_variables or self.explicit_reference:
                used_names = set().union(*map(static_analysis.find_nonlocal_names, tree.body))
                self.namespace |= {k: v for k, v in self.variables.items() if k not in used_names}
            for code in self.reference_code:
                _execute_code(code, self.namespace)
            yield self.explicit_reference or self.namespace[self.name]

    def _edit_source(self, *edits: Mapping[str, str]) -> str:
        source = self._get_reference_source()
        for old, new in (pair for edit in edits for pair in edit.items()):
            if old not in source:
                raise self._make_error(f"has no {old!r} in its reference")
            source = source.replace(old, new)
        return source

    def _edit_reference(self, *edits: Mapping[str, str]) -> Any:
        source, scope = self._edit_source(*edits), self.namespace | self._reference_scope
        with execution.isolate_side_effects():
            exec(source, scope)
        return scope[self.name]

    def _get_reference_source(self) -> str:
        if self.explicit_reference is None:
            return self.reference_code[-1]
        if definition := static_analysis.find_definition(self.source, self.name):
            return static_analysis.get_definition_source(definition, self.source)
        raise self._make_error(f"needs its reference to be named `{self.name}`")

    def _export_function(self, role: str, function: Function) -> str:
        """Return the source of `function`. It runs in other processes, and may use only modules."""
        source, scope = textwrap.dedent(inspect.getsource(function)), _get_caller_scope(3)
        if definition := static_analysis.find_definition(source, function.__name__):
            source = static_analysis.get_definition_source(definition, source)
        else:
            raise self._make_error(f"needs its {role} to be a `def`")
        for name in sorted(static_analysis.find_free_names(static_analysis.parse_or_empty(source))):
            if not inspect.ismodule(scope.get(name)):
                raise self._make_error(f"uses `{name}` in its {role}, which may use only modules")
            self._fields["modules"][name] = scope[name].__name__
        return source

    def _make_error(self, reason: str) -> InvalidCheckError:
        subject = f"The check of exercise {self.number}" if self.number else "This check"
        return InvalidCheckError(f"{subject} {reason}"[:900])


def _build_extra_cases(check: Check, reference: Any) -> list[Any]:
    code, pairs = find_reachable_code([reference], {}), []
    for case in generate_extra_cases(check.cases) if allows_edits(check) else ():
        with suppress(IterationLimitError), count_iterations(code, check.max_iterations):
            [outcome] = _compute_outcomes(check, reference, [case])
            if "value" in outcome and not re.search("NaN|Infinity", json.dumps(outcome)):
                pairs.append([case, known_mistakes.round_floats(outcome)])
    return pairs


def _create_tracer(check: Check, answer: Any) -> Tracer | None:
    node = find_node(answer) if inspect.isfunction(answer) else None
    with suppress(UnsafeCodeError):
        if isinstance(node, ast.FunctionDef):
            definition = copy_node(node, decorator_list=[])
            return Tracer(IsolatedScope(check, definition, answer.__globals__))
    return None


def _encode_case(case: Any) -> Any:
    return encode_value(case if isinstance(case, tuple) else (case,))


@contextmanager
def _restore_namespace(namespace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a snapshot of `namespace`, and restore that after the block."""
    saved = dict(namespace)
    try:
        yield saved
    finally:
        for name in namespace.keys() - saved.keys():
            del namespace[name]
        namespace.update(saved)


def _execute_code(code: str, namespace: dict[str, Any]) -> None:
    """Run `code` silently, as a cell whose source `reachability` and the frameworks can read."""
    filename = f"<reference {hash(code)}>"
    linecache.cache[filename] = len(code), None, f"{code}\n".splitlines(keepends=True), filename
    with execution.isolate_side_effects():
        exec(compile(code, filename, "exec"), namespace)


def _compute_outcomes(check: Check, answer: Any, cases: list[Any]) -> list[Outcome]:
    with execution.isolate_side_effects():
        records = [execution.run_case(check, answer, case)[0] for case in cases]
    return [apply_judge(check, *pair) for pair in zip(cases, records, strict=True)]


def _get_caller_scope(depth: int = 2) -> dict[str, Any]:
    frame = sys._getframe(depth)
    return {**frame.f_globals, **frame.f_locals}
