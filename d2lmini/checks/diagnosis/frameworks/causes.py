"""Complete the causes of an answer that cannot be traced or edited, from its source alone."""

import ast
import re
from collections.abc import Iterator

from d2lmini.checks import static_analysis
from d2lmini.checks.diagnosis import diagnosers
from d2lmini.checks.diagnosis.failed_answer import FailedAnswer
from d2lmini.checks.diagnosis.frameworks import code_rules, locations, training_rules
from d2lmini.checks.diagnosis.syntax import Finding, find_nodes, make_finding
from d2lmini.checks.mistakes import Mistake

MAX_FINDINGS = 2
NONE_RESULT = "`{0}` returns None, as calls that work in place do, and you return its result."
UNRETURNED_RESULT = "The function ends at `{0}` with no `return`, and so gives None."


def complete_causes(answer: FailedAnswer, causes: list[str]) -> list[str]:
    """Return what the source shows, with those of `causes` that add to it, and line numbers."""
    findings = [] if answer.scope else _find_in_source(answer, causes)
    if not findings:
        if causes and not any(_is_specific(answer, cause) for cause in causes):
            causes = [*causes, *locations.describe_wrong_items(answer)]
        return locations.insert_locations(answer, causes)
    if diagnosers.WEAK_MATCH_NOTE in causes:
        return findings  # the code is better evidence than a match of counts or booleans
    lines = tuple(each.partition(":")[0] + ":" for each in findings)
    others = [each for each in causes if _is_specific(answer, each) and not each.startswith(lines)]
    return locations.insert_locations(answer, [*findings, *others])


def _find_in_source(answer: FailedAnswer, causes: list[str]) -> list[str]:
    module = static_analysis.parse_or_empty(answer.source)
    findings = answer.apply_rules(training_rules.iter_training_findings)
    findings += answer.apply_rules(lambda each: code_rules.iter_certain_findings(each, module))
    if not findings and answer.returns_none and diagnosers.RETURNS_NONE in causes:
        findings = [answer.format_finding(each) for each in _iter_none_exits(answer, module)]
    if not findings and not any(_is_specific(answer, cause) for cause in causes):
        namespace = answer.namespace
        findings = answer.apply_rules(lambda x: code_rules.iter_suspect_findings(x, namespace))[:1]
    return findings[:MAX_FINDINGS]


def _is_specific(answer: FailedAnswer, cause: str) -> bool:
    """Return whether `cause` has a line number, names an argument, or is the lesson's advice."""
    advice = [each["advice"][-30:] for each in answer.check.mistakes]
    advice += [each["refused"] for each in answer.outcomes if "refused" in each]
    return cause.startswith(("Line ", "Your code never")) or any(x in cause for x in advice)


def _iter_none_exits(answer: FailedAnswer, module: ast.Module) -> Iterator[Finding]:
    """Yield the last statement of the function that gave None, if that is the only way to it."""
    error = answer.failure.error
    observed = error.observed if isinstance(error, Mistake) else ""
    for function in find_nodes(module, ast.FunctionDef):
        if re.match(rf"`{function.name}\b", observed):
            returns = find_nodes(function, ast.Return)
            match function.body[-1]:
                case ast.Return(ast.Call() as call) if len(returns) == 1:
                    yield make_finding(NONE_RESULT, call)
                case last if last not in returns and all(each.value for each in returns):
                    yield make_finding(UNRETURNED_RESULT, last)
