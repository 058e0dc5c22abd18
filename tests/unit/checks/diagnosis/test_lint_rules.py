"""Each rule that reads code names its mistake, and is silent on the corrected code."""

import ast
import textwrap

import pytest

from d2lmini.checks.diagnosis import lint_rules

STEP = "for X, y in data:\n opt.zero_grad()\n f(X, y).backward()\n opt.step()"
TOTAL = "total = 0\nfor x in xs:\n total += x**2\nreturn total"
INDEXED = "for i in range(len(xs)):\n f(xs[i])"


def list_findings(body):
    [definition] = ast.parse(f"def answer():\n{textwrap.indent(body, ' ')}").body
    rules = lint_rules.iter_definite_findings, lint_rules.iter_probable_findings
    return [text for rule in rules for _, text in rule(definition)]


@pytest.mark.parametrize(
    ("right", "old", "new", "fragment"),
    [
        (STEP, "f(X, y)", "f(features, labels)", "never uses the variables `(X, y)`"),
        (TOTAL, "+=", "=", "only the last one counts"),
        (TOTAL, "total = 0\nfor x in xs:", "for x in xs:\n total = 0", "belongs before the loop"),
        (TOTAL, "total += x", "total + x", "thrown away"),
        ("for p in ps:\n p -= 1", "p -= 1", "p = p - 1", "only points the loop variable"),
        ("for _ in xs:\n w = f(w)", "w = ", "new_w = ", "`w` never changes in the loop"),
        (INDEXED, "range(", "range(1, ", "skips index 0"),
        (INDEXED, "len(xs)", "len(xs) - 1", "stops one short"),
        ("for i in range(1, n):\n f(xs[i - 1])", " - 1", "", "skips index 0"),
        ("for x in xs[:]:\n xs.remove(x)", "[:]", "", "skips or repeats items"),
        ("for i in rows[::-1]:\n X = np.delete(X, i, 0)", "[::-1]", "", "moves the later rows up"),
        ("return a == 1 or a == 2", "a == 2", "2", "nothing is compared with `2`"),
        ("for _ in range(n):\n net.fit(data, epochs=1)", "=1", "=n", "repeats that call"),
        ("return vmap(lambda row: f(row))(X)", "f(row)", "f(X)", "receives `row` and never uses"),
        ("for i in range(n - 1, -1, -1):\n f(xs[i])", "-1, -1", "0, -1", "stops before index 0"),
        ("return np.isnan(x)", "np.isnan(x)", "x == np.nan", "cannot find a NaN"),
    ],
)  # fmt: skip
def test_rule_tells_the_mistake_from_its_correction(right, old, new, fragment):
    assert list_findings(right) == []
    assert any(fragment in text for text in list_findings(right.replace(old, new)))
