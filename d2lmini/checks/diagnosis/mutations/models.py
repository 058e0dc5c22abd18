"""A `Mutation`, its rank and its location, and what is known of the function that it changes."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any

import numpy as np

from d2lmini.checks.diagnosis.syntax import get_line, quote_node


class Kind(IntFlag):
    """The types that an expression was seen to have. With none set, it never had a value."""

    BOOLEAN = 1
    INTEGER = 2
    FLOAT = 4
    ARRAY = 8  # of numbers
    MATRIX = 16  # an array with two axes or more
    SINGLETON = 32  # an array with one entry
    MASK = 64
    SEQUENCE = 128
    TEXT = 256
    FUNCTION = 512
    OTHER = 1024
    SCALAR = INTEGER | FLOAT
    REAL = FLOAT | ARRAY
    NUMERIC = SCALAR | ARRAY


def classify_value(value: Any) -> Kind:
    match value:
        case bool() | np.bool_():
            return Kind.BOOLEAN
        case int() | np.integer():
            return Kind.INTEGER
        case float() | np.floating():
            return Kind.FLOAT
        case np.ndarray() if value.dtype.kind == "b":
            return Kind.MASK
        case np.ndarray():
            return Kind(
                Kind.ARRAY | Kind.MATRIX * (value.ndim > 1) | Kind.SINGLETON * (value.size == 1)
            )
        case list() | tuple() | range():
            return Kind.SEQUENCE
        case str():
            return Kind.TEXT
    return Kind.FUNCTION if callable(value) else Kind.OTHER


class Rank(IntEnum):
    """If several edits pass, the one with the lowest rank is the likeliest fix."""

    ARRANGE = 0  # the right parts, put together wrongly: brackets, slices, the order of lines
    SWAP = 1
    REMOVE = 2  # or change a shape or a number
    INSERT = 3
    UNLIKELY = 4


@dataclass(slots=True)
class Mutation:
    replacement: Any  # an expression, a statement, or a block of statements
    rank: Rank
    advice: str  # {0}, {1} and so on stand for the source of `quoted_nodes`
    quoted_nodes: tuple[ast.AST, ...]
    is_operator_swap: bool = False


@dataclass(slots=True, eq=False)
class CodeEdit:
    mutation: Mutation
    function: ast.FunctionDef
    statement: ast.AST  # that must run for the edit to have an effect
    container: Any  # the parent's fields, or the list, that holds the old code under `key`
    key: str | int

    @property
    def line(self) -> int:
        return get_line(self.mutation.quoted_nodes[0])

    def format_advice(self, source: str) -> str:
        quotes = (quote_node(node, source) for node in self.mutation.quoted_nodes)
        return self.mutation.advice.format(*quotes)


@dataclass(frozen=True)
class MutationContext:
    arguments: list[str]
    variables: dict[str, Kind]  # the arguments and the local variables
    unread_names: set[str]  # among `variables`
    sources: dict[str, set[str]]  # the variables that each variable is computed from
    global_names: list[str]  # the notebook's variables that it reads
    kinds: dict[ast.AST, Kind]  # of each expression
    namespace: Mapping[str, Any]
