"""Find the provided cells that cannot change a result, so that they need not run for each student.

A cell can affect later code through a variable, the random state, a library setting or a file.
Variables that occur in one statement may be aliases, so they are treated as one. A notebook that
reads a file, or that could access state in any other way, is run in full.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from d2lmini.common.cell_roles import Role
from d2lmini.grading.autograder.statements import (
    MAX_SOURCE_LENGTH,
    MAX_STATEMENTS,
    Statement,
    analyze_statements,
    find_reachable,
)

# The packages with known side effects. A notebook that imports any other is run in full.
DETERMINISTIC_PACKAGES = {
    *("numpy", "matplotlib", "mpl_toolkits", "math", "statistics", "fractions", "numbers"),
    *("itertools", "functools", "collections", "operator", "copy", "dataclasses", "typing"),
    *("time", "timeit", "warnings"),
}
STOCHASTIC_PACKAGES = {
    *("random", "d2lmini", "tensorflow", "keras", "mxnet", "mindspore", "torch", "jax"),
    *("scipy", "pandas", "sklearn", "statsmodels"),
}
DETERMINISTIC_HELPER_PATTERN = re.compile(
    r"d2lmini\.(checks|widgets|datasets|\w+\.(plt|plot\w*|to_numpy))\b"
)
GLOBAL_GENERATOR_PATTERN = re.compile(r"numpy\.random(?!\.(default_rng|Generator|RandomState)$)")
SETTING_PATTERN = re.compile(
    r"\.(set_|seterr|seed|rc|use$|enable_|disable_|config\b|runtime\b|register)"
    r"|^warnings\.(?!warn$|catch_warnings$)"
)
OPAQUE_NAME_PATTERN = re.compile(
    r"globals|locals|vars|dir|eval|exec|open|setattr|__import__|__builtins__|get_ipython"
    r"|In|Out|_+|_i*\d*|_[iod]h"
)
OPAQUE_ATTRIBUTE_PATTERN = re.compile(
    r"__(globals|dict|class|builtins)__|\w+_frame|f_globals|read(_\w+)?|memmap"
    r"|load(txt|mat|_model|_weights|_parameters|_checkpoint)?|(gen)?from(txt|file)|imread"
)
RANDOM_STATE = "<random state>"  # a pseudo-variable for all global generators


def prune_cells(cells: Mapping[int, tuple[Role, str]]) -> dict[int, str]:
    """Return, by index, the imports, settings and used definitions of each skippable cell.

    `cells` holds roles and sources. A test's source only has to name the variables that it needs.
    """
    if sum(len(source) for _, source in cells.values()) > MAX_SOURCE_LENGTH:
        return {}
    parsed = {index: analyze_statements(source) for index, (_, source) in cells.items()}
    bodies = {index: body for index, body in parsed.items() if body is not None}
    if len(bodies) < len(parsed) or sum(map(len, bodies.values())) > MAX_STATEMENTS:
        return {}
    analysis = AliasAnalysis([each for i in bodies if cells[i][0] != "test" for each in bodies[i]])
    if analysis.is_opaque():
        return {}
    live: set[str] = set()  # the names that later cells use
    skippable = []
    for index, body in reversed(bodies.items()):
        role = cells[index][0]
        if role == "test":  # a check seeds the generators itself
            live |= analysis.find_effects(body).names - {RANDOM_STATE}
            continue
        effects = analysis.find_effects(filter(analysis.has_effects, body))
        uses_live_variable = effects.names & live & analysis.variables
        if role != "given" or effects.changes_settings or uses_live_variable:
            live |= effects.names | analysis.find_effects(body).names - {RANDOM_STATE}
        else:
            skippable.append(index)
    return {index: analysis.extract_declarations(bodies[index], live) for index in skippable}


@dataclass(frozen=True)
class Effects:
    names: set[str]  # that may be read or changed
    changes_settings: bool


class AliasAnalysis:
    """A flow-insensitive analysis of which of a notebook's global names may share state."""

    def __init__(self, statements: list[Statement]) -> None:
        self.statements = statements
        self.modules: dict[str, set[str]] = defaultdict(set)
        self._dotted_names: dict[Statement, list[str]] = {}
        self.definitions: dict[str, list[Statement]] = defaultdict(list)
        for statement in statements:
            for name, module in statement.imports:
                self.modules[name].add(module)
            if statement.is_definition:
                for name in statement.binds:
                    self.definitions[name].append(statement)
        self.variables = {RANDOM_STATE}  # the names that can carry state from cell to cell
        for statement in statements:
            self.variables |= statement.mutates & self.definitions.keys()
            is_function = statement.text.startswith(("def ", "class "))
            if statement.is_definition and is_function and len(statement.binds) > 1:
                self.variables |= statement.binds  # it has a `global` declaration
            elif not (statement.is_definition or statement.is_import):
                self.variables |= statement.binds - {"_"}
        # While this is empty, `find_effects` follows only definitions.
        self.statements_by_variable: dict[str, list[Statement]] = {}
        accesses = defaultdict(list)
        for statement in filter(self.has_effects, statements):
            for name in self.find_effects([statement]).names & self.variables - {RANDOM_STATE}:
                accesses[name].append(statement)
        self.statements_by_variable = accesses

    def is_opaque(self) -> bool:
        """Return whether the notebook may access state that this analysis cannot track."""
        packages = {name.partition(".")[0] for names in self.modules.values() for name in names}
        if "*" in self.modules or not packages <= DETERMINISTIC_PACKAGES | STOCHASTIC_PACKAGES:
            return True
        reads = set().union(*(each.reads for each in self.statements))
        members = set().union(*map(_list_member_names, self.statements))
        mutated = set().union(*(each.mutates for each in self.statements))
        return (
            any(map(OPAQUE_NAME_PATTERN.fullmatch, reads))
            or any(map(OPAQUE_ATTRIBUTE_PATTERN.fullmatch, members))
            or not mutated.isdisjoint({"cls", "type", *self.modules})
        )

    def has_effects(self, statement: Statement) -> bool:
        """Return False if `statement` is an import, a setting or a stateless definition."""
        if statement.is_import or statement.is_definition:
            return not statement.binds.isdisjoint(self.variables)
        names = self._resolve_dotted_names(statement) if statement.is_plain_call else []
        return not any(map(SETTING_PATTERN.search, names))

    def find_effects(self, statements: Iterable[Statement]) -> Effects:
        """Return what `statements`, or the functions that they use, may read or change."""
        nodes: set[Statement | str] = find_reachable(statements, self._get_successors)
        names = {node for node in nodes if isinstance(node, str)}
        reached = (node for node in nodes if isinstance(node, Statement))
        members = {name for each in reached for name in self._resolve_dotted_names(each)}
        if any(map(_may_use_random_state, members)):
            names.add(RANDOM_STATE)
        return Effects(names, any(map(_may_change_settings, members)))

    def extract_declarations(self, body: Iterable[Statement], live_names: set[str]) -> str:
        """Return the source of the imports, settings and definitions of `live_names` in `body`."""
        pure = (each for each in body if not self.has_effects(each))
        return "\n".join(s.text for s in pure if not s.is_definition or s.binds & live_names)

    def _get_successors(self, node: Statement | str) -> Iterable[Statement | str]:
        if isinstance(node, Statement):
            return node.reads | node.binds
        return self.definitions.get(node, []) + self.statements_by_variable.get(node, [])

    def _resolve_dotted_names(self, statement: Statement) -> list[str]:
        """Return the module members that `statement` uses, such as "numpy.random.seed"."""
        if statement not in self._dotted_names:
            parts = (name.partition(".") for name in statement.dotted_names)
            self._dotted_names[statement] = [
                m + dot + rest for root, dot, rest in parts for m in self.modules.get(root, ())
            ]
        return self._dotted_names[statement]


def _list_member_names(statement: Statement) -> list[str]:
    return [*statement.attributes, *(name.rpartition(".")[2] for _, name in statement.imports)]


@lru_cache(maxsize=1024)
def _may_change_settings(qualified_name: str) -> bool:
    # Seeding changes only the random state, which is tracked as a variable.
    return bool(SETTING_PATTERN.search(qualified_name)) and not qualified_name.endswith(".set_seed")


@lru_cache(maxsize=1024)
def _may_use_random_state(qualified_name: str) -> bool:
    if qualified_name.partition(".")[0] in DETERMINISTIC_PACKAGES:
        return bool(GLOBAL_GENERATOR_PATTERN.match(qualified_name))
    return not DETERMINISTIC_HELPER_PATTERN.match(qualified_name)
