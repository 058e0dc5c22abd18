"""Find an exercise's worked answer: its reference, and the explanation of that."""

import ast
import inspect
import json

from d2lmini.checks import static_analysis
from d2lmini.checks.spec import PACKAGE_DIRECTORY, Check, parse_verdict_call

CODE_SEPARATOR = "\n```\n"  # between the explanation and the code


def extract_worked_answer(source: str) -> str:
    """Return the worked answer in `source`, a source notebook's test cell, or ""."""
    call = parse_verdict_call(source)
    reference = static_analysis.find_definition(source, call[1]) if call else None
    match reference:
        case ast.FunctionDef(decorator_list=[right]) | ast.ClassDef(decorator_list=[right]):
            explanation = ast.literal_eval(right.args[0]) if isinstance(right, ast.Call) else ""
            code = static_analysis.get_definition_source(reference, source)
            return f"{inspect.cleandoc(explanation)}{CODE_SEPARATOR}{code}"
    return ""


def find_worked_answer(check: Check) -> str:
    """Return the worked answer that `check` holds, or else that in a checkout's `solutions/`."""
    is_installed = (PACKAGE_DIRECTORY / "notebooks").is_dir()
    if check.worked_answer or is_installed:
        return check.worked_answer
    for path in sorted(PACKAGE_DIRECTORY.parent.glob("solutions/*.ipynb")):
        content = path.read_bytes()
        if f'"{check.name}-test"'.encode() in content:
            for cell in json.loads(content)["cells"]:
                source = "".join(cell["source"])
                if parse_verdict_call(source) == (check.number, check.name):
                    return extract_worked_answer(source)
    return ""
