"""Convert records to and from JSON values, with keys that do not depend on attribute names."""

from typing import Any

import msgspec


class StoredRecord(msgspec.Struct, forbid_unknown_fields=True):
    """Base class of records that are stored as JSON.

    Each field declares its key with `msgspec.field(name=...)`. Changing a key needs a migration.
    """


class FrozenRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Like `StoredRecord`, but immutable."""


def encode(value: object) -> Any:
    """Return `value` as JSON-compatible builtins, with each record under its stored keys."""
    return msgspec.to_builtins(value)


def decode[T](stored: object, record_type: type[T]) -> T:
    """Return the JSON value `stored` as a `record_type`.

    Raises `ValueError` for an unknown key, a missing key or a value of the wrong type.
    """
    return msgspec.convert(stored, record_type)
