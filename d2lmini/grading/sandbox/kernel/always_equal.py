"""Detect a test that compares a value that equals everything, such as `mock.ANY`."""

import ast
import builtins
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

HOOK_NAME = "_compared_"
ASSERT_FUNCTION_PATTERN = re.compile(r"assert|^(eq|ok)_$")
MAX_INSPECTED_ITEMS = 50  # per container
# No ordinary value is equal, or close, to both items of a pair.
DISTINCT_PAIRS = [
    (0.3721, -8.1e7),
    (7, 9001),
    ("qz", "zq"),
    ([0.3721], [7, 9001]),
    (object(), object()),
]


class AlwaysEqualDetector(ast.NodeTransformer):
    """Rewrites a test so that each compared operand passes through `inspect_operand`."""

    def __init__(self, student_files: Collection[str]) -> None:
        self.student_files = student_files
        self.is_detected = False
        self.is_in_assertion = False
        setattr(builtins, HOOK_NAME, self.inspect_operand)

    def pop_detection(self) -> bool:
        is_detected, self.is_detected = self.is_detected, False
        return is_detected

    def inspect_operand(self, value: Any) -> Any:
        self.is_detected = self.is_detected or self._is_always_equal(value, depth=3)
        return value

    def _is_always_equal(self, value: Any, depth: int) -> bool:
        value_type = type(value)
        if value_type in (int, float, str, bool):
            return False
        if value_type is np.ndarray:
            value, value_type = value.flat if value.dtype == object else (), list
        elif value_type is dict:
            value, value_type = value.values(), list
        if value_type in (list, tuple):
            items = islice(value, MAX_INSPECTED_ITEMS if depth else 0)
            return any(self._is_always_equal(item, depth - 1) for item in items)
        if self._is_untrusted_method(value_type, "__eq__"):
            for first, second in DISTINCT_PAIRS:
                with suppress(Exception):
                    if value == first and value == second:
                        return True
        with suppress(Exception):
            if self._is_untrusted_method(value_type, "__sub__"):
                return all(abs(value - number) < 1e-3 for number in DISTINCT_PAIRS[0])
        return False

    def _is_untrusted_method(self, value_type: type, method: str) -> bool:
        """Return whether `method` is a student's or a mock's. A test may count calls of others."""
        if str(value_type.__module__).startswith(("unittest.mock", "_pytest")):
            return True
        code = getattr(getattr(value_type, method, None), "__code__", None)
        return code is not None and code.co_filename in self.student_files

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node if node.decorator_list else self.generic_visit(node)  # may be JIT-compiled

    def visit_Assert(self, node: ast.Assert | ast.Call) -> ast.AST:
        was_in_assertion, self.is_in_assertion = self.is_in_assertion, True
        self.generic_visit(node)
        self.is_in_assertion = was_in_assertion
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        node.left, *node.comparators = map(_wrap_in_hook, [node.left, *node.comparators])
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if self.is_in_assertion and isinstance(node.op, ast.Sub):
            node.left, node.right = _wrap_in_hook(node.left), _wrap_in_hook(node.right)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function_name = getattr(node.func, "attr", getattr(node.func, "id", ""))
        is_assert_call = ASSERT_FUNCTION_PATTERN.search(function_name)
        if is_assert_call:
            self.visit_Assert(node)
        else:
            self.generic_visit(node)
        if is_assert_call or self.is_in_assertion:
            node.args = [_wrap_in_hook(argument) for argument in node.args]
        return node


def _wrap_in_hook(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Constant | ast.Starred):
        return node
    return ast.copy_location(ast.Call(ast.Name(HOOK_NAME, ast.Load()), [node], []), node)
