"""Answers are paired by their rare n-grams, and grouped by all of them."""

import random

from d2lmini.grading.reports import similarity


def generate_essay(seed, length=60):
    generator = random.Random(seed)
    return " ".join(f"word{generator.randrange(500)}" for _ in range(length))


def test_only_rare_ngrams_make_a_pair():
    task, common = generate_essay("task"), generate_essay("usual")
    texts = {f"s{i}": f"{common} {generate_essay(i, 20)}" for i in range(30)}
    texts |= {"quotes1": task, "quotes2": task, "short1": "the mean", "short2": "the mean"}
    texts |= {
        "a": generate_essay("a"),
        "b": "Well, " + generate_essay("a").upper().replace(" ", ", ", 9),
    }
    texts |= {"c": "模型在未見過的房價上誤差約七萬九千元而且捷運距離最重要"}
    texts["d"] = texts["c"] + "的"
    ngrams = {
        student_id: similarity.extract_prose_ngrams(text) for student_id, text in texts.items()
    }
    pairs = similarity.find_similar_pairs(ngrams, similarity.extract_prose_ngrams(task))
    assert sorted(pair[:2] for pair in pairs) == [("a", "b"), ("c", "d")]
    groups = similarity.group_similar_answers(ngrams)
    assert len(groups[0]) == 30 and ["short1", "short2"] in groups and len(groups) == 5


def test_renaming_does_not_hide_rare_code():
    original = (
        "def f(x):\n  total = 0\n  while len(x) > 0:\n    total += x.pop() ** 2\n  return total"
    )
    renamed = original.replace("total", "acc").replace("  ", "    ") + "  # mine"
    texts = {
        "a": original,
        "b": renamed,
        "c": "def f(x): return x @ x",
        "d": "def f(x): return x @ x",
    }
    ngrams = {
        student_id: similarity.extract_code_ngrams(text, {"f", "x"})
        for student_id, text in texts.items()
    }
    assert similarity.find_similar_pairs(ngrams, frozenset()) == [("a", "b", 1)]
