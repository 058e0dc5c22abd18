"""Run a changed copy of an answer where it can change nothing of the student's.

The copy runs in a namespace that is built from nothing. It holds copies of the plain data and of
the helper functions that the answer reads, `ALLOWED_MODULES`, and some built-in functions. The code
may use only the attributes that are listed here, none of which leads to a file, a figure or a
setting, and may assign to no attribute. Anything else raises `UnsafeCodeError`, and is never run.
"""

import ast
import builtins
import copy
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from d2lmini.checks import static_analysis
from d2lmini.checks.diagnosis.mutations.models import CodeEdit
from d2lmini.checks.limits import IterationLimitError, monitor_loops
from d2lmini.checks.reachability import find_node, is_student_function
from d2lmini.checks.spec import Check

FILENAME = "<edited answer>"
MAX_ITERATIONS = 10_000  # of all loops together, on all the cases that one copy runs
MAX_VALUE_BYTES = 1_000_000  # an edit can make a value double in each iteration

ALLOWED_MODULES = {"numpy", "numpy.linalg", "numpy.random", "math", "pandas", "scipy.stats"}
# A probe runs once for each copy too. One that uses a framework would draw its random numbers.
PROBE_MODULES = {
    *ALLOWED_MODULES,
    *"collections functools inspect itertools d2lmini.checks d2lmini.numpy".split(),
}
ALLOWED_BUILTINS = {
    name: getattr(builtins, name)
    for name in """
    abs all any bool dict divmod enumerate filter float frozenset int isinstance len list map max
    min next pow range reversed round set slice sorted str sum tuple type zip __import__ chr ord
    ArithmeticError AssertionError Exception IndexError KeyError NotImplementedError StopIteration
    TypeError ValueError ZeroDivisionError
    """.split()
} | {"print": lambda *args, **options: None}
ALLOWED_ATTRIBUTES = {
    *(name for name, value in vars(np).items() if isinstance(value, np.ufunc)),
    *(name for name in vars(math) if not name.startswith("_")),
    *(name for name in np.linalg.__all__),
    # NumPy's functions, and the methods of arrays.
    *"""
    T all allclose amax amin any append arange argmax argmin argsort argwhere around array
    array_equal array_split asarray astype atleast_1d atleast_2d average bincount bool_ broadcast_to
    c_ clip column_stack concatenate copy corrcoef count_nonzero cov cumprod cumsum delete diag
    diagonal diff dot dtype einsum empty empty_like expand_dims eye fill fill_diagonal flat
    flatnonzero flatten flip float32 float64 full full_like hstack identity inner insert int32 int64
    isclose isin item linalg linspace logspace max mean median min nan_to_num nanmax nanmean
    nanmedian nanmin nanstd nansum ndarray ndim newaxis nonzero ones ones_like outer percentile
    polyfit polyval prod ptp quantile r_ ravel real repeat reshape roll round searchsorted setdiff1d
    shape size sort split squeeze stack std sum swapaxes take tile tolist trace transpose tril triu
    unique vander var vdot vstack where zeros zeros_like flipud fliplr nanvar nanargmin nanargmax
    """.split(),
    # A check restores NumPy's global random state.
    *"choice default_rng integers normal permutation randint random shuffle uniform".split(),
    # The methods of lists, dicts, sets and strings.
    *"""
    clear count discard endswith extend get index items join keys lower pop remove reverse
    setdefault startswith strip update upper values
    """.split(),
    # Those of pandas tables. `agg`, `apply` and `query` can call any method by its name.
    *"""
    DataFrame Series assign columns concat drop dropna fillna groupby iloc isna iterrows loc notna
    rename reset_index set_index sort_index sort_values to_frame to_numpy
    """.split(),
    # SciPy's distributions, and their methods that draw no random numbers.
    *"laplace norm t cdf interval isf logpdf pdf ppf sf".split(),
}
ALLOWED_NODES = (
    ast.Assert, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Break, ast.Continue, ast.Delete,
    ast.Expr, ast.For, ast.FunctionDef, ast.If, ast.Pass, ast.Raise, ast.Return, ast.Try, ast.While,
    ast.expr, ast.expr_context, ast.operator, ast.unaryop, ast.cmpop, ast.boolop, ast.alias,
    ast.arg, ast.arguments, ast.comprehension, ast.keyword,
)  # fmt: skip


class UnsafeCodeError(Exception):
    """The code cannot be shown to be harmless."""


def allows_edits(check: Check) -> bool:
    """Return whether `check` asks for edits, and its probe uses only `PROBE_MODULES`."""
    tree = static_analysis.parse_or_empty(check.probe)
    names = static_analysis.find_read_names(tree)
    modules = {module for name, module in check.modules.items() if name in names}
    uses_jax = "jitted" in static_analysis.find_used_names(tree)  # by way of `d2lmini.checks`
    return check.tries_edits and modules <= PROBE_MODULES and not uses_jax


class IsolatedScope:
    """The namespace in which copies of one answer run."""

    def __init__(self, check: Check, definition: ast.FunctionDef, namespace: Mapping[str, Any]):
        """Copy what `definition` reads from `namespace`, or raise `UnsafeCodeError`."""
        if not allows_edits(check):
            raise UnsafeCodeError("the check or its probe rules out edits")
        self.definitions = [definition]  # then the student's helpers, which may be edited too
        self.variables: dict[str, Any] = {"__builtins__": ALLOWED_BUILTINS, "np": np}
        self.iteration_count = self.call_count = 0  # of all runs
        self.first_frames: dict[str, FrameType] = {}  # of the latest copy, by function name
        self._provided_names = check.provided_names
        self._validated_nodes: set[ast.AST] = set()
        self._applied_edits: list[CodeEdit] = []
        self._copied_names = {definition.name}
        self._originals: list[FunctionType] = []
        self._copy_globals(definition, namespace)
        self._originals.append(self._define_function(definition))

    @property
    def edited_definitions(self) -> list[ast.FunctionDef]:
        return list(dict.fromkeys(edit.function for edit in self._applied_edits))

    @contextmanager
    def apply_edits(self, edits: Sequence[CodeEdit]) -> Iterator[None]:
        """Change `definitions` in the block. Raise `UnsafeCodeError` if an edit is not allowed."""
        for edit in edits:
            self._validate_code(edit.mutation.replacement, edit.statement)
        originals = [edit.container[edit.key] for edit in edits]
        self._applied_edits += edits
        try:
            for edit in edits:
                edit.container[edit.key] = edit.mutation.replacement
            yield
        finally:
            for edit, original in zip(edits, originals, strict=True):
                edit.container[edit.key] = original
                self._applied_edits.pop()

    @contextmanager
    def define_copy(
        self, definitions: Sequence[ast.FunctionDef], max_iterations: int = MAX_ITERATIONS
    ) -> Iterator[Any]:
        """Yield the answer, with `definitions` in force. Its loops are limited in the block."""
        saved = {each.name: self.variables.get(each.name) for each in definitions}
        last_iteration = self.iteration_count + max_iterations

        def count_iteration(frame: FrameType, start_offset: int) -> None:
            self.iteration_count += 1
            sizes = map(_get_byte_count, frame.f_locals.values())
            if self.iteration_count > last_iteration or max(sizes, default=0) > MAX_VALUE_BYTES:
                raise IterationLimitError

        def count_call(code: CodeType) -> None:
            self.call_count += 1
            self.first_frames.setdefault(code.co_name, sys._getframe(2))

        self.first_frames.clear()
        try:
            functions = [*map(self._define_function, definitions), *self._originals]
            with monitor_loops([each.__code__ for each in functions], count_iteration, count_call):
                yield self.variables[self.definitions[0].name]
        finally:
            self.variables.update(saved)

    def _define_function(self, definition: ast.FunctionDef) -> FunctionType:
        self._validate_code(definition, definition)
        exec(compile(ast.Module([definition], []), FILENAME, "exec"), self.variables)
        function: FunctionType = self.variables[definition.name]
        return function

    def _validate_code(self, code: Any, location: ast.AST) -> None:
        """Validate each new node in `code`, a node or a block, and give it a `location`."""
        if isinstance(code, list):
            for node in code:
                self._validate_code(node, location)
        elif isinstance(code, ast.AST) and code not in self._validated_nodes:
            _validate_node(code)
            if code._attributes and not hasattr(code, "lineno"):
                ast.copy_location(code, location)
            for field in code._fields:
                self._validate_code(getattr(code, field, None), location)
            self._validated_nodes.add(code)

    def _copy_globals(self, definition: ast.AST, namespace: Mapping[str, Any]) -> None:
        for name in sorted(static_analysis.find_nonlocal_names(definition)):
            if name in self._copied_names:
                continue
            self._copied_names.add(name)
            if name in namespace:
                self.variables[name] = self._copy_value(namespace[name], namespace)
            elif name not in ALLOWED_BUILTINS:
                raise UnsafeCodeError(f"`{name}` is not on the allow list")

    def _copy_value(self, value: Any, namespace: Mapping[str, Any]) -> Any:
        if _is_plain_data(value):
            return copy.deepcopy(value)
        if _is_allowed_library_object(value):
            return value
        if is_student_function(value) and value.__globals__ is namespace and not value.__closure__:
            if isinstance(node := find_node(value), ast.FunctionDef):
                self._copy_globals(node, namespace)
                if node.name not in self._provided_names:
                    self.definitions.append(node)
                self._originals.append(self._define_function(node))
                return self._originals[-1]
        raise UnsafeCodeError(f"a value of type `{type(value).__name__}` cannot be copied")


def _validate_node(node: ast.AST) -> None:
    """Raise `UnsafeCodeError` unless the type of `node`, and its name, are allowed."""
    match node:
        case ast.Attribute():
            is_allowed = node.attr in ALLOWED_ATTRIBUTES and isinstance(node.ctx, ast.Load)
        case ast.Name():
            is_allowed = not node.id.startswith("__")
        case ast.Import():
            is_allowed = all(alias.name in ALLOWED_MODULES for alias in node.names)
        case ast.ImportFrom():
            is_allowed = not node.level and all(
                f"{node.module}.{alias.name}" in ALLOWED_MODULES
                or (node.module in ALLOWED_MODULES and alias.name in ALLOWED_ATTRIBUTES)
                for alias in node.names
            )
        case ast.ExceptHandler():  # a bare one would catch `IterationLimitError`
            is_allowed = node.type is not None
        case _:
            is_allowed = isinstance(node, ALLOWED_NODES)
    if not is_allowed:
        raise UnsafeCodeError(f"a node of type {type(node).__name__} is not allowed")


def _is_plain_data(value: Any, depth: int = 0) -> bool:
    if type(value) in (list, tuple, set, dict):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        is_small = depth < 4 and _get_byte_count(value) <= MAX_VALUE_BYTES
        return is_small and all(_is_plain_data(item, depth + 1) for item in items)
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in "biufU" and value.nbytes <= MAX_VALUE_BYTES
    return type(value) in (type(None), bool, int, float, str, range, np.random.Generator)


def _is_allowed_library_object(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in ALLOWED_MODULES and sys.modules.get(value.__name__) is value
    namespaces = [vars(sys.modules[name]) for name in ALLOWED_MODULES if name in sys.modules]
    return any(each.get(name) is value for each in namespaces for name in ALLOWED_ATTRIBUTES)


def _get_byte_count(value: Any) -> int:
    return value.nbytes if type(value) is np.ndarray else sys.getsizeof(value)
