"""A rendered cell reads well, and does what its source does with the same parameters."""

import random
from types import SimpleNamespace

import pytest

from d2lmini.course.variants.substitution import substitute_code, substitute_text

PARAMETERS = {"kind": "b", "size": -2, "count": 3, "formula": r"\frac{1}{n}"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("η = v.size * x  # {{v.kind}}", "η = -2 * x  # b"),
        ("v.size**2 + v.count.bit_length()", "(-2)**2 + (3).bit_length()"),
        ("f(min if v.kind == 'a' else max)", "f(max)"),
        ("if x > v.count:\n    y = 1", "if x > 3:\n    y = 1"),
        ("if v.kind == 'a':\n    y = 1", ""),
        ("%matplotlib inline\nx = v.count", "%matplotlib inline\nx = 3"),
        ("print(f'{v.count:.1f} {v.kind}')", "print(f'{3:.1f} {'b'}')"),
        (
            "if v.kind == 'a':\n    # A\n    y = 1\nelif v.kind == 'b':  # note\n    # BEGIN\n"
            "    y = 2\n    # END\nelse:\n    y = 3\n    # C\n# after",
            "# BEGIN\ny = 2\n# END\n# after",
        ),
    ],
)
def test_code_is_rendered_with_its_layout(source, expected):
    assert substitute_code(source, "v", PARAMETERS) == expected


def test_latex_is_unchanged_around_a_placeholder():
    text = r"$\frac{{{v.count}}}{{n}} {{ v.formula }}$"
    assert substitute_text(text, PARAMETERS) == r"$\frac{3}{{n}} \frac{1}{n}$"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("v.sise", "no parameter `sise`"),
        ("f(v)", "used by itself"),
        ("if v.count: y = 1", "its own lines"),
        ("def f():\n    if not v.count:\n        return 1", "add `else`"),
        ("if v.kind > 1:\n    y = 1", "condition `v.kind > 1` fails"),
    ],
)
def test_unrenderable_code_is_rejected(source, message):
    with pytest.raises(ValueError, match=message):
        substitute_code(source, "v", PARAMETERS)


def generate_block(rng, depth):
    lines = [f"log.append({rng.randrange(99)} * v.size)"]
    for _ in range(rng.randrange(3) if depth else 0):
        keywords = ["if", *["elif"] * rng.randrange(3), *["else"] * rng.randrange(2)]
        for keyword in keywords:
            test = rng.choice(["v.count > 2", "v.kind in ('a', 'c')", "x", "x and v.size < 0"])
            lines.append("else:" if keyword == "else" else f"{keyword} {test}:")
            lines += [f"    {line}" for line in [*generate_block(rng, depth - 1), "# end"]]
    return lines


def test_random_branches_behave_as_in_the_source():
    rng = random.Random(0)
    for _ in range(40):
        source, logs = "\n".join(generate_block(rng, 2)), ([], [])
        x = rng.random() < 0.5
        exec(source, {"v": SimpleNamespace(**PARAMETERS), "x": x, "log": logs[0]})
        exec(substitute_code(source, "v", PARAMETERS), {"x": x, "log": logs[1]})
        assert logs[0] == logs[1], source
