"""JAX answers run as one program where they can, with the results that XLA gives."""

import numpy as np
import pytest

from d2lmini import checks
from d2lmini.checks import jit

# Expressions of a float matrix `x`, a mask `m` and the ints `i`, two of which are out of bounds.
INTERPRETED = [
    "x @ x.T + x.mean(), jnp.sqrt((x**2).sum(0)), jnp.abs(x).max()",
    "x[i], x.at[i].set(1.0), x.at[i].add(x[0]), jax.lax.dynamic_slice(x, (i[0], i[1]), (2, 1))",
    "jnp.where(m, x, 0), x * m, m.sum(), ~m, m.any(0), i @ i, i.astype(float) @ jnp.ones(4)",
    "jnp.sort(i), jnp.argsort(i), jnp.argmax(x), x[::-1], jnp.pad(x, 1), jnp.ones((2, 2))",
    "jax.grad(lambda x: jnp.mean(jnp.where(m, x[i[:1]] - x, 0) ** 2))(x)",
    "jax.random.permutation(jax.random.key(i[0]), 14), jax.random.uniform(jax.random.key(1), (3,))",
]
COMPILED = [
    "jnp.linalg.solve(x.T @ x + jnp.eye(2), x[0])",  # a custom call
    "i // (i * 0)",  # would abort the interpreter
    "jnp.argsort(x.at[0].set(jnp.nan), 0)",
    "x[:0]",
    "x.astype(jnp.bfloat16) * 2",
    "jnp.ones(1000).sum() * x",
    "jax.lax.fori_loop(0, 100_000, lambda _, y: y + 1, x)",
    "jax.jit(lambda x: jax.lax.while_loop(lambda y: y.sum() < 9, lambda y: y + 1, x))(x)",
    "m * (x * jnp.nan)",
]


@pytest.mark.requires("jax")
def test_jitted_recompiles_after_a_helper_changes():
    helpers = {"scale": lambda x: 2 * x}

    def answer(x):
        return {"scaled": helpers["scale"](x)}

    assert checks.jitted(answer, np.ones(2))["scaled"].tolist() == [2, 2]
    helpers["scale"] = lambda x: 3 * x
    assert checks.jitted(answer, np.ones(2))["scaled"].tolist() == [3, 3]


@pytest.mark.requires("jax")
def test_jitted_runs_untraceable_and_printing_functions(capsys):
    assert checks.jitted(lambda x: float(x[0]), np.array([1.5])) == 1.5
    checks.jitted(print, np.array([1.5]))
    assert capsys.readouterr().out == "[1.5]\n"


@pytest.mark.requires("jax")
@pytest.mark.parametrize("expression", INTERPRETED + COMPILED)
def test_jitted_agrees_with_xla_and_compiles_only_if_necessary(expression, monkeypatch):
    import jax

    function = eval(f"lambda x, m, i: ({expression})", {"jax": jax, "jnp": jax.numpy})
    compiled = jax.jit(function)
    monkeypatch.setattr(jit, "_programs", {})
    for seed in range(3):
        rng = np.random.default_rng(seed)
        args = rng.normal(size=(2, 3)).T, rng.random((3, 2)) < 0.5, rng.permutation([0, 2, 7, -9])
        results = map(jax.tree.leaves, (checks.jitted(function, *args), compiled(*args)))
        for actual, expected in zip(*results, strict=True):
            assert isinstance(actual, jax.Array)
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(np.float64(actual), np.float64(expected), 1e-5, 1e-6)
    assert bool(jit._programs) == (expression in COMPILED)


@pytest.mark.requires("jax")
def test_jitted_accepts_keys_and_their_data(capfd):
    import jax

    key = checks.jitted(lambda key: jax.random.split(key)[0], jax.random.key(3))
    assert key == jax.random.split(jax.random.key(3))[0]
    assert checks.jitted(lambda data: data + 1, np.uint32([2**31])).tolist() == [2**31 + 1]
    assert not capfd.readouterr().err
