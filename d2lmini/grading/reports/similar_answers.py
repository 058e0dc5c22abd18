"""Find similar answers: groups to mark together, and pairs for the class report.

That reads every notebook, so the result is cached until one of them is regraded.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from d2lmini.common.filesystem import write_atomically
from d2lmini.common.hashing import compute_digest
from d2lmini.common.serialization import decode, encode
from d2lmini.grading.ingestion.teammates import read_teams
from d2lmini.grading.models.grades import SubmissionGrade
from d2lmini.grading.models.mistakes import format_mistake
from d2lmini.grading.models.questions import Question
from d2lmini.grading.reports import similarity
from d2lmini.grading.reports.class_report import SimilarAnswerPair
from d2lmini.grading.reports.similarity import Ngrams
from d2lmini.grading.storage.assignment_store import read_questions
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.graded_notebooks import read_answers, read_student_question
from d2lmini.grading.storage.tables import PACKAGE_VERSION

MAX_PAIRS_PER_QUESTION = 20


def update_similar_answers(
    class_directory: ClassDirectory, grades: list[SubmissionGrade]
) -> list[SimilarAnswerPair]:
    """Refresh the cached comparisons for `grades`, and return the similar pairs."""
    by_notebook = defaultdict(list)
    for grade in grades:
        if grade.points:
            for notebook_id in grade.notebook_ids:
                by_notebook[grade.assignment_id, notebook_id].append(grade)
    pairs = []
    for (assignment_id, notebook_id), graded in sorted(by_notebook.items()):
        if len(graded) < 2:
            continue
        results = [(each.student_id, each.answer_digests, each.mistakes) for each in graded]
        teams = read_teams(class_directory, assignment_id)
        version = compute_digest({}, results, teams, PACKAGE_VERSION)
        path = _get_cache_path(class_directory, assignment_id, notebook_id)
        if (cached := _read_cache(path)).get("version") != version:
            comparison = _compare_answers(class_directory, notebook_id, graded, teams)
            cached = {"version": version, **comparison}
            write_atomically(path, json.dumps(cached).encode())
        pairs += [decode(pair, SimilarAnswerPair) for pair in cached["pairs"]]
    return pairs


def read_answer_groups(
    class_directory: ClassDirectory, assignment_id: str, notebook_id: str, cell_name: str
) -> list[dict[str, Any]]:
    """Return a question's groups, the largest first, with `students` and a failure's `reason`."""
    cached = _read_cache(_get_cache_path(class_directory, assignment_id, notebook_id))
    return list(cached.get("groups", {}).get(cell_name, []))


def _get_cache_path(class_directory: ClassDirectory, assignment_id: str, notebook_id: str) -> Path:
    return class_directory.private_directory / "alike" / assignment_id / f"{notebook_id}.json"


def _read_cache(path: Path) -> dict[str, Any]:
    try:
        return _parse_cache(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


@lru_cache(maxsize=4)
def _parse_cache(content: bytes) -> dict[str, Any]:
    return dict(json.loads(content))


def _compare_answers(
    class_directory: ClassDirectory,
    notebook_id: str,
    grades: list[SubmissionGrade],
    teams: dict[str, str],
) -> dict[str, Any]:
    """Return the groups and pairs in one notebook of `grades`, which share an assignment."""
    assignment_id = grades[0].assignment_id
    questions = read_questions(class_directory).get((assignment_id, notebook_id), {})
    texts: dict[str, dict[str, str]] = defaultdict(dict)  # by cell, then student
    paths = {}
    for grade in grades:
        key = grade.student_id, assignment_id
        paths[grade.student_id] = class_directory.get_notebook_path("autograded", *key, notebook_id)
        answers = read_answers(paths[grade.student_id])
        for cell_name in answers.keys() & questions.keys():
            if text := answers[cell_name].join_sources(questions[cell_name].cell.cell_type).strip():
                texts[cell_name][grade.student_id] = text[: similarity.MAX_ANSWER_LENGTH]
    groups, pairs, compared = {}, [], set()
    for cell_name, question in questions.items():
        ngrams, expected = _extract_answer_ngrams(question, texts[cell_name])
        if question.is_manual:
            # One mark suits similar answers only if they answer the same variant.
            by_task: dict[str, dict[str, Ngrams]] = defaultdict(dict)
            for student_id, answer in ngrams.items():
                own = read_student_question(question, paths[student_id])
                by_task[repr((own.task, own.scheme))][student_id] = answer
            similar = chain.from_iterable(map(similarity.group_similar_answers, by_task.values()))
            groups[cell_name] = [
                {"students": group}
                for group in sorted(similar, key=len, reverse=True)
                if len({teams.get(student_id, student_id) for student_id in group}) > 1
            ]
        else:
            groups[cell_name] = _group_by_mistake(question, grades)
        if tuple(question.answer_indices) not in compared:  # two tests may be about one answer
            compared.add(tuple(question.answer_indices))
            heading = assignment_id, question.title, question.is_code
            for *student_ids, score in _find_pairs(ngrams, expected, teams):
                answer_texts = [texts[cell_name][student_id] for student_id in student_ids]
                pairs.append(encode(SimilarAnswerPair(*heading, student_ids, answer_texts, score)))
    return {"groups": groups, "pairs": pairs}


def _find_pairs(
    ngrams: dict[str, Ngrams], expected: Ngrams, teams: dict[str, str]
) -> list[tuple[str, str, float]]:
    """Return the most similar pairs across teams. Identical answers within a team count once."""
    representatives: dict[tuple[str, Ngrams], str] = {}
    for student_id, answer in ngrams.items():
        representatives.setdefault((teams.get(student_id, student_id), answer), student_id)
    distinct = {student_id: ngrams[student_id] for student_id in representatives.values()}
    return [
        (first, second, score)
        for first, second, score in similarity.find_similar_pairs(distinct, expected)
        if teams.get(first, first) != teams.get(second, second)
    ][:MAX_PAIRS_PER_QUESTION]


def _group_by_mistake(question: Question, grades: list[SubmissionGrade]) -> list[dict[str, Any]]:
    by_mistake = defaultdict(list)
    for grade in grades:
        cell_key = grade.get_cell_key(question.notebook_spec.notebook_id, question.name)
        if reason := grade.mistakes.get(cell_key):
            by_mistake[format_mistake(reason)].append(grade.student_id)
    largest = sorted(by_mistake.items(), key=lambda group: -len(group[1]))
    return [{"reason": reason, "students": group_ids} for reason, group_ids in largest]


def _extract_answer_ngrams(
    question: Question, texts: dict[str, str]
) -> tuple[dict[str, Ngrams], Ngrams]:
    """Return the n-grams of each of `texts`, and those that the lesson itself contains."""
    spec = question.notebook_spec
    extract_ngrams: Callable[[str], Ngrams] = similarity.extract_prose_ngrams
    rows = spec.variant_rows or [spec]
    cells = [cell for row in rows for cell in row.student_cells]
    expected = {cell.source for cell in cells}
    if question.is_code:
        # Two students who found the model answer have nothing rare in common.
        expected = {cell.source for cell in cells if cell.cell_type == "code"}
        schemes = (Question(row, question.source_index).scheme for row in rows)
        expected |= {text for scheme in schemes for _, text in scheme}
        stubs = "\n".join(spec.student_cells[index].source for index in question.answer_indices)
        stub_names = set(similarity.tokenize_code(stubs))
        extract_ngrams = partial(similarity.extract_code_ngrams, provided_names=stub_names)
    distinct = {text: extract_ngrams(text) for text in set(texts.values())}
    ngrams = {student_id: distinct[text] for student_id, text in texts.items()}
    return ngrams, frozenset().union(*map(extract_ngrams, expected))
