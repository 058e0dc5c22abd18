"""Match the title of a score column to an assignment."""

from collections.abc import Collection
from enum import IntEnum

from d2lmini.common.text import split_words

LESSON_WORDS = {"lesson", "notebook", "l"}
STOP_WORDS = LESSON_WORDS | {"assignment", "homework", "hw", "lab", "week", "ipynb", "d", "lmini"}
OTHER_ACTIVITY_WORDS = {"quiz", "exam", "test", "survey", "reading", "reflection", "discussion"}
OTHER_ACTIVITY_WORDS |= {
    "peer",
    "attendance",
    "participation",
    "bonus",
    "extra",
    "total",
    "midterm",
}


class TitleRank(IntEnum):
    NONE = 0
    PARTIAL = 1  # the title has other words too
    EXACT = 2  # apart from stop words
    DOWNLOAD_TITLE = 3  # the assignment's download had this title


def match_assignment_title(
    title: str, assignment_ids: Collection[str]
) -> tuple[str, TitleRank] | None:
    """Return the one of `assignment_ids` that best matches `title` and its rank, if unambiguous."""
    title_words = split_words(title)
    ranks = {name: _rank_title(title_words, split_words(name)) for name in assignment_ids}
    best_rank = max(ranks.values(), default=TitleRank.NONE)
    candidates = {name for name, rank in ranks.items() if rank == best_rank}
    if best_rank == TitleRank.PARTIAL:
        # "Lesson 7: Concise Keras" has one assignment's number and another's topic.
        candidates.update(name for name in assignment_ids if _contains_topic(title, name))
    return (candidates.pop(), best_rank) if best_rank and len(candidates) == 1 else None


def is_other_activity(title: str, assignment_id: str) -> bool:
    """Return whether `title` contradicts `assignment_id`, as "Lesson 7" or "Quiz 6" does for 6."""
    title_words, id_words = split_words(title), split_words(assignment_id)
    if any(map(str.isdigit, id_words)) and _extract_lesson_numbers(title_words) - set(id_words):
        return True
    return bool(OTHER_ACTIVITY_WORDS.intersection(title_words).difference(id_words))


def _contains_topic(title: str, assignment_id: str) -> bool:
    title_words = [word for word in split_words(title) if not word.isdigit()]
    topic = [word for word in split_words(assignment_id) if not word.isdigit()]
    return len(topic) > 1 and f" {' '.join(topic)} " in f" {' '.join(title_words)} "


def _rank_title(words: list[str], id_words: list[str]) -> TitleRank:
    if words == id_words:
        return TitleRank.EXACT
    if not id_words or is_other_activity(" ".join(words), " ".join(id_words)):
        return TitleRank.NONE
    number, topic = (id_words[0], id_words[1:]) if id_words[0].isdigit() else (None, id_words)
    start = next((i for i in range(len(words)) if words[i : i + len(topic)] == topic), None)
    other_words = words if start is None else words[:start] + words[start + len(topic) :]
    has_number = number in _extract_lesson_numbers(words)
    if not has_number and (start is None or not topic):
        return TitleRank.NONE
    if all(word in STOP_WORDS or word == number for word in other_words):
        return TitleRank.EXACT
    # A topic of one word, such as "Keras", also occurs in the titles of other assignments.
    is_specific = len(topic) > 1 or all(
        word in STOP_WORDS or word.isdigit() for word in other_words
    )
    return TitleRank.PARTIAL if has_number or is_specific else TitleRank.NONE


def _extract_lesson_numbers(words: list[str]) -> set[str]:
    """Return the numbers that follow "Lesson" in `words`: two for `6.1` and for `6 & 7`."""
    numbers, follows_lesson_word = set(), False
    for word in words:
        if word.isdigit() and follows_lesson_word:
            numbers.add(word)
        elif word != "and":
            follows_lesson_word = word in LESSON_WORDS or word == "lessons"
    return numbers
