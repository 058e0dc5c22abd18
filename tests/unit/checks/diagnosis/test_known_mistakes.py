"""Known mistakes are recognised alone, in pairs and beside exceptions, given enough evidence."""

from d2lmini.checks.diagnosis import known_mistakes
from d2lmini.checks.serialization import encode_value
from d2lmini.checks.spec import Check

PREFIX = "IndexError: boolean index did not match indexed array along "
NUMPY_1 = PREFIX + "dimension 1; dimension is 2 but corresponding boolean dimension is 4"
NUMPY_2 = PREFIX + "axis 1; size of axis is 2 but size of corresponding boolean axis is 4"


def test_errors_match_across_numpy_versions_but_not_across_sizes():
    check = Check("1.1", "answer", [], [])
    outcomes = [{"error": NUMPY_2}, {"error": NUMPY_2.replace("4", "5")}]
    mistake = {"outcomes": [{"error": NUMPY_1}] * 2}
    assert list(known_mistakes.iter_case_matches(check, outcomes, mistake)) == [True, False]


def build_outcomes(*values):
    return [{"value": encode_value(value)} for value in values]


def build_check(expected, mistakes):
    known = [{"advice": advice, "outcomes": outcomes} for advice, outcomes in mistakes.items()]
    return Check("1.1", "answer", [], [], expected=expected, mistakes=known)


def test_two_mistakes_are_named_only_if_they_explain_every_wrong_item():
    def build_flags(*wrong_keys):
        return build_outcomes(*[{key: key not in wrong_keys for key in "abc"}] * 2)

    mistakes = {"No a.": build_flags("a"), "The rest is right, but the b is not.": build_flags("b")}
    check, find_mistakes = (
        build_check(build_flags(), mistakes),
        known_mistakes.find_independent_mistakes,
    )
    assert find_mistakes(check, build_flags("a", "b")) == ["No a.", "The b is not."]
    assert find_mistakes(check, build_flags("a", "b", "c")) == []
    assert find_mistakes(check, build_flags("a", "c")) == []


def test_a_match_beside_a_crash_needs_more_than_one_round_number():
    for value, advice in [([3.0, 7.0], ["Sign."]), ([3.0, 2.0], [])]:
        mistakes = {"Sign.": build_outcomes(value, [8.0])}
        check = build_check(build_outcomes([1.0, 2.0], [4.0]), mistakes)
        outcomes = [*build_outcomes(value), {"error": "TypeError"}]
        assert known_mistakes.find_mistake_despite_crashes(check, outcomes) == advice
