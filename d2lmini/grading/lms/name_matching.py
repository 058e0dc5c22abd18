"""Compare personal names, which each system spells differently."""

import re
import unicodedata
from functools import lru_cache

from d2lmini.common.text import normalize_text


def is_same_name(submitter_name: str, name: str) -> bool:
    """Return whether `submitter_name` is a spelling of `name`, as `kingada` is of `Ada King`."""
    words = [compute_fuzzy_name_key(word) for word in normalize_name(name).split()]
    rotations = {"".join(words[index:] + words[:index]) for index in range(len(words))}
    return compute_fuzzy_name_key(submitter_name) in {compute_fuzzy_name_key(name), *rotations}


@lru_cache(maxsize=2**14)
def normalize_name(name: str) -> str:
    """Return `ada oneil` for `O'Neil, Ada`: downloads omit the punctuation of gradebooks."""
    last_name, _, first_name = normalize_text(name).partition(",")
    text = re.sub("[_-]", " ", f"{first_name} {last_name}")
    return " ".join(re.sub(r"[^\w\s]", "", text).split())


@lru_cache(maxsize=2**14)
def compute_fuzzy_name_key(name: str) -> str:
    """Return `name` normalised, without accents, and with its words sorted."""
    decomposed = unicodedata.normalize("NFKD", normalize_name(name))
    unaccented = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    return " ".join(sorted(unaccented.split()))
