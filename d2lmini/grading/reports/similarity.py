"""Compare texts by their n-grams, in time linear in their total length.

Prose is compared by word 3-grams and code by token 6-grams, ignoring layout, comments and the
student's identifiers. A pair counts only rare n-grams: those that the lesson does not contain,
and that at most a tenth of the class wrote (4 to `MAX_RARE_AUTHOR_COUNT` authors).
"""

import builtins
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from d2lmini.grading.models.marking_schemes import WORD

Ngrams = frozenset[tuple[str, ...]]

TOKEN = re.compile(r'#.*|"""(?s:.*?)"""|\.?[^\W\d]\w*|\d[\d.]*|\S')
PYTHON_NAMES = {*keyword.kwlist, *dir(builtins)}
MAX_ANSWER_LENGTH = 20_000  # characters of an answer that are compared
MAX_RARE_AUTHOR_COUNT = 20  # an n-gram with more authors is common, whatever the class size
MIN_SHARED_NGRAM_COUNT = 15  # more than a sentence or a line of code
MIN_SIMILARITY = 0.6  # the Dice coefficient of two sets of n-grams


def extract_prose_ngrams(text: str) -> Ngrams:
    return _build_ngrams(WORD.findall(text.casefold()), 3)


def tokenize_code(source: str) -> list[str]:
    """Return the tokens of `source`, which need not parse, without comments and docstrings."""
    return [token for token in TOKEN.findall(source) if not token.startswith(("#", '"""'))]


def extract_code_ngrams(source: str, provided_names: Collection[str]) -> Ngrams:
    """Return the 6-grams of `source`, with all names equal but Python's and `provided_names`."""
    words = tokenize_code(source)
    student_names = {
        w for w in words if w.isidentifier() and w not in PYTHON_NAMES and w not in provided_names
    }
    return _build_ngrams(["name" if word in student_names else word for word in words], 6)


def _build_ngrams(words: list[str], length: int) -> Ngrams:
    starts = range(max(1, len(words) - length + 1))
    return frozenset(tuple(words[start : start + length]) for start in starts)


def find_similar_pairs(
    answers: Mapping[str, Ngrams], expected: Ngrams
) -> list[tuple[str, str, float]]:
    """Return (key, key, similarity) for the `answers` that share most of their rare n-grams.

    An n-gram is rare if it is not in `expected` and few answers contain it.
    """
    authors = defaultdict(list)
    for key, ngrams in answers.items():
        for ngram in ngrams - expected:
            authors[ngram].append(key)
    max_author_count = min(MAX_RARE_AUTHOR_COUNT, max(4, len(answers) // 10))
    # Count by set of authors, since all n-grams of a copied passage have the same one.
    author_sets = Counter(tuple(keys) for keys in authors.values() if len(keys) <= max_author_count)
    rare_counts: Counter[str] = Counter()
    shared_counts: Counter[tuple[str, str]] = Counter()
    for keys, count in author_sets.items():
        for index, key in enumerate(keys):
            rare_counts[key] += count
            for other in keys[:index]:
                shared_counts[other, key] += count
    pairs = [
        (first, second, 2 * count / (rare_counts[first] + rare_counts[second]))
        for (first, second), count in shared_counts.items()
        if count >= MIN_SHARED_NGRAM_COUNT
    ]
    return sorted((pair for pair in pairs if pair[2] >= MIN_SIMILARITY), key=lambda p: (-p[2], p))


def group_similar_answers(answers: Mapping[str, Ngrams]) -> list[list[str]]:
    """Return the groups of `answers` that resemble their first member, the largest first."""
    members: dict[Ngrams, list[str]] = {}
    leaders: dict[tuple[str, ...], list[Ngrams]] = defaultdict(list)  # by n-gram
    for key, ngrams in answers.items():
        if ngrams not in members:
            shared_counts = Counter(leader for ngram in ngrams for leader in leaders[ngram])
            for leader, count in shared_counts.most_common(1):
                if 2 * count / (len(leader) + len(ngrams)) >= MIN_SIMILARITY:
                    ngrams = leader
        if ngrams not in members:
            members[ngrams] = []
            for ngram in ngrams:
                if len(leaders[ngram]) < MAX_RARE_AUTHOR_COUNT:
                    leaders[ngram].append(ngrams)
        members[ngrams].append(key)
    return sorted((keys for keys in members.values() if len(keys) > 1), key=len, reverse=True)
