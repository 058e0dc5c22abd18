"""What import-linter cannot see: a `Gradebook` exposes nbgrader's session and ORM objects."""

import ast
from pathlib import Path

import d2lmini

ORM_METHODS = {"get_assignment_row", "get_submission_row"}  # of `Gradebook`


def uses_database(node):
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Attribute) and node.func.attr in ORM_METHODS
    return isinstance(node, ast.Attribute) and node.attr in ("db", "engine")


def test_only_the_storage_package_uses_the_session():
    packages = {
        path.parent.name
        for path in Path(d2lmini.__file__).parent.rglob("*.py")
        if any(map(uses_database, ast.walk(ast.parse(path.read_bytes()))))
    }
    assert packages == {"storage"}
