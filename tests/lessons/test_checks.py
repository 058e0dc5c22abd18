"""The quality of our own checks: `validate` finds nothing, and the sample answers are judged."""

from dataclasses import replace

import pytest

from d2lmini.checks.diagnosis.known_mistakes import PAIR_PREFIX
from d2lmini.cli.main import main
from d2lmini.course.notebook_parser import create_notebook
from d2lmini.grading.autograder.reference_results import get_references
from d2lmini.grading.course_reader import read_course
from d2lmini.grading.validation.notebook_validator import create_solution_job
from d2lmini.grading.validation.trials import Trial, match_answers_to_checks, run_trials
from tests.support.parameters import LESSON_PATHS, SOLUTIONS_DIRECTORY, SOURCE_PATHS, mark_lessons
from tests.support.sample_answers import load_sample_answers

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def course():
    return read_course(SOLUTIONS_DIRECTORY)


@pytest.mark.parametrize("name", mark_lessons([p.stem for p in SOURCE_PATHS], is_sampled=True))
def test_validate_finds_no_fault_and_only_boundary_warnings(name, capsys):
    exit_code = main(["validate", name, "--solutions", str(SOLUTIONS_DIRECTORY)])
    output = capsys.readouterr().out
    assert exit_code == 0 and "mutants: 0" not in output, output
    # A surviving boundary mutant, such as `<=` for `<`, is a warning and usually equivalent.
    warnings = [line for line in output.splitlines() if "Warning" in line]
    assert all("every test passes" in line for line in warnings), output


@pytest.mark.parametrize("name", mark_lessons([p.stem for p in LESSON_PATHS], is_sampled=True))
def test_sample_answers_are_judged_with_the_other_exercises_blank(name, course):
    job = create_solution_job(course.assignments[name].sources[name])
    references = get_references(job.spec, job.timeouts, job.sandboxed)
    samples, trials, fragments = list(load_sample_answers(name[:2])), [], []
    for answer_index, test_index in match_answers_to_checks(job.spec).items():
        check = references[test_index].check
        answers = [(source, text) for each, source, text in samples if each == check.name]
        known_count = sum(PAIR_PREFIX not in mistake["advice"] for mistake in check.mistakes)
        assert known_count + sum(text is not None for _, text in answers) >= 2, check.name
        assert any(text is None for _, text in answers), f"{check.name} has no other right answer"
        for source, fragment in [(job.spec.source_cells[answer_index].source, None), *answers]:
            trials.append(Trial(answer_index, source))
            fragments.append(fragment)
    assert len(trials) == len(samples) + len(references)

    blank_job = replace(job, notebook=create_notebook(job.spec.student_cells))
    results = run_trials(blank_job, trials, with_verdicts=True)
    errors = [
        f"expected {fragment or 'a pass'!r} for:\n{trial.source}\n{result}"
        for trial, fragment, result in zip(trials, fragments, results, strict=True)
        if not (fragment in " ".join(result.verdict.split()) if fragment else result.passes_hidden)
    ]
    assert not errors, "\n\n".join(errors)
