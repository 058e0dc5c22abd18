"""Cache the analysis of a cell's source. Most cells are the same in every submission."""

from collections.abc import Callable
from functools import lru_cache, wraps

MAX_CACHED_LENGTH = 10_000  # characters
MAX_ENTRY_COUNT = 2048


def cache_by_source[T](function: Callable[[str], T]) -> Callable[[str], T]:
    """Decorate `function`, whose result no caller may change. A long source is not cached."""
    cached = lru_cache(MAX_ENTRY_COUNT)(function)

    @wraps(function)
    def call_cached(source: str) -> T:
        return (cached if len(source) <= MAX_CACHED_LENGTH else function)(source)

    return call_cached
