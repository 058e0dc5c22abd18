"""The causes that the source of an untraced answer shows, and the lines that advice gets."""

# ruff: noqa: E501

import ast
import textwrap

import numpy as np
import pytest

from d2lmini.checks import spec
from d2lmini.checks.diagnosis.frameworks import code_rules, training_rules
from tests.support.sample_answers import load_sample_answers
from tests.unit.checks.diagnosis.test_diagnosers import get_verdict
from tests.unit.checks.spread_exercise import compile_check

STEP = "for X, y in loader:\n opt.zero_grad()\n f(X, y).backward()\n opt.step()"
TAPE = "with tf.GradientTape() as t:\n p = net(X)\n loss = f(p)\ng = t.gradient(loss, [w, b])"
KEYS = "for _ in range(3):\n key, k = split(key)\n get_batches(k)"
EPOCHS = "for _ in range(epochs):\n for X, y in loader:\n  step(X, y)"
ROWS = "for row in X:\n s = 0\n for x in row:\n  s += x\n out.append(s)"
CHOICE = "if a == 1:\n o = f()\nelif a == 2:\n o = g()\nelse:\n o = h()"
HISTORY = compile_check("""
@checks.define("0.3", "decay")
def _check(check):
    check.cases((1.37, 0.71, 3), (2.93, 0.37, 4), (0.59, 0.83, 2))
    check.tries_edits = False

    @check.probe
    def probe(decay, value, factor, count):
        def scale(value):
            checks.require(isinstance(value, float), "`scale` takes a float.")
            return factor * value

        values, last = checks.call(decay, value, scale, count)
        checks.require(isinstance(values, list), "Return a list.", at="^return")
        return {"the values": values, "the last value": last}

    @check.right("")
    def decay(value, scale, count):
        values = []
        for _ in range(count):
            values.append(value)
            value = scale(value)
        return values, value

    check.wrong("One step too many is taken.", {"(count)": "(count + 1)"}, at=r"range\\(")
checks.verdict("0.3", "decay")
""")["check"]
DECAY = "values = []\nfor _ in range(count):\n    values.append(value)\n    value = scale(value)\nreturn values, value"


def list_findings(source, with_suspects=False):
    module = ast.parse(source)
    findings = [
        *training_rules.iter_training_findings(module),
        *code_rules.iter_certain_findings(module, module),
        *(code_rules.iter_suspect_findings(module, {"np": np}) if with_suspects else []),
    ]
    return [text for _, text in findings]


@pytest.mark.parametrize(
    ("right", "old", "new", "fragment"),
    [
        (STEP, " opt.zero_grad()\n", "", "nothing in its loop clears them"),
        (STEP, "\n opt.step()", "\nopt.step()", "`opt.step()` is outside the loop"),
        (STEP, "for X, y in loader:\n opt.zero_grad()", "opt.zero_grad()\nfor X, y in loader:", "`opt.zero_grad()` is outside the loop"),
        (STEP, "opt.zero_grad()\n f(X, y).backward()", "f(X, y).backward()\n opt.zero_grad()", "clears the gradients after"),
        (STEP, "f(X, y).backward()\n opt.step()", "opt.step()\n f(X, y).backward()", "comes before `backward`"),
        (TAPE, "\n loss", "\nloss", "`loss = f(p)` is computed outside the `with` block"),
        (TAPE, "with tf.GradientTape() as t:\n p = net(X)", "p = net(X)\nwith tf.GradientTape() as t:", "The forward pass `net(X)`"),
        (TAPE, "\ng =", "\n for _ in xs: g =", "can be used once"),
        (TAPE, "loss, [w, b]", "[w, b], loss", "the arguments are swapped"),
        (TAPE, "[w, b]", "w, b", "in one list"),
        (KEYS, "key, k =", "_, k =", "splits the same `key`"),
        (KEYS, "key, k = split(key)\n get_batches(k)", "get_batches(key)", "gets the same key"),
        (EPOCHS, "_ in range(epochs):\n for X, y in loader", "X, y in loader:\n for _ in range(epochs)", "on one minibatch"),
        ("a, b = [], []", "a, b = [], []", "a = b = []", "only one container"),
        ("opt.learning_rate = 1", "learning_rate", "lr", "never reads"),
        ("w = p['w'].at[0].set(1)", "w = ", "", "thrown away"),
        ("step = tf.function(step)", "step = ", "", "thrown away"),
        ("np.random.shuffle(rows)", "np", "rows = np", "works in place"),
        ("return flag == True", "True", "'True'", "compares with a string"),
        ("tf.Variable(w, dtype=tf.float32)", "dtype=", "", "`trainable`"),
        ("return tf.reshape(t, (-1, 1))", "(-1, 1)", "-1, 1", "one argument"),
        ("opt.apply_gradients(zip(g, net.trainable_variables))", "g, net.trainable_variables", "net.trainable_variables, g", "gradients come first"),
        ("return np.split(rows, cuts)", "cuts", "batch_size", "makes `batch_size` pieces"),
        ("def f():\n return g()\nreturn f()", "return g", "g", "`f` ends at `g()` with no `return`"),
        (CHOICE, "elif", "if", "Use `elif`"),
        (ROWS, "for row in X:\n s = 0", "s = 0\nfor row in X:", "not reset in this loop"),
        (ROWS, "s += x", "s += x\n  s /= n", "divides the earlier result again"),
        ("for _ in xs:\n part = []\n out.extend(part)", "extend", "append", "a whole list as one item"),
        ("for _ in xs:\n out += f()\nreturn out", "+=", "=", "only the last iteration's"),
        ("for i in range(len(xs)):\n f(xs[i])", "[i]", "[0]", "never uses its index `i`"),
        ("return np.linspace(start, stop)", "start, stop", "stop, start", "`stop` in the position of `start`"),
    ],
)  # fmt: skip
def test_rule_tells_the_mistake_from_its_correction(right, old, new, fragment):
    source = f"def answer():\n{textwrap.indent(right, ' ')}"
    assert list_findings(source, with_suspects=True) == []
    source = f"def answer():\n{textwrap.indent(right.replace(old, new), ' ')}"
    assert any(fragment in text for text in list_findings(source, with_suspects=True))


@pytest.mark.parametrize("number", ["04", "05", "06", "07", "08", "15", "16", "17"])
def test_certain_rules_find_nothing_in_right_answers(number):
    sources = [source for _, source, fragment in load_sample_answers(number) if fragment is None]
    assert sources and [text for source in sources for text in list_findings(source)] == []


@pytest.mark.parametrize(
    ("old", "new", "start"),
    [
        ("(count)", "(count + 1)", "Line 3, `for _ in range(count + 1):`: One step too many"),
        ("(count):", "(count + 1):\n    range(0), 1\n    range(0), 2", "One step too many"),
        ("return values", "return tuple(values)", "Line 6, `return tuple(values), value`: Return a"),
        ("scale(value)", "scale(values)", "Line 5, `value = scale(values)`: `scale` takes a float"),
        ("return values, value", "if count > 9:\n    return 0", "Line 6: The function ends at `if"),
        # The values are those of a step too many, which the right last value rules out.
        ("return values,", "return [*values, value],", "Line 4, `values.append(value)`: Your list has"),
    ],
)  # fmt: skip
def test_advice_gets_its_line_unless_that_is_unclear(old, new, start):
    check = spec.Check(**HISTORY | {"arguments": ["value", "scale", "count"]})
    assert get_verdict(check, DECAY.replace(old, new)).startswith(start)


def test_verdict_with_no_cause_says_which_items_are_right():
    check = spec.Check(**HISTORY | {"arguments": ["value", "scale", "count"]})
    verdict = get_verdict(check, f"{DECAY} + values[0]")
    assert "Your code gets the values right, but the last value wrong." in verdict
