"""Reading code without running it."""

import ast
import inspect

import pytest

from d2lmini.checks import comparison, serialization, static_analysis


@pytest.mark.parametrize("module", [comparison, serialization, static_analysis])
def test_list_nodes_has_the_nodes_and_order_of_ast_walk(module):
    tree = ast.parse(inspect.getsource(module) + "\nglobal a\n{**a}\nlambda *, b: b")
    assert static_analysis.list_nodes(tree) == list(ast.walk(tree))
