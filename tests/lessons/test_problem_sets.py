"""In the problem sets and the exam, the answer to one variant earns nothing in another."""

from collections import defaultdict
from itertools import permutations

import pytest

from d2lmini.checks import evaluation, spec
from d2lmini.course.notebook_spec import get_cell_role
from d2lmini.grading.course_reader import read_course
from tests.support.parameters import PROBLEM_SET_PATHS, SOLUTIONS_DIRECTORY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def course():
    return read_course(SOLUTIONS_DIRECTORY)


def iter_choice_results(source):
    """Yield each part of each choice's check, with its answer's records on the visible cases."""
    for row in source.variant_sources:
        namespace = {}
        for cell in (each for each in row.notebook.cells if each.cell_type == "code"):
            if get_cell_role(cell) != "test":
                exec(cell.source, namespace)
                continue
            check = spec.load_check(*spec.parse_verdict_call(cell.source))
            for part in check.split_parts():
                yield part, evaluation.observe_answer(part, namespace, check.cases).records


@pytest.mark.parametrize("name", [path.stem for path in PROBLEM_SET_PATHS])
def test_answer_to_one_choice_fails_every_other_choice(name, course):
    choices_by_part = defaultdict(list)
    for check, records in iter_choice_results(course.assignments[name].sources[name]):
        assert all("value" in record for record in records), check.number
        choices_by_part[check.name, check.probe].append((check, records))
    assert len(choices_by_part) >= 5
    for choices in choices_by_part.values():
        assert len(choices) >= 20  # fewer would let more neighbours share two exercises
        for (check, expected), (other, actual) in permutations(choices, 2):
            assert check.cases == other.cases  # so `actual` is a result for the cases of `check`
            pairs = zip(actual, expected, strict=True)
            differences = (evaluation.compare_outcome(check, *pair) for pair in pairs)
            assert any(differences), f"the answer to {other.number} passes {check.number}"
