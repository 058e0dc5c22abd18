"""Read an exception: where in the student's code it arose, and which mistake it points to."""

import difflib
import linecache
import re
import sys
import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np

from d2lmini.checks.diagnosis.frameworks.messages import FRAMEWORK_MESSAGES
from d2lmini.checks.diagnosis.messages import FIXED_MESSAGES, GENERAL_MESSAGES
from d2lmini.checks.mistakes import Mistake
from d2lmini.checks.static_analysis import is_cell_filename

IMPORT_ALIASES = {"numpy": "np", "tensorflow": "tf"}


def find_exception_advice(error: BaseException, *tables: Mapping[str, str]) -> str:
    """Return the message of the first pattern in `tables` that matches `error`, or "".

    The default is `FIXED_MESSAGES`, whose advice is safe to show for a hidden test.
    """
    if isinstance(error, Mistake):
        return error.advice
    text = f"{type(error).__name__}: {error}"
    for table in tables or [FIXED_MESSAGES]:
        for pattern, message in table.items():
            if match := re.search(pattern, text):
                return match.expand(message)
    return ""


def explain_exception(error: BaseException, namespace: Mapping[str, Any]) -> str:
    """Return what `error` means, or "". `namespace` holds the variables where it arose."""
    if type(error) is NameError and error.name:
        return _explain_name_error(error.name, namespace)
    # A framework's own table comes first: a None gradient, say, has other causes in each.
    tables = [table for name, table in FRAMEWORK_MESSAGES.items() if name in namespace]
    advice = find_exception_advice(error, *tables, FIXED_MESSAGES, GENERAL_MESSAGES)
    if not advice and isinstance(error, AttributeError) and error.name:
        return _explain_attribute_error(error.name, error.obj)
    return advice


def _explain_name_error(name: str, namespace: Mapping[str, Any]) -> str:
    if hasattr(namespace.get("self"), name):
        return f"`{name}` belongs to the object. Inside a method, write `self.{name}`."
    if IMPORT_ALIASES.get(name) in namespace:
        return f"`{name}` is imported under the name `{IMPORT_ALIASES[name]}`."
    if name in sys.stdlib_module_names:
        return f"`{name}` is not imported in this lesson. Add `import {name}` to your cell."
    if similar_name := find_similar_name(name, [*namespace, "True", "False", "None"]):
        return f"There is no `{name}` here. Did you mean `{similar_name}`?"
    for library in ("np", "tf", "nd", "keras", "nn", "torch", "jax", "jnp"):
        if len(name) > 2 and name in dir(namespace.get(library)):
            return f"`{name}` alone means nothing here. Write `{library}.{name}`."
    return (
        f"`{name}` is not defined: it is no argument, your code has not set it, and this lesson "
        "has no such name."
    )


def _explain_attribute_error(name: str, owner: Any) -> str:
    owner_name = getattr(owner, "__name__", None)
    subject = f"`{owner_name}`" if owner_name else f"a value of type `{type(owner).__name__}`"
    if isinstance(owner, list | tuple | int | float) and hasattr(np.ndarray, name):
        return f"`{name}` belongs to arrays, and this is {subject}."
    similar = find_similar_name(name, dir(owner))
    return f"There is no `{name}` in {subject}." + (similar and f" Did you mean `{similar}`?")


def find_similar_name(name: str, candidates: list[str]) -> str:
    """Return the public name in `candidates` that is spelt most like `name`, or "" if none is."""
    public_names = {each.lower(): each for each in candidates if not each.startswith("_")}
    matches = difflib.get_close_matches(name.lower(), public_names, n=1, cutoff=0.8)
    return public_names[matches[0]] if matches else ""


def is_unanswered(error: BaseException) -> bool:
    """Return whether a stub raised `error`. Frameworks raise `NotImplementedError` too."""
    lines = [str(error), *(frame.line or "" for frame in get_notebook_frames(error)[-1:])]
    is_from_stub = not error.args or any("raise NotImplementedError" in line for line in lines)
    return isinstance(error, NotImplementedError) and is_from_stub


def find_stub_name(error: BaseException) -> str:
    """Return the name of the function or class whose stub raised `error`, or "" if unknown."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    name = frame.f_code.co_qualname.partition(".")[0]  # of a method, its class
    return name if is_cell_filename(frame.f_code.co_filename) and name in frame.f_globals else ""


def summarize_exception(error: BaseException) -> str:
    """Return the type and message of `error` in one line, without a framework's added context."""
    text = re.sub(r"\{\{.*?\}\}|\x1b\[[\d;]*m", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip()] or [""]
    if lines[0].startswith("in user code"):  # tf.function puts the cause last
        return next((x for x in reversed(lines) if re.match(r"\w+: ", x)), lines[-1])[:300]
    if lines[0].startswith("Traceback"):  # and so does MXNet
        lines = lines[-1:]
    elif lines[0].startswith("Exception encountered when calling"):  # Keras puts it second
        lines = lines[1:] or lines
    return f"{type(error).__name__}: {lines[0][:300]}".removesuffix(": ")


def get_notebook_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the frames of `error` that are in notebook cells, outermost first."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__))
    if not any(map(is_cell_filename, files)):  # `extract_tb` would read every library's source
        return []
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if is_cell_filename(frame.filename)]


def describe_exception(error: BaseException) -> str:
    """Return `error` with its line and advice. The outermost cell is the lesson's, so not shown."""
    if isinstance(error, Mistake):
        return str(error)
    lines, all_frames = [summarize_exception(error)], get_notebook_frames(error)
    if frames := [frame for frame in all_frames if frame.filename != all_frames[0].filename]:
        frame = frames[-1]
        # A generator expression or a lambda has a frame of its own, named like `<lambda>`.
        names = [f.name for f in frames if f.filename == frame.filename and f.name.isidentifier()]
        function = f"`{names[-1]}`" if names else "your code"
        lines += [f"in {function}, line {frame.lineno} of its cell:", f"    {frame.line}"]
    return "\n".join([*lines, find_exception_advice(error)]).strip()


def describe_leftover_raise(error: BaseException) -> str:
    """Return a hint if the stub's `raise`, which raised `error`, stands beside code, or else ""."""
    for frame in get_notebook_frames(error)[-1:]:
        lines, index = linecache.getlines(frame.filename), (frame.lineno or 1) - 1
        indent = lines[index].removesuffix(lines[index].lstrip())
        above = [line.strip() for line in lines[:index] if line.strip()][-1:]
        below = [line for line in lines[index + 1 :] if line.strip()][:1]
        is_stub = all(re.search(r"YOUR CODE HERE|[\"']{3}$|^def .*:$", line) for line in above)
        if not is_stub or any(indent and line.startswith(indent) for line in below):
            return "If you have answered, delete `raise NotImplementedError()`."
    return ""
