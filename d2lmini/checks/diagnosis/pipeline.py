"""Turn an observed answer into its verdict: the state, the causes, and the facts to show."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from d2lmini.checks import execution, multiple_choice, static_analysis
from d2lmini.checks.diagnosis import control_flow, exam, exceptions, tracing
from d2lmini.checks.diagnosis.diagnosers import (
    describe_empty_failure,
    describe_first_deviation,
    find_causes,
    find_further_causes,
)
from d2lmini.checks.diagnosis.failed_answer import (
    CaseResult,
    FailedAnswer,
    format_input,
    judge_case,
)
from d2lmini.checks.diagnosis.frameworks.causes import complete_causes
from d2lmini.checks.diagnosis.frameworks.locations import describe_wrong_items
from d2lmini.checks.evaluation import Observation, find_broken_rule
from d2lmini.checks.formatting import format_value
from d2lmini.checks.limits import IterationLimitError
from d2lmini.checks.mistakes import ADVICE, Mistake
from d2lmini.checks.serialization import decode_value
from d2lmini.checks.session import history
from d2lmini.checks.session.rendering import STATE_STYLES, Facts, Verdict, VerdictState
from d2lmini.checks.spec import Check

RUN_ABOVE_ADVICE = (
    "Not all the cells above have run since the kernel started. In JupyterLab, choose Run, then "
    "Run All Above Selected Cell. Then run this check again."
)
DEFINED_LATER = (
    "The lesson defines `{name}` only further down. Run All and grading reach this check first, so "
    "your answer cannot use it."
)
CRASHED = "When the check uses your answer, it stops with the error below."
NO_CAUSE = "No known mistake fits. Compare your steps with the example, worked by hand."
NO_CAUSE_OR_EXAMPLE = "No known mistake fits. Work this input on paper, and compare each step."


def diagnose_answer(
    check: Check, namespace: Mapping[str, Any], observation: Observation
) -> Verdict:
    """Return the verdict on `observation`, with its cause. The answer is not called again."""
    if check.parts:
        return _diagnose_parts(check, namespace, observation)
    title, observed = check.title, observation.to_json(check)
    runs = zip(observation.records, observation.errors, strict=True)
    results = [judge_case(check, i, *run) for i, run in enumerate(runs) if not check.is_exam]
    advice = find_broken_rule(check, observed["sources"], observed["external_names"])
    if not check.is_exam and advice is None and not any(each.difference for each in results):
        return Verdict(title, VerdictState.PASSED)
    for error in filter(exceptions.is_unanswered, filter(None, observation.errors)):
        if (stub_name := exceptions.find_stub_name(error)) not in ("", check.name):
            cause = f"Your code uses `{stub_name}`, which is not answered yet. Do that first."
            return Verdict(title, VerdictState.NOT_CHECKED, [cause])
        hint = exceptions.describe_leftover_raise(error)
        return Verdict(title, VerdictState.NOT_ATTEMPTED, [hint] if hint else [])
    if advice is not None:
        with execution.isolate_side_effects():
            causes = find_further_causes(check, namespace, results, observation.reachable_code)
        return Verdict(title, VerdictState.FAILED, [advice, *causes])
    for name in (each.name for each in observation.errors if type(each) is NameError):
        if name in check.later_names:
            return Verdict(title, VerdictState.FAILED, [DEFINED_LATER.format(name=name)])
        if _is_from_unrun_cell(check, name, namespace):
            cause = f"`{name}` is not defined. {RUN_ABOVE_ADVICE}"
            return Verdict(title, VerdictState.NOT_CHECKED, [cause])
    if check.is_exam:
        return exam.diagnose_shapes(check, observation)
    with execution.isolate_side_effects():
        return _explain_failure(check, namespace, observation, results)


def _diagnose_parts(
    check: Check, namespace: Mapping[str, Any], observation: Observation
) -> Verdict:
    """Return the verdict of the first wrong part, or else unfinished one, with all states."""
    pairs = zip(check.split_parts(), observation.parts, strict=True)
    verdicts = [diagnose_answer(part, namespace, observed) for part, observed in pairs]
    if verdicts.count(verdicts[0]) == len(verdicts):  # nothing is particular to a part
        return verdicts[0]
    if all(verdict.state is VerdictState.NOT_ATTEMPTED for verdict in verdicts):
        return max(verdicts, key=lambda verdict: len(verdict.causes))
    named = dict(zip((part["name"] for part in check.parts), verdicts, strict=True))
    states = (f"{STATE_STYLES[each.state][0]} `{name}`" for name, each in named.items())
    best_state = VerdictState.RUNS if check.is_exam else VerdictState.PASSED
    unfinished = [name for name in named if named[name].state is not best_state]
    name = min(unfinished, key=lambda name: named[name].state is not VerdictState.FAILED)
    verdict = named[name]
    if verdict.state is VerdictState.NOT_ATTEMPTED:
        verdict = Verdict(verdict.title, VerdictState.FAILED, ["Not attempted yet."])
    first, *causes = verdict.causes
    return replace(
        verdict,
        causes=[f"`{name}`: {first}", *causes],
        known_advice=verdict.known_advice and f"`{name}`: {verdict.known_advice}",
        facts=[("Parts", ", ".join(states)), *verdict.facts],
    )


def _explain_failure(
    check: Check, namespace: Mapping[str, Any], observation: Observation, results: list[CaseResult]
) -> Verdict:
    """Return the verdict on an answer that failed a case."""
    make_verdict = partial(Verdict, check.title, VerdictState.FAILED)
    if isinstance(last_error := observation.errors[-1], IterationLimitError):
        facts = [("Input", format_input(check, len(observation.errors) - 1))]
        reason = control_flow.explain_endless_loop(observation.reachable_code, str(last_error))
        return make_verdict([str(last_error), reason or ADVICE["endless loop"]], facts)
    if check.options:
        return make_verdict(_diagnose_choices(check, next(x for x in results if x.difference)))
    answer = FailedAnswer(check, namespace, results, observation.reachable_code)
    causes = complete_causes(answer, find_causes(answer))
    facts = [*_describe_failed_case(answer), ("Printed", observation.printed[:300])]
    if not causes:
        no_cause = NO_CAUSE if check.steps else NO_CAUSE_OR_EXAMPLE
        causes = [CRASHED] if answer.has_crashed else describe_first_deviation(answer)
        causes = causes or [no_cause, *describe_wrong_items(answer)]
        facts += _describe_steps(answer)
    causes += describe_empty_failure(answer)
    advice = answer.known_mistake or answer.failure.outcome.get("refused", "")
    return make_verdict(causes, [fact for fact in facts if fact[1]], known_advice=advice)


def _is_from_unrun_cell(check: Check, name: str | None, namespace: Mapping[str, Any]) -> bool:
    """Return whether a cell above, which has not run, may define `name`."""
    names_above = [*check.provided_names, *check.earlier_answers]
    if name in names_above:
        return True
    # The student's own cells are unknown, but were probably skipped along with the lesson's.
    return not history.is_grading() and history.has_unrun_cells(names_above, namespace)


def _diagnose_choices(check: Check, result: CaseResult) -> list[str]:
    if isinstance(result.error, NameError):
        return [f'Put each choice in quotes, as in `"{result.error.name}"`.']
    if "value" not in result.outcome:
        return [result.outcome.get("refused") or result.outcome["error"]]
    choices = multiple_choice.parse_choices(decode_value(result.record["value"]), check.options)
    pairs = zip(choices, check.options, strict=True)
    hints = dict.fromkeys(f"`{choice}`: {options[choice]}" for choice, options in pairs)
    return ["At least one of your choices is not right. Put each to the test:", *hints]


def _describe_failed_case(answer: FailedAnswer) -> Facts:
    """Return the input of the shown failure, with the actual and the expected result."""
    result, difference = answer.failure, answer.difference
    facts = [("Test", static_analysis.get_docstring(answer.check.probe))]
    facts.append(("Input", format_input(answer.check, result.index)))
    if answer.has_crashed and result.error:
        if site := answer.crash_site:
            lines = [site.source_line, *site.variable_descriptions]
            facts.append((f"Line {site.line_number}", "\n".join(lines)))
        facts.append(("Error", exceptions.summarize_exception(result.error)))
    elif lists := answer.compared_lists:
        facts.append(("Wrong in", difference.item_name))
        facts += zip(("Yours", "Expected"), map(format_value, lists), strict=True)
    elif "value" in result.outcome:
        facts.append(("Wrong in", difference.item_name))
        facts.append(("Yours", difference.actual.replace("shape ()", "one number")))
        facts.append(("Expected", answer.expected_text))
    elif isinstance(result.error, Mistake):
        facts.append(("Seen", result.error.observed.replace("`", "")))
    elif "value" in result.record:  # that of a probe, which may have collected many results
        returned = tracing.find_first_result(answer.trace, answer.definition)
        value = decode_value(result.record["value"]) if returned is None else returned
        facts.append(("Yours", format_value(value)))
    return facts


def _describe_steps(answer: FailedAnswer) -> Facts:
    """Return the student's intermediate values on the failing case, and the worked example."""
    check, index = answer.check, answer.failure.index
    steps = [] if answer.has_crashed else tracing.list_steps(answer.trace)
    introduction = f"For {format_input(check, 0)}:\n" if index and check.steps else ""
    return [("Your steps", "\n".join(steps)), ("By hand", introduction + check.steps)]
