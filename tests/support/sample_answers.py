"""Read `tests/lessons/answers/`: answers marked `@right` or `@wrong("part of the verdict")`."""

import ast
from pathlib import Path

ANSWERS_DIRECTORY = Path(__file__).parents[1] / "lessons" / "answers"


def load_sample_answers(number):
    """Yield each answer's name, source, and expected verdict fragment (None if it is right)."""
    text = (ANSWERS_DIRECTORY / f"lesson_{number}.py").read_text(encoding="utf-8")
    for node in ast.parse(text).body:
        if getattr(node, "decorator_list", None):
            decorator = node.decorator_list.pop(0)
            fragment = decorator.args[0].value if isinstance(decorator, ast.Call) else None
            yield node.name, ast.unparse(node), fragment
