"""Declare an exercise's variants in a source notebook. `d2lmini.course.variants` renders them."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from types import SimpleNamespace
from typing import Any

MAX_CHOICE_COUNT = 64


def define_variants(*linked: Mapping[str, Any], **independent: Sequence[Any]) -> SimpleNamespace:
    """Return the parameters of the first choice, with which the source notebook itself runs.

    A choice is one dict of `linked`, together with one value from each list in `independent`.
    """
    return SimpleNamespace(**list_choices(linked, independent)[0])


def list_choices(linked: Sequence[Any], independent: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the parameters of every choice. Raises `ValueError` for invalid arguments."""
    if not all(isinstance(each, dict) and each.keys() == linked[0].keys() for each in linked):
        raise ValueError("the positional arguments must be dicts with the same keys")
    for name, values in independent.items():
        if not isinstance(values, list | tuple) or not values:
            raise ValueError(f"`{name}` must be a list of values")
        if linked and name in linked[0]:
            raise ValueError(f"`{name}` is both a key of the dicts and a keyword argument")
    factors = [linked or [{}], *([{k: v} for v in values] for k, values in independent.items())]
    if (count := prod(map(len, factors))) > MAX_CHOICE_COUNT:
        raise ValueError(f"there are {count} choices, and the limit is {MAX_CHOICE_COUNT}")
    return [{k: v for part in parts for k, v in part.items()} for parts in product(*factors)]
