"""What a defined check contains, and which definitions are invalid."""

import pytest

from d2lmini.checks import builder, solutions, spec
from tests.unit.checks.spread_exercise import CHECK, SOURCE, compile_check


def test_released_check_contains_no_answer_or_hidden_case():
    text = CHECK.to_json()
    assert spec.Check.from_json(text) == CHECK
    assert not any(secret in text for secret in ("centred", "np.median", "731.9", "Centre, then"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"np.median(X, axis=0)"', '"X.sum(0) / len(X)"', "needs two cases that show"),
        ('"X.mean(axis=0)":', '"absent":', "has no 'absent'"),
        ("check.ban(", 'check.wrong("Twin.", {"X.mean(": "np.median(X, "}); check.ban(', "tell"),
        (
            "    @check.right",
            "    @check.probe\n    def p(f, X, s): return X0\n    @check.right",
            "X0",
        ),
        ("scale * (centred**2).mean(axis=0)", "print", "no plain data"),
    ],
)
def test_invalid_definition_raises(old, new, message):
    with pytest.raises(builder.InvalidCheckError, match=message):
        compile_check(SOURCE.replace(old, new))


def test_worked_answer_has_the_reference_and_its_explanation():
    explanation, code = solutions.extract_worked_answer(SOURCE).split(solutions.CODE_SEPARATOR)
    assert explanation == "Centre, then square." and code.startswith(
        "def spread(X, scale):\n    centred"
    )
