"""Record what an isolated copy of an answer does: each statement, and each expression's value."""

import ast
import copy
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from d2lmini.checks import execution
from d2lmini.checks.diagnosis.mutations.isolation import IsolatedScope
from d2lmini.checks.diagnosis.mutations.nodes import copy_node
from d2lmini.checks.formatting import format_value
from d2lmini.checks.limits import IterationLimitError
from d2lmini.checks.serialization import encode_value, to_numeric_array
from d2lmini.checks.spec import Check
from d2lmini.checks.static_analysis import Definition

MAX_EVENTS = 3000  # in one run
MAX_STEPS = 8
RECORDER_NAME = "_record_event"
RECORDED_EXPRESSIONS = (
    ast.Attribute, ast.BinOp, ast.BoolOp, ast.Call, ast.Compare, ast.IfExp, ast.List, ast.ListComp,
    ast.Name, ast.Subscript, ast.Tuple, ast.UnaryOp, ast.Constant,
)  # fmt: skip

type Event = tuple[ast.AST, Any]  # a statement that starts, or an expression and its value


@dataclass
class Trace:
    events: list[Event] = field(default_factory=list)  # the first `MAX_EVENTS`
    visited: set[ast.AST] = field(default_factory=set)
    iteration_count: int = 0
    parameters: list[ast.arg] = field(default_factory=list)  # of the answer
    mutated_argument: str = ""  # if that ended the trace, which then ends at the statement

    @property
    def is_complete(self) -> bool:
        return len(self.events) < MAX_EVENTS

    def get_value(self, node: ast.AST, end: int | None = None) -> Any:
        """Return the last value of `node` before the event at index `end`, or None."""
        indices = reversed(range(len(self.events) if end is None else end))
        return next((self.events[i][1] for i in indices if self.events[i][0] is node), None)


class Tracer:
    """Runs copies of the definitions in `scope`, as they were when it was created."""

    def __init__(self, scope: IsolatedScope) -> None:
        self.scope = scope
        self._nodes: list[ast.AST] = []
        self._definitions = [self._instrument_node(each) for each in scope.definitions]

    def trace_case(self, check: Check, case: Any, stops_at_mutation: bool = False) -> Trace:
        """Return the trace of `case`. With `stops_at_mutation`, it ends if an argument changes."""
        trace = Trace(parameters=self.scope.definitions[0].args.args)
        first_iteration = self.scope.iteration_count
        arguments: dict[str, tuple[Any, str]] = {}  # each one's value, and how it was encoded

        def record_event(index: int, value: Any = None) -> Any:
            node = self._nodes[index]
            if stops_at_mutation:
                if isinstance(node, ast.arg) and node in trace.parameters:
                    arguments[node.arg] = value, repr(encode_value(value))
                elif isinstance(node, ast.stmt) and not trace.mutated_argument:
                    changed = (
                        k for k, (v, old) in arguments.items() if repr(encode_value(v)) != old
                    )
                    trace.mutated_argument = next(changed, "")
            trace.visited.add(node)
            if len(trace.events) < MAX_EVENTS and not trace.mutated_argument:
                is_mutable = type(value) in (list, dict, set, np.ndarray)
                trace.events.append((node, copy.copy(value) if is_mutable else value))
            return value

        self.scope.variables[RECORDER_NAME] = record_event
        with suppress(Exception, IterationLimitError):  # the verdict is valid without a trace
            with self.scope.define_copy(self._definitions) as answer:
                execution.run_case(check, answer, case)
        trace.iteration_count = self.scope.iteration_count - first_iteration
        return trace

    def _make_record_call(self, node: ast.AST, *value: ast.expr) -> ast.Call:
        self._nodes.append(node)
        index = ast.Constant(len(self._nodes) - 1)
        return ast.Call(ast.Name(RECORDER_NAME, ast.Load()), [index, *value], [])

    def _instrument_node(self, node: Any) -> Any:
        """Return a copy of `node` that calls the recorder. `node` may be a list of nodes."""
        if isinstance(node, list):
            items = []
            for item in node:
                if isinstance(item, ast.stmt):
                    items.append(ast.Expr(self._make_record_call(item)))
                items.append(self._instrument_node(item))
            return items
        if not isinstance(node, ast.AST) or isinstance(node, ast.JoinedStr | ast.arguments):
            return node
        fields = {name: self._instrument_node(value) for name, value in ast.iter_fields(node)}
        if isinstance(node, ast.FunctionDef):
            names = {each: ast.Name(each.arg, ast.Load()) for each in node.args.args}
            fields["body"][:0] = (ast.Expr(self._make_record_call(*pair)) for pair in names.items())
        new = copy_node(node, **fields)
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if is_read and isinstance(new, RECORDED_EXPRESSIONS):
            return self._make_record_call(node, new)
        return new


def find_first_result(trace: Trace, definition: Definition | None) -> Any:
    """Return the first value that the last statement of `definition` returned, or None."""
    last = definition.body[-1] if definition else None
    returned = last.value if isinstance(last, ast.Return) else None
    return next((value for node, value in trace.events if node is returned), None)


def list_steps(trace: Trace) -> list[str]:
    """Return the first numeric value of each operation and call in `trace`."""
    values: dict[str, str] = {}
    for node, value in trace.events:
        is_numeric = hasattr(value, "shape") or isinstance(value, int | float)
        if isinstance(node, ast.BinOp | ast.Call) and is_numeric and len(values) < MAX_STEPS:
            if (text := ast.unparse(node)) not in values and to_numeric_array(value) is not None:
                values[text] = format_value(value)
    return [f"{expression}  is  {value}" for expression, value in values.items()]
