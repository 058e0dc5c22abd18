"""Mutants differ from their solution by one change, and only where the student writes."""

import ast

from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.grading.validation.mutants import iter_mutants

EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "2", "0.5", "True", "x.mean()", "min(x)"]),
    lambda each: st.builds("({} {} {})".format, each, st.sampled_from("+-*/@<"), each),
    max_leaves=6,
)


def test_only_unmarked_solution_lines_are_mutated():
    source = """def scale(x, factor=2):
    ### BEGIN SOLUTION
    print(x + 1)
    x = np.linspace(x, x, 100)
    x = x * 1  # pragma: no mutate
    return x * factor
    ### END SOLUTION"""
    changes = [(each.line_number, each.replacement) for each in iter_mutants(source)]
    assert changes == [(6, "return None"), (6, "x / factor")]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(EXPRESSIONS)
def test_mutants_are_valid_and_distinct(expression):
    source = f"def f(x):\n    return {expression}"
    trees = [ast.dump(ast.parse(each.source)) for each in iter_mutants(source)]
    assert trees and len({*trees, ast.dump(ast.parse(source))}) == len(trees) + 1
