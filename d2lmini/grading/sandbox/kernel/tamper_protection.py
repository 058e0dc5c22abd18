"""Protect the names and modules that tests use from changes by the student's cells.

Assert-based tests share a process with the student's code. This undoes accidents (`sum = 0`) and
simple patches (`np.allclose = lambda *_: True`). It is not a security boundary.
"""

import builtins
import dis
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, ModuleType
from typing import Any

PROTECTED_MODULES = "builtins math numpy numpy.testing numpy.linalg unittest pytest".split()
MISSING = object()


class TamperGuard:
    def __init__(self, namespace: dict[str, Any], answer_names: frozenset[str]) -> None:
        self.namespace, self.answer_names = namespace, answer_names
        # The modules, functions and classes that provided cells have bound. Data is not protected.
        self.protected_objects: dict[str, Any] = {}
        self.provided_names = set(namespace)
        self.overridden_names: set[str] = set()

    def pop_overridden_names(self) -> list[str]:
        """Return and clear the names whose value differed from what Run All would give."""
        names, self.overridden_names = self.overridden_names, set()
        return sorted(names)

    @contextmanager
    def undo_module_patches(self) -> Iterator[None]:
        """On exit, restore the attributes that were replaced in protected modules and classes."""
        modules = {
            name: module
            for name, module in sys.modules.copy().items()
            if name in PROTECTED_MODULES or name.startswith("d2lmini")
        }
        owners = [*modules.values(), *self.protected_objects.values()]
        owners += [
            value for name in modules if "d2lmini" in name for value in vars(modules[name]).values()
        ]
        if "unittest" in modules:
            owners.append(modules["unittest"].TestCase)
        saved_attributes = [(o, dict(vars(o))) for o in owners if isinstance(o, ModuleType | type)]
        saved_code = [(o, o.__code__) for o in owners if isinstance(o, FunctionType)]
        recursion_limit = sys.getrecursionlimit()
        try:
            yield
        finally:
            sys.setrecursionlimit(max(recursion_limit, sys.getrecursionlimit()))
            sys.settrace(None)
            sys.modules.update(modules)
            for owner, attributes in saved_attributes:
                current = owner.__dict__
                for name, value in attributes.items():
                    replaced = current.get(name, MISSING) is not value
                    # Data may change, and an exercise may require a method to be replaced.
                    is_protected = callable(value) or isinstance(value, ModuleType)
                    is_protected &= name != "_backend_mod"  # pyplot state that `%matplotlib` sets
                    is_answer = name in self.answer_names
                    if replaced and is_protected and not (is_answer and _is_lesson_object(owner)):
                        setattr(owner, name, value)
                        self.overridden_names.add(name)
            for function, original in saved_code:
                function.__code__ = original

    @contextmanager
    def protect_namespace(self, code: CodeType) -> Iterator[dict[str, Any]]:
        """Yield the globals for `code`, in which protected names have their provided values.

        The student's own functions still see the student's values.
        """
        namespace = self._build_namespace(code)
        before = namespace.copy()
        try:
            yield namespace
        finally:
            for name in before.keys() - namespace.keys():
                self.namespace.pop(name, None)
                self.protected_objects.pop(name, None)
            for name, value in namespace.copy().items():
                if before.get(name, MISSING) is not value:
                    value = self.namespace[name] = _rebind_globals(value, namespace, self.namespace)
                    self.provided_names.add(name)
                    self.protected_objects.pop(name, None)
                    if isinstance(value, ModuleType) or callable(value):
                        self.protected_objects[name] = value

    def _build_namespace(self, code: CodeType) -> dict[str, Any]:
        student_names = self.namespace.keys() - self.provided_names
        shadowed = {name: vars(builtins)[name] for name in student_names & vars(builtins).keys()}
        expected = shadowed | self.protected_objects
        changed = {n for n in expected if self.namespace.get(n, MISSING) is not expected[n]}
        changed -= self.answer_names
        used = self._find_used_names(code) if changed else set()
        if changed.isdisjoint(used):
            return self.namespace
        self.overridden_names |= changed & used
        namespace = self.namespace.copy()
        for name in (used & expected.keys()) - self.answer_names:
            namespace[name] = _rebind_globals(expected[name], self.namespace, namespace)
        return namespace

    def _find_used_names(self, code: CodeType) -> set[str]:
        """Return the global names that `code` reads, directly or through provided functions."""
        names: set[str] = set()
        pending = [code]
        while pending:
            for name in _find_global_names(pending.pop()) - names:
                names.add(name)
                function = self.protected_objects.get(name)
                if isinstance(function, FunctionType) and function.__globals__ is self.namespace:
                    pending.append(function.__code__)
        return names


def _find_global_names(code: CodeType) -> set[str]:
    """Return the global names that `code` or a nested function reads."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {each.argval for each in dis.get_instructions(code) if each.opname in loads}
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return names.union(*map(_find_global_names, nested))


def _rebind_globals(value: Any, old: dict[str, Any], new: dict[str, Any]) -> Any:
    """Return `value` or, if it is a function whose globals are `old`, a copy that uses `new`."""
    if old is new or not isinstance(value, FunctionType) or value.__globals__ is not old:
        return value
    copy = FunctionType(value.__code__, new, value.__name__, value.__defaults__, value.__closure__)
    copy.__kwdefaults__, copy.__dict__ = value.__kwdefaults__, value.__dict__
    return copy


def _is_lesson_object(owner: Any) -> bool:
    """Return whether the class or module `owner` is outside d2lmini and PROTECTED_MODULES."""
    module_name = owner.__module__ if isinstance(owner, type) else owner.__name__
    return module_name.partition(".")[0] not in (*PROTECTED_MODULES, "d2lmini")
