"""Try edits of an answer, the likeliest first, until one or two pass or the budget is spent.

The budget counts work and not time, so that every machine finds the same edits.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations, islice
from typing import Any

from d2lmini.checks.diagnosis import intermediates
from d2lmini.checks.diagnosis.known_mistakes import has_irregular_value
from d2lmini.checks.diagnosis.mutations import trials
from d2lmini.checks.diagnosis.mutations.edits import list_edits
from d2lmini.checks.diagnosis.mutations.isolation import MAX_ITERATIONS, IsolatedScope
from d2lmini.checks.diagnosis.mutations.models import CodeEdit, Rank
from d2lmini.checks.diagnosis.tracing import Trace, Tracer
from d2lmini.checks.limits import CheckTimeoutError, IterationLimitError, limit_time
from d2lmini.checks.static_analysis import list_nodes

# A unit of work is about a microsecond on a slow machine.
BUDGET = 220_000
COMPILE_COST_PER_NODE, TRIAL_COST, CALL_COST, ITERATION_COST, EDIT_COST = 1.5, 50, 30, 15, 25
EVENT_COST = 2  # in a trace
FIRST_EDIT_SHARE = 0.8  # of the budget. The rest is kept for a second edit.
MAX_FIRST_EDITS = 4  # that are each followed by a search for a second
MAX_BLIND_PAIRS = 200
MAX_NODES = 900
TIMEOUT_SECONDS = 10  # only for a probe that is slow inside compiled code, which the budget misses
WRONG_COMPARISON = "In `{0}`, the comparison operator is wrong. Check which way it points."

type Fix = list[CodeEdit]


class EditSearch:
    """One search in the definitions of `scope`. Edits at `crash_line` come first in their rank."""

    def __init__(
        self,
        scope: IsolatedScope,
        runner: trials.TrialRunner,
        crash_line: int | None,
        get_trace: Callable[[int], Trace],
    ) -> None:
        self.scope, self.runner, self.crash_line = scope, runner, crash_line
        self.remaining_mistake = ""  # the advice of a known mistake that the fix leaves
        self._get_trace = get_trace  # of the unedited answer, by the index of a case
        self._node_counts = {each: len(list_nodes(each)) for each in scope.definitions}
        self._written_nodes = {node for each in scope.definitions for node in list_nodes(each)}
        self._cost = 0.0
        self._max_iterations = MAX_ITERATIONS
        self._advances: list[Fix] = []  # that make a variable equal to a value of the reference
        self._missing_hashes: set[int] = set()  # those values, for the first failed case
        self._scores: list[tuple[float, Fix]] = []  # of the fixes that help, but are not enough

    def find_fix(self, max_rank: Rank, allows_pairs: bool, budget_share: float) -> Fix:
        """Return the first edits after which the answer passes, or []."""
        if sum(self._node_counts.values()) > MAX_NODES:
            return []
        with suppress(CheckTimeoutError), limit_time(TIMEOUT_SECONDS):
            self._run_edited([], self.runner.calibrate_cost)
            edits, visited = self._list_edits(max_rank, self._get_trace)
            if allows_pairs and (reference := self.runner.check.intermediates):
                index = self.runner.failed_indices[0]
                traced = intermediates.hash_trace(self._get_trace(index)).values()
                self._missing_hashes = set(reference[index]).difference(*traced)
            budget = BUDGET * FIRST_EDIT_SHARE * budget_share
            fix = self._try_fixes(_iter_fixes(edits, visited), budget)
            if len(fix) == 1 and self._has_other_comparison(fix[0], edits):
                return [replace(fix[0], mutation=replace(fix[0].mutation, advice=WRONG_COMPARISON))]
            if allows_pairs:
                return fix or self._find_pair(edits) or self._find_fix_beside_known_mistake()
            return fix
        return []

    def _has_other_comparison(self, fix: CodeEdit, edits: list[CodeEdit]) -> bool:
        """Return whether `fix` replaces a comparison's operator, and another one passes too."""
        if not (
            fix.mutation.is_operator_swap and isinstance(fix.mutation.replacement, ast.Compare)
        ):
            return False
        others = (x for x in edits if x is not fix and x.mutation.is_operator_swap)
        fixes = ([x] for x in others if x.mutation.quoted_nodes == fix.mutation.quoted_nodes)
        return bool(self._try_fixes(fixes, BUDGET))

    def _find_pair(self, edits: list[CodeEdit]) -> Fix:
        """Search again after each edit that brought the result nearer. Then try two operators."""
        # With no float to match, a changed number can make up for an edit that is no mistake.
        limit = Rank.INSERT if has_irregular_value(self.runner.check.expected) else Rank.SWAP
        scores = [pair for pair in self._scores if pair[1][0].mutation.rank <= limit]
        scores.sort(key=lambda pair: (pair[1] not in self._advances, len(pair[1]), -pair[0]))
        self._missing_hashes.clear()
        for score, first in scores[:MAX_FIRST_EDITS]:
            if self._measure_cost() > BUDGET:
                break
            # Two insertions can make up for nearly anything, unless each mends its own item.
            is_guess = first[0].mutation.rank >= Rank.INSERT and score != trials.ITEM_FIXED
            is_guess &= first not in self._advances
            max_rank = Rank.REMOVE if is_guess else limit
            with self.scope.apply_edits(first):
                get_trace = partial(self._trace_edited, Tracer(self.scope))
                others, visited = self._list_edits(max_rank, get_trace)
                # The student cannot be told to change code that she has not written.
                others = [x for x in others if x.mutation.quoted_nodes[0] in self._written_nodes]
                others = [x for x in others if not _can_compensate(first[0], x)]
                if second := self._try_fixes(_iter_fixes(others, visited), BUDGET):
                    return [*first, *second]
        operators = [each for each in edits if each.mutation.is_operator_swap]
        return self._try_fixes(
            map(list, islice(combinations(operators, 2), MAX_BLIND_PAIRS)), BUDGET
        )

    def _find_fix_beside_known_mistake(self) -> Fix:
        """Return an edit that leaves exactly one known mistake.

        It must correct a variable or a sign. Another edit may turn one mistake into a known one.
        """
        for score, fix in self._scores:
            is_supported = fix in self._advances or "the sign is wrong" in fix[0].mutation.advice
            if is_supported and score in (trials.KNOWN_MISTAKE, trials.ITEM_FIXED):
                if advice := self._run_edited(fix, self.runner.find_known_mistake):
                    self.remaining_mistake = advice
                    return fix
        return []

    def _trace_edited(self, tracer: Tracer, index: int) -> Trace:
        return tracer.trace_case(self.runner.check, self.runner.check.cases[index])

    def _list_edits(
        self, max_rank: Rank, get_trace: Callable[[int], Trace]
    ) -> tuple[list[CodeEdit], set[ast.AST]]:
        """Return the edits in order, and the statements that run in every failed case."""
        runner, traces = self.runner, dict[int, Trace]()
        failed_count = 3 if max_rank >= Rank.INSERT else 1  # tracing would dominate a short search
        for index in [*runner.failed_indices[:failed_count], *runner.passed_indices[:1]]:
            if all(trace.is_complete for trace in traces.values()):
                traces[index] = get_trace(index)
                self._cost += 2 * runner.run_cost + EVENT_COST * len(traces[index].events)
        failed = [trace for index, trace in traces.items() if index in runner.failed_indices]
        visited = set.intersection(*(trace.visited for trace in failed))
        if self.crash_line is None:  # so that an endless loop costs little
            longest = max(trace.iteration_count for trace in traces.values()) + 20
            self._max_iterations = min(3 * longest * len(runner.check.cases), MAX_ITERATIONS)
        edits = [
            edit
            for definition in self.scope.definitions
            for edit in list_edits(definition, [*traces.values()], self.scope.variables, max_rank)
        ]
        self._cost += EDIT_COST * len(edits)
        # A hash ignores shape, so unless the numbers are wrong it only rules out insertions.
        min_rank = Rank.SWAP if runner.has_wrong_numbers else Rank.INSERT
        if max_rank >= min_rank:
            right_nodes = _find_right_operands(traces, runner.check.intermediates)
            edits = [
                edit
                for edit in edits
                if edit.mutation.rank < min_rank or edit.mutation.quoted_nodes[0] not in right_nodes
            ]
        return sorted(edits, key=self._get_priority), visited

    def _get_priority(self, edit: CodeEdit) -> tuple[Rank, bool, int]:
        # What is missing is added as late as possible: a mean's division belongs after the sum.
        position = -edit.line if edit.mutation.rank >= Rank.INSERT else 0
        return edit.mutation.rank, edit.line != self.crash_line, position

    def _try_fixes(self, fixes: Iterable[Fix], budget: float) -> Fix:
        for fix in fixes:
            if self._measure_cost() > budget:
                break
            score = self._run_edited(fix, self.runner.score_function, self._max_iterations)
            if score == trials.PASSED:
                if self._holds_on_extra_cases(fix):
                    return fix
            elif self._has_missing_value():
                self._advances.append(fix)
                self._scores.append((score or trials.NEAR_MISS, fix))
            elif score:
                self._scores.append((score, fix))
        return []

    def _holds_on_extra_cases(self, fix: Fix) -> bool:
        after = self._run_edited(fix, self.runner.list_extra_results)
        if (after is not None and all(after)) or (before := self._extra_results) is None:
            return True
        return after is not None and trials.holds_on_extra_cases(before, after)

    def _has_missing_value(self) -> bool:
        """Return whether the last copy had a value of the reference that the answer lacks."""
        frames = self.scope.first_frames.values() if self._missing_hashes else ()
        values = (value for frame in frames for value in frame.f_locals.values())
        return any(intermediates.hash_values([x]) in self._missing_hashes for x in values)

    @cached_property
    def _extra_results(self) -> list[bool] | None:
        """Those of the unedited answer, whichever edits are applied at the time."""
        with suppress(IterationLimitError), self.scope.define_copy([]) as answer:
            return self.runner.list_extra_results(answer)
        return None

    def _run_edited[Result](
        self, fix: Fix, run: Callable[[Any], Result], max_iterations: int = MAX_ITERATIONS
    ) -> Result | None:
        """Return `run(answer)` with `fix` applied, or None if that raises."""
        definitions = list(dict.fromkeys(edit.function for edit in fix))
        node_count = sum(self._node_counts[each] for each in definitions)
        self._cost += TRIAL_COST + COMPILE_COST_PER_NODE * node_count
        # Many edits are not even valid Python.
        with suppress(Exception, IterationLimitError), self.scope.apply_edits(fix):
            with self.scope.define_copy(self.scope.edited_definitions, max_iterations) as answer:
                return run(answer)
        return None

    def _measure_cost(self) -> float:
        cost = CALL_COST * self.scope.call_count + ITERATION_COST * self.scope.iteration_count
        return cost + self.runner.cost + self._cost


def _find_right_operands(traces: dict[int, Trace], reference: list[list[int]]) -> set[ast.AST]:
    """Return the nodes inside the expressions that have a value of the `reference` in `traces`."""
    indices = [index for index in traces if index and reference]  # not the worked example
    matches = [intermediates.find_matching_nodes(traces[i], reference[i]) for i in indices]
    nodes = set.intersection(*matches) if matches else set()
    operands = (inner for node in nodes for inner in list_nodes(node)[1:])
    # A hash ignores order, so the items of a sequence may still be swapped.
    return {each for each in operands if not isinstance(each, ast.List | ast.Tuple)}


def _iter_fixes(edits: Sequence[CodeEdit], visited: set[ast.AST]) -> Iterator[Fix]:
    """Yield by rank each edit of a `visited` statement, then those that repeat one change."""
    for rank in sorted({edit.mutation.rank for edit in edits}):
        ranked = [edit for edit in edits if edit.mutation.rank == rank]
        yield from ([edit] for edit in ranked if edit.statement in visited)
        similar_edits = defaultdict(list)
        for edit in filter(_is_repeatable, ranked):
            keywords = getattr(edit.mutation.replacement, "keywords", [])
            axis = [keyword.value for keyword in keywords if keyword.arg == "axis"]
            removed = edit.mutation.quoted_nodes[1:] if edit.mutation.rank == Rank.REMOVE else ()
            operands = [x for x in removed if not isinstance(x, ast.Constant)]
            signature = edit.mutation.advice, *map(ast.dump, [*axis, *operands])
            similar_edits[signature].append(edit)
            if method := getattr(edit.mutation.quoted_nodes[0], "attr", ""):  # each `.mean`, say
                similar_edits[*signature, method].append(edit)
        for group in dict.fromkeys(map(tuple, similar_edits.values())):
            if 1 < len(group) <= 6:
                yield list(group)
                if 2 < len(group) <= 4:
                    yield from map(list, combinations(group, 2))


def _can_compensate(first: CodeEdit, second: CodeEdit) -> bool:
    """Return whether the two edits may only build one constant, as 0.5 * 10 / 2 builds 2.5."""
    mutations = first.mutation, second.mutation
    is_number = [isinstance(each.replacement, ast.Constant) for each in mutations]
    has_insertion = any(each.rank >= Rank.INSERT for each in mutations)
    return first.line == second.line and any(is_number) and (has_insertion or all(is_number))


def _is_repeatable(edit: CodeEdit) -> bool:
    """Return whether `edit` may be a slip made twice. Other groups tend to find another method."""
    mutation = edit.mutation
    if mutation.rank == Rank.REMOVE:  # such as each `* 100`, or each `/ n`
        old, *others = mutation.quoted_nodes
        return isinstance(old, ast.BinOp) and others in ([old.left], [old.right])
    return mutation.rank <= Rank.SWAP and not isinstance(mutation.replacement, list)
