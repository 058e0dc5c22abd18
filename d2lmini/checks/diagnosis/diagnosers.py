"""Find the causes of a failed answer: the first of `DIAGNOSERS` that returns any decides.

A wrong cause is worse than none, so a diagnoser needs evidence on several inputs, or in the code.
"""

import ast
import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from d2lmini.checks import execution, static_analysis
from d2lmini.checks.comparison import DifferenceKind
from d2lmini.checks.diagnosis import (
    control_flow,
    intermediates,
    known_mistakes,
    lint_rules,
    syntax,
    value_rules,
)
from d2lmini.checks.diagnosis.failed_answer import (
    CaseResult,
    FailedAnswer,
    format_input,
    judge_case,
)
from d2lmini.checks.diagnosis.mutations.models import Rank
from d2lmini.checks.diagnosis.mutations.search import EditSearch
from d2lmini.checks.diagnosis.mutations.trials import DIRECT_PROBE, TrialRunner
from d2lmini.checks.formatting import format_count
from d2lmini.checks.limits import IterationLimitError
from d2lmini.checks.mistakes import ADVICE
from d2lmini.checks.reachability import ReachableCode
from d2lmini.checks.serialization import decode_value
from d2lmini.checks.spec import Check

RETURNS_NONE = (
    "The function returned None. Either it reached no `return`, or it returned the result of a "
    "call that gives nothing back, as calls that work in place do."
)
# Different code can give the same counts, booleans, text or exceptions as a known mistake.
WEAK_MATCH_NOTE = "Your results match that mistake, but the cause in your code may differ."
# Wraps a probe, so that an answer which changes its arguments still gives its results.
COPYING_PROBE = """def probe(answer, *inputs):
{definition}
    def call_with_copies(*arguments):
        return answer(*(x.copy() if hasattr(x, "copy") else x for x in arguments))
    return {name}(call_with_copies, *inputs)"""

ORIENTATIONS = {"(n,)": "a flat array", "(n, 1)": "a column", "(1, n)": "a row"}


def find_causes(answer: FailedAnswer) -> list[str]:
    return next(filter(None, (diagnose(answer) for diagnose in DIAGNOSERS)), [])


def find_further_causes(
    check: Check, namespace: Mapping[str, Any], results: list[CaseResult], code: ReachableCode
) -> list[str]:
    """Return why an answer that fails for another reason also gives wrong `results`, if it does."""
    if any(result.error for result in results) or not any(x.difference for x in results):
        return []
    causes = find_causes(FailedAnswer(check, namespace, results, code))
    return [f"The result is wrong too. {causes[0]}", *causes[1:]] if causes else []


def describe_first_deviation(answer: FailedAnswer) -> list[str]:
    """Return where the answer's intermediate values leave those of the reference."""
    if not (reference := answer.check.intermediates):
        return []
    index = max((x.index for x in answer.failures), key=lambda index: len(reference[index]))
    finding = intermediates.find_first_deviation(answer.record_trace(index), reference[index])
    return [answer.format_finding(finding)] if finding else []


def describe_empty_failure(answer: FailedAnswer) -> list[str]:
    """Return the cause of a failure on an empty input, if the verdict shows another failure."""
    last = answer.failures[-1]
    has_return = answer.definition and static_analysis.has_return_value(answer.definition)
    if not has_return or last.index not in answer.empty_indices or _fails_only_if_empty(answer):
        return []
    causes = diagnose_empty_input(FailedAnswer(answer.check, answer.namespace, [last], answer.code))
    return [f"It also fails for {format_input(answer.check, last.index)}. {x}" for x in causes[:1]]


def diagnose_lint_error(answer: FailedAnswer) -> list[str]:
    if not answer.definition or _fails_only_if_empty(answer):
        return []
    inputs = lint_rules.describe_ignored_inputs(answer.check, answer.definition, answer.namespace)
    if all(inputs):
        return [" ".join(inputs)]
    return answer.apply_rules(lint_rules.iter_definite_findings)[:1]


def diagnose_changed_argument(answer: FailedAnswer) -> list[str]:
    """Name the statement that changes an argument, and any mistake in the results as well."""
    check = answer.check
    refusals = (x for x in answer.failures if x.outcome.get("refused") == ADVICE["input changed"])
    if not (refusal := next(refusals, None)) or not answer.tracer:
        return []
    trace = answer.tracer.trace_case(check, check.cases[refusal.index], stops_at_mutation=True)
    if not (finding := value_rules.find_mutation(trace)):
        return []
    probe = check.probe or DIRECT_PROBE
    name = syntax.find_nodes(ast.parse(probe), ast.FunctionDef)[0].name
    source = COPYING_PROBE.format(definition=textwrap.indent(probe, "    "), name=name)
    check = replace(check, probe=source)
    runs = []
    with suppress(IterationLimitError), answer.tracer.scope.define_copy([]) as function:
        runs = [execution.run_case(check, function, case) for case in check.cases]
    results = [judge_case(check, index, *run) for index, run in enumerate(runs)]
    return [
        answer.format_finding(finding),
        *find_further_causes(check, answer.namespace, results, answer.code),
    ]


def diagnose_known_mistake(answer: FailedAnswer) -> list[str]:
    if not (advice := answer.known_mistake):
        return []
    is_pair, located = advice.startswith(known_mistakes.PAIR_PREFIX), _insert_lines(answer, advice)
    if located == advice and (cancellation := _describe_cancellation(answer)):
        return [*cancellation, advice]
    # Different code can give the same results, such as with a part omitted or misplaced. So the
    # code is searched too, and further unless a value shows the line. In a loop, it may not.
    has_loop = answer.definition and syntax.find_loops(answer.definition)
    max_rank = Rank.ARRANGE if is_pair or (located != advice and not has_loop) else Rank.REMOVE
    fixes = _describe_fixes(answer, max_rank, allows_pairs=False, budget_share=0.25)
    if not fixes or is_pair:
        has_float = known_mistakes.has_computed_float(answer.check, answer.outcomes)
        return fixes or ([located] if has_float or located != advice else [advice, WEAK_MATCH_NOTE])
    effect = advice.partition(". ")[0].removesuffix(".")
    if re.match(r"(?!Keras|Adam)(A|[A-Z][a-z]+)\b", effect):  # not a name such as `X` or NaN
        effect = effect[0].lower() + effect[1:]
    return [*fixes, f"Your result matches a known mistake: {effect}."]


def diagnose_missing_return(answer: FailedAnswer) -> list[str]:
    definition = answer.definition
    if not answer.returns_none or (definition and static_analysis.has_return_value(definition)):
        return []
    advice = answer.failure.outcome.get("refused") or ADVICE["no return"]
    if not isinstance(definition, ast.FunctionDef):
        return [advice]
    if isinstance(last := definition.body[-1], ast.Return):
        return [f"Line {last.lineno}: This `return` has no value, so the function gives None."]
    return [f"Line {last.end_lineno}: {advice}"]


def diagnose_empty_input(answer: FailedAnswer) -> list[str]:
    """Say what happens to an empty input. An edit that handles it would do so by accident."""
    if not _fails_only_if_empty(answer):
        return []
    causes = [answer.symptom] if answer.has_crashed and answer.symptom else _describe_exit(answer)
    finding = answer.definition and value_rules.find_container_comparison(
        answer.definition, answer.trace
    )
    return [answer.format_finding(finding), *causes] if finding else causes


def diagnose_truncation(answer: FailedAnswer) -> list[str]:
    if answer.has_crashed or not (finding := value_rules.find_truncation(answer.trace)):
        return []
    passed = (result for result in answer.results if not result.difference)
    is_intended = any(value_rules.find_truncation(answer.record_trace(x.index)) for x in passed)
    return [] if is_intended else [answer.format_finding(finding)]


def diagnose_by_editing(answer: FailedAnswer) -> list[str]:
    if isinstance(answer.failure.error, NameError):
        return []  # which is certain as it is
    # An edit that avoids a path with no `return` is less use than the path, unless it is a slip.
    max_rank = Rank.SWAP if answer.returns_none else Rank.UNLIKELY
    if not (fixes := _describe_fixes(answer, max_rank, allows_pairs=not answer.returns_none)):
        return []
    # A fix locates the mistake. Its effect is added only if that is certain, and is no repetition.
    if answer.returns_none:
        return [*fixes, *_describe_exit(answer)]
    is_certain = answer.common_cause in (ADVICE["reshape"], ADVICE["one entry"])
    effect = answer.common_cause if is_certain else answer.symptom
    is_repetition = effect[-20:] in fixes[0] or effect.endswith(ADVICE["input changed"])
    return fixes if is_repetition or effect.startswith("On another input") else [*fixes, effect]


def diagnose_results(answer: FailedAnswer) -> list[str]:
    """Return what the code and its trace show, followed by the symptom or the common cause."""
    findings = answer.apply_rules(lint_rules.iter_probable_findings)[:2]
    if not findings and not answer.has_crashed:
        findings = (
            _describe_wrong_value(answer)
            or [_insert_lines(answer, advice) for advice in _find_partial_matches(answer)]
            or answer.apply_rules(lint_rules.iter_unused_results)[:1]
        )
    if answer.returns_none:
        causes = [*findings, *(_describe_exit(answer) or [RETURNS_NONE])]
    elif answer.symptom:
        causes = [answer.symptom, *findings]
    else:
        causes = [
            *findings,
            _describe_mismatch(answer) or ("" if findings else answer.common_cause),
        ]
        if not findings and _is_path_informative(answer):
            causes += _describe_exit(answer)
    if answer.definition and "is never used" not in answer.symptom:
        check, namespace = answer.check, answer.namespace
        causes += lint_rules.describe_ignored_inputs(check, answer.definition, namespace)
    return list(filter(None, causes))


def diagnose_other_crash(answer: FailedAnswer) -> list[str]:
    """Explain an exception on another input than the one that the verdict shows."""
    results = (x for x in answer.failures[1:] if x.index not in answer.empty_indices)
    crash = next((result for result in results if "error" in result.outcome), None)
    if not crash or answer.has_crashed:
        return []
    symptom = FailedAnswer(answer.check, answer.namespace, [crash], answer.code).symptom
    introduction = f"For {format_input(answer.check, crash.index)}, your code raises an exception."
    return [introduction, symptom] if symptom else []


def diagnose_orientation(answer: FailedAnswer) -> list[str]:
    """Name a flat array that must be a column, or the reverse, whatever its values are."""
    difference = answer.difference
    if difference.kind is not DifferenceKind.SHAPE:
        return []
    shapes = difference.actual.removeprefix("shape "), difference.expected
    actual, expected = (re.sub(r"\b(?!1\b)\d+", "n", shape) for shape in shapes)
    is_same_size = set(re.findall(r"\d+", shapes[0])) ^ set(re.findall(r"\d+", shapes[1])) <= {"1"}
    if not (is_same_size and {actual, expected} <= ORIENTATIONS.keys()):
        return []
    item = difference.item_name or "the result"
    return [f"For {item} you give {ORIENTATIONS[actual]}. Reshape it to {ORIENTATIONS[expected]}."]


DIAGNOSERS = [  # the most certain first
    diagnose_lint_error,
    diagnose_changed_argument,
    diagnose_known_mistake,
    diagnose_missing_return,
    diagnose_empty_input,
    diagnose_truncation,
    diagnose_by_editing,
    diagnose_results,
    diagnose_orientation,
    diagnose_other_crash,
]


def _find_partial_matches(answer: FailedAnswer) -> list[str]:
    """Return the advice of the known mistakes that explain some items, or some cases."""
    return (
        known_mistakes.find_independent_mistakes(answer.check, answer.outcomes)
        or known_mistakes.find_item_mistakes(answer.check, answer.outcomes)
        or known_mistakes.find_mistake_despite_crashes(answer.check, answer.outcomes)
    )


def _fails_only_if_empty(answer: FailedAnswer) -> bool:
    return answer.failure.index in answer.empty_indices


def _is_path_informative(answer: FailedAnswer) -> bool:
    """Return whether there are several `return` lines to end at, or the result's type is wrong."""
    body = answer.definition.body if answer.definition else []
    statements = (each for each in body if not isinstance(each, ast.FunctionDef))
    returns = [x for each in statements for x in syntax.find_nodes(each, ast.Return)]
    return (
        len(returns) > 1
        or answer.difference.kind is DifferenceKind.TYPE
        or _is_list_for_number(answer)
    )


def _is_list_for_number(answer: FailedAnswer) -> bool:
    value = decode_value(answer.failure.outcome.get("value"))
    return (
        answer.difference.expected == "()"
        and not answer.difference.path
        and isinstance(value, list | tuple)
    )


def _insert_lines(answer: FailedAnswer, text: str) -> str:
    """Return `text` with a line number before the advice of each known mistake that has one."""
    locations = {}
    for mistake in answer.check.mistakes:
        if "signature" in mistake:
            advice = mistake["advice"]
            advice = advice if advice in text else known_mistakes.remove_confirmation(advice)
            if advice and advice in text and advice not in locations:
                index, value_hash = mistake["signature"]
                if node := intermediates.find_origin(answer.record_trace(index), value_hash):
                    locations[advice] = answer.format_finding((node, advice))
    # In one pass and the longest first, since one advice may contain another.
    pattern = "|".join(map(re.escape, sorted(locations, key=len, reverse=True)))
    return re.sub(pattern, lambda match: locations[match[0]], text) if locations else text


def _describe_exit(answer: FailedAnswer) -> list[str]:
    if not isinstance(answer.definition, ast.FunctionDef):
        return []
    finding = control_flow.describe_exit(answer.definition, answer.trace)
    return [answer.format_finding(finding)] if finding else []


def _describe_wrong_value(answer: FailedAnswer) -> list[str]:
    finding = value_rules.find_outer_broadcast(answer.trace)
    if not finding and answer.scope:
        finding = value_rules.find_lost_update(answer.scope.definitions, answer.trace)
    if not finding and answer.common_cause == ADVICE["not finite"]:
        finding = value_rules.find_first_non_finite(answer.trace)
    return [answer.format_finding(finding)] if finding else _describe_cancellation(answer)


def _describe_cancellation(answer: FailedAnswer) -> list[str]:
    """Name a sum that is 0 in each of two failed cases. In one, the data may be centred."""
    indices = [result.index for result in answer.failures if result.index][:2]
    findings = {value_rules.find_cancelling_sum(answer.record_trace(index)) for index in indices}
    finding = findings.pop() if len(indices) == 2 and len(findings) == 1 else None
    return [answer.format_finding(finding)] if finding else []


def _describe_mismatch(answer: FailedAnswer) -> str:
    """Return how the result's type or length differs from the expected one, or ""."""
    difference, item = answer.difference, answer.difference.item_name or "the result"
    if _is_list_for_number(answer):
        return "You return a sequence, and one value is wanted."
    if lists := answer.compared_lists:
        actual, expected = map(len, lists)
        if actual != expected:
            lengths = f"Your list has {format_count(actual, 'item')}, and should have {expected}."
            is_specific = answer.common_cause not in ADVICE.values()
            return f"{lengths} {answer.common_cause}".strip() if is_specific else lengths
    if difference.kind is DifferenceKind.LABELS:
        has_default_index = difference.actual.startswith("the rows [0")
        hint = " A table that is built from lists or arrays needs an `index`." * has_default_index
        return f"Your result has {difference.actual}, and should have {difference.expected}.{hint}"
    if difference.kind in (DifferenceKind.TYPE, DifferenceKind.COUNT):
        return f"For {item} you give {difference.actual}, and {answer.expected_text} is wanted."
    return ""


def _describe_fixes(
    answer: FailedAnswer, max_rank: Rank, allows_pairs: bool, budget_share: float = 1
) -> list[str]:
    """Search for edits that make the answer pass, and return the advice for each."""
    failed_indices = [x.index for x in answer.failures if x.index not in answer.empty_indices]
    if not answer.scope or not failed_indices:
        return []
    # The round numbers of the worked example have no hashes, so start with another case.
    if any(answer.check.intermediates) and failed_indices[0] == 0:
        failed_indices[:2] = failed_indices[1::-1]
    outcomes = {
        x.index: x.outcome for x in answer.results if x.index in failed_indices or not x.difference
    }
    runner = TrialRunner(answer.check, outcomes, failed_indices, scores_near_misses=allows_pairs)
    crash_line = answer.crash_site.line_number if answer.crash_site else None
    search = EditSearch(answer.scope, runner, crash_line, answer.record_trace)
    edits = sorted(
        search.find_fix(max_rank, allows_pairs, budget_share), key=lambda edit: edit.line
    )
    locations = (answer.format_location(edit.function.name, edit.line) for edit in edits)
    advice = (edit.format_advice(answer.source) for edit in edits)
    fixes = [f"{location}: {text}" for location, text in zip(locations, advice, strict=True)]
    if len(edits) > 1 and len({edit.mutation.advice for edit in edits}) == 1:
        fixes = [f"{fixes[0]} The same slip is made more than once."]
    if search.remaining_mistake:
        fixes.append(
            f"There is a second mistake. {_insert_lines(answer, search.remaining_mistake)}"
        )
    return fixes
