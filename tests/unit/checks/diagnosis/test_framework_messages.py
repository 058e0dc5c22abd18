"""Real exceptions of PyTorch and JAX get their explanations."""

import importlib
import re

import numpy as np
import pytest

from d2lmini.checks.diagnosis.exceptions import explain_exception
from d2lmini.checks.diagnosis.frameworks.messages import FRAMEWORK_MESSAGES
from tests.support.parameters import mark_frameworks

SETUP = {
    "torch": "w = torch.ones(2, requires_grad=True); X = torch.ones(3, 2); nn = torch.nn",
    "jax": "X = jnp.ones((3, 2)); key = jax.random.key(0); jit, grad = jax.jit, jax.grad",
}
CRASHES = {
    "torch": {
        "w -= 1": "no_grad",
        "v = (w * w).sum(); v.backward(); v.backward()": "forward pass anew",
        "v = w.exp(); v += 1; v.sum().backward()": "old values",
        "w.detach().sum().backward()": "has no record",
        "w.backward()": "one number",
        "w.numpy()": "NumPy cannot take",
        "np.mean(X)": "NumPy function",
        "torch.tensor([1], requires_grad=True)": "integers",
        "(2 * w).requires_grad = False": "Only a leaf",
        "X @ X.T.double()": "Two dtypes",
        "X @ X": "(3, 2) and (3, 2)",
        "X + X.T": "2 entries and the other 3",
        "torch.ones(2).add_(X)": "shape [2]",
        "X.item()": "tensor of many",
        "bool(X)": "torch.where",
        "torch.exp(1.0)": "given a `float`",
        "nn.Parameter(1.0)": "plain `float`",
        "nn.Linear(2, 1).bias = w": "`bias` is a parameter",
        "nn.Module.__new__(nn.Module).w = nn.Parameter(w)": "super()",
        "torch.optim.SGD([], lr=1)": "no parameters",
        "torch.optim.SGD([2 * w], lr=1)": "Only a leaf",
        "torch.optim.SGD(w, lr=1)": "a list of parameters",
        "torch.optim.SGD(nn.Linear(2, 1), lr=1)": "not the model",
        "len(zip(X, X))": "needs a dataset",
        "X @ X[:, 0]": "(3, 2) cannot multiply a flat tensor of 3",
        "w.grad = 0": "set it to None",
        "w.zero_grad()": "belongs to an optimiser",
        "w.grad.zero_()": "before the first `backward`",
        "0.1 * w.grad": "before the first `backward`",
    },
    "jax": {
        "X[0] = 1": ".at[i]",
        "jit(lambda a: a[a > 0])(X)": "A mask",
        "jit(lambda a: max(a.sum(), 0))(X)": "jnp.maximum",
        "jit(lambda a: np.exp(a))(X)": "in place of `np`",
        "jit(lambda n: range(n))(3)": "whole number",
        "jit(lambda a: float(a.sum()))(X)": "Leave out `float`",
        "grad(lambda a: a)(X)": "shape (3, 2)",
        "grad(lambda a: (a, a))(1.0)": "nothing else",
        "grad(lambda a: 1.0 * a)(1)": "integers",
        "grad(X)": "not its result",
        "jax.vmap(jnp.add)(X, X.T)": "None for each",
        "jax.vmap(jnp.add, (0,))(X, X)": "one entry for each",
        "jax.random.normal(0)": "A random key is needed",
        "jax.random.normal(jax.random.split(key))": "Unpack",
        "key + 1": "no number",
        "X @ X": "has 2 and 3",
        "X + X.T": "(3, 2) and (2, 3)",
        "jnp.max([1.0])": "a `list`",
        "X - {}": "jax.tree.map",
        "jnp.array([X, X.T])": "different shapes",
        "X @ 'w'": "gives its keys",
        "{'w': X}[0]": "no positions",
        "X.at(0)": "square brackets",
        "X[[0, 1]]": "jnp.array",
        "jax.tree.map(max, {'a': 1}, {'b': 1})": "same structure",
    },
}


@pytest.mark.parametrize("framework", mark_frameworks(CRASHES))
def test_each_pattern_matches_a_real_exception(framework):
    names = vars(importlib.import_module(f"d2lmini.{framework}")) | {"np": np}
    unmatched_patterns = set(FRAMEWORK_MESSAGES[framework])
    for code, fragment in CRASHES[framework].items():
        exec(SETUP[framework], names)
        with pytest.raises(Exception) as caught:
            exec(code, names)
        assert fragment in explain_exception(caught.value, names), (code, caught.value)
        text = f"{caught.type.__name__}: {caught.value}"
        unmatched_patterns = {
            pattern for pattern in unmatched_patterns if not re.search(pattern, text)
        }
    assert not unmatched_patterns
