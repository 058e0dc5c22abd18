"""The one line in a student's notebook: `checks.verdict("1.4", "mse")`."""

import ast
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from d2lmini.checks import solutions, spec, static_analysis
from d2lmini.checks.builder import CheckBuilder, get_builder
from d2lmini.checks.diagnosis.crashes import find_crash_site
from d2lmini.checks.diagnosis.exceptions import find_similar_name
from d2lmini.checks.diagnosis.pipeline import RUN_ABOVE_ADVICE, diagnose_answer
from d2lmini.checks.evaluation import (
    compute_credit,
    compute_points,
    find_failure,
    find_part_failures,
    observe_answer,
)
from d2lmini.checks.limits import CheckTimeoutError, defer_full_collections, limit_time
from d2lmini.checks.mistakes import Mistake
from d2lmini.checks.session import history
from d2lmini.checks.session.rendering import Verdict, VerdictState

TIMEOUT_SECONDS = 60  # in a notebook. A grader has its own limit, which is the same by default.
MISSING_FILE_ADVICE = (
    "This check needs the file `{filename}`, which comes with the lesson, and is missing or "
    "damaged. Install the course that this notebook is from, or take its new edition."
)


def verdict(number: str, name: str) -> None:
    """Check the answer `name` to exercise `number`, and show the verdict. Only grading raises."""
    with defer_full_collections():
        _show_verdict(number, name, sys._getframe(1).f_globals)


def _show_verdict(number: str, name: str, namespace: dict[str, Any]) -> None:
    builder = get_builder(number, name)
    if builder and builder.explicit_reference is None and not history.is_grading():
        _adopt_edited_answer(builder)
    is_graded = bool(builder or history.is_grading())
    check, expected = builder.build() if builder else (spec.load_check(number, name), [])
    title = spec.format_title(number)
    if check is None:
        cause = MISSING_FILE_ADVICE.format(filename=spec.get_check_filename(number, name))
        result = Verdict(title, VerdictState.NOT_CHECKED, [cause])
    elif causes := _find_unmet_preconditions(check, namespace, history.is_grading()):
        result = Verdict(title, VerdictState.NOT_CHECKED, causes)
    else:
        result = _check_answer(check, namespace, is_graded)
        if builder and result.state is VerdictState.PASSED:
            # A source notebook, under nbval or stock nbgrader, defines the hidden cases too.
            cases, hidden_expected = builder.hidden_inputs, expected[len(check.cases) :]
            observed = observe_answer(check, namespace, cases).to_json(check)
            if advice := find_failure(check, cases, hidden_expected, observed):
                result = Verdict(title, VerdictState.FAILED, ["A hidden case failed.", advice])
        if builder and builder.points and result.state is not VerdictState.PASSED:
            _publish_partial_credit(builder, check, expected, namespace)
        is_attempted = result.state in (VerdictState.PASSED, VerdictState.FAILED)
        if is_attempted and not is_graded and not check.is_exam:
            result = replace(result, worked_answer=solutions.find_worked_answer(check))
    report_verdict(result, is_graded, is_defined=name in namespace)


def report_verdict(result: Verdict, is_graded: bool, is_defined: bool) -> None:
    """Show `result`. If `is_graded`, also raise unless it is a pass."""
    if history.get_shell() is None:
        print(result.to_text())
    else:
        from IPython.display import display

        display({"text/plain": result.to_text(), "text/html": result.to_html()}, raw=True)
    if is_graded and result.state not in (VerdictState.PASSED, VerdictState.RUNS):
        raise _make_exception(result, is_defined) from None


def describe_undefined(name: str, namespace: Mapping[str, Any]) -> str:
    function_names = [key for key, value in namespace.items() if callable(value)]
    if similar_name := find_similar_name(name, function_names):
        return f"`{name}` is not defined, but `{similar_name}` is. Keep the stub's name."
    return f"`{name}` is not defined yet. Run the cell with your answer, then this one."


def _publish_partial_credit(
    builder: CheckBuilder, check: spec.Check, expected: list[Any], namespace: dict[str, Any]
) -> None:
    """Under nbgrader, output the points of the parts that pass as the cell's result.

    nbgrader scores the first result or error of a cell. The check still raises after this, so
    that a cell whose result is suppressed gets no points instead of all.
    """
    if history.is_grading():
        cases = [*check.cases, *builder.hidden_inputs]
        observed = observe_answer(check, namespace, cases).to_json(check)
        credit = compute_credit(check, find_part_failures(check, cases, expected, observed))
        if credit:
            sys.displayhook(compute_points(builder.points, credit))


def _adopt_edited_answer(builder: CheckBuilder) -> None:
    """Use the answer that the author last ran as the reference, if its copy is missing or stale.

    The warning goes to stderr, for which a grader gives no points. So a student who reaches this
    code gains nothing.
    """
    copied_names = static_analysis.find_bindings(builder.reference_code).keys()
    sources = [each for each in history.list_finished_sources() if "checks.define" not in each]
    cells = [(source, "BEGIN SOLUTION" in source) for source in sources]
    marked_code = solutions.extract_reference(builder.name, cells)
    # An answer cell may have no delimiters. So may a wrong answer that the author is trying.
    names = {builder.name, *copied_names} - static_analysis.find_bindings(marked_code).keys()
    cells = [
        (source, is_marked or not names.isdisjoint(static_analysis.find_bindings([source])))
        for source, is_marked in cells
    ]
    code = solutions.extract_reference(builder.name, cells)
    trees = [static_analysis.parse_or_empty("\n".join(x)) for x in (code, builder.reference_code)]
    if code and ast.dump(trees[0]) != ast.dump(trees[1]):
        sys.stderr.write(solutions.STALE_COPY_WARNING)
        if marked_code or not builder.reference_code:
            builder.reference_code = code


def _find_unmet_preconditions(
    check: spec.Check, namespace: dict[str, Any], is_graded: bool
) -> list[str]:
    """Return why the answer in `namespace` cannot be checked yet, or [] if it can."""
    if not is_graded and (reason := history.describe_stale_answer(check.name)):
        missing_names = {*check.provided_names, *check.earlier_answers} - namespace.keys()
        if any(f"NameError: name '{name}'" in reason for name in missing_names):
            return [RUN_ABOVE_ADVICE]
        return [reason, "Mend it, run it, and check again."]
    if check.name not in namespace:
        return [describe_undefined(check.name, namespace)]
    # The lesson's first cell imports these. A check should not spend seconds on a framework.
    packages = {module.partition(".")[0] for module in check.modules.values()}
    return [] if packages <= sys.modules.keys() else [RUN_ABOVE_ADVICE]


def _check_answer(check: spec.Check, namespace: dict[str, Any], is_graded: bool) -> Verdict:
    try:
        with history.hide_later_names(check, namespace):
            with nullcontext() if is_graded else limit_time(TIMEOUT_SECONDS):
                observation = observe_answer(check, namespace, check.cases)
            return diagnose_answer(check, namespace, observation)
    except CheckTimeoutError as timeout:
        cause = f"Your code was stopped after {TIMEOUT_SECONDS:g} seconds. It may just be slow."
        return _describe_stop(check, timeout, cause)
    except KeyboardInterrupt as interrupt:
        # IPython shows these lines in place of a traceback through the check's own code.
        lines = [_describe_stop(check, interrupt, "You stopped it.").to_text()]
        vars(interrupt)["_render_traceback_"] = lambda: lines
        raise


def _describe_stop(check: spec.Check, error: BaseException, cause: str) -> Verdict:
    causes = [cause]
    if site := find_crash_site(error, check.provided_names):
        location = f"line {site.line_number} of your code, `{site.source_line}`"
        causes.append(f"It was at {location}. Does each loop end?")
    return Verdict(check.title, VerdictState.NOT_CHECKED, causes)


def _make_exception(result: Verdict, is_defined: bool) -> Exception:
    if result.state is VerdictState.NOT_ATTEMPTED:
        return NotImplementedError()
    if not is_defined:
        return NameError(result.details)
    mistake = Mistake("", result.mistake)
    mistake.args = (result.details,)
    return mistake
