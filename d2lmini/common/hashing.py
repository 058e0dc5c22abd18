"""Compute the hashes that tell whether files and records have changed."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

import msgspec


def compute_digest(files: Mapping[str, bytes], *values: object) -> str:
    """Return a hash of `files` and of the `repr` of `values`. The result is stored in classes.

    A record in `values` is hashed as a tuple, so renaming its class or a field changes no digest.
    """
    contents = sorted((name, hashlib.sha256(data).digest()) for name, data in files.items())
    return hashlib.sha256(ascii((contents, _strip_names(values))).encode()).hexdigest()[:20]


def _strip_names(value: Any) -> Any:
    """Return `value` with each record replaced by a tuple, and each enum member by its value."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, list):
        return list(map(_strip_names, value))
    if isinstance(value, tuple):
        return tuple(map(_strip_names, value))
    if type(value) is dict:
        return {key: _strip_names(item) for key, item in value.items()}
    if is_dataclass(value):
        return tuple(_strip_names(getattr(value, each.name)) for each in fields(value))
    if isinstance(value, msgspec.Struct):
        return _strip_names(msgspec.structs.astuple(value))
    return value


def compute_file_digest(content: bytes) -> str:
    """Return a hash of one file's `content`, independent of its name."""
    return compute_digest({"": content})
