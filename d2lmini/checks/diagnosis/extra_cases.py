"""Vary a check's visible inputs. An edit is offered only if it holds on these too.

They decide no verdict and are never shown, since one may break an assumption of the task.
"""

import json
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from d2lmini.checks.serialization import decode_value, encode_value

ATTEMPT_COUNT = 60
MAX_CASE_LENGTH = 1000  # in characters of JSON
MAX_TOTAL_LENGTH = 6000


def generate_extra_cases(cases: Sequence[Any]) -> Iterator[Any]:
    """Yield encoded variations of the encoded `cases`, the same ones on every machine."""
    rng, seen, total_length = random.Random(0), {json.dumps(case) for case in cases}, 0
    inputs = [decode_value(case) for case in cases if len(json.dumps(case)) <= MAX_CASE_LENGTH]
    for attempt in range(ATTEMPT_COUNT if inputs else 0):
        arguments = inputs[attempt % len(inputs)]
        if not any(isinstance(each, np.ndarray) for each in arguments):  # sizes may have to agree
            arguments = _recombine_arguments(arguments, inputs, rng)
        case = encode_value(_distort_floats(arguments, rng.uniform(0.7, 1.3)))
        if (text := json.dumps(case)) not in seen:
            seen.add(text)
            total_length += len(text)
            if total_length > MAX_TOTAL_LENGTH:
                return
            yield case


def _recombine_arguments(arguments: Any, inputs: list[Any], rng: random.Random) -> tuple[Any, ...]:
    """Return `arguments` with scalars from other `inputs`, and a sole sequence's items sampled."""
    sequences = [each for each in arguments if isinstance(each, list | tuple)]
    integers = [item for each in sequences for item in each if type(item) is int]
    varied = []
    for index, value in enumerate(arguments):
        if isinstance(value, int | str):
            others = [each[index] for each in inputs if len(each) > index]
            value = rng.choice(others + (integers if type(value) is int else []))
        elif isinstance(value, list | tuple) and len(sequences) == 1:
            value = type(value)(item for item in value if rng.random() < 0.8) or value
        varied.append(value)
    return tuple(varied)


def _distort_floats(value: Any, exponent: float) -> Any:
    """Raise each float's magnitude to `exponent`. That keeps signs, zeros, ties and order."""
    if isinstance(value, list | tuple):
        return type(value)(_distort_floats(item, exponent) for item in value)
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.array(_distort_floats(value.tolist(), exponent), value.dtype).reshape(value.shape)
    if isinstance(value, float) and 1e-100 < abs(value) < 1e100:
        return float(f"{value * abs(value) ** (exponent - 1):.4g}")
    return value
