import pytest

from d2lmini.grading.lms.assignment_titles import match_assignment_title

LESSON_6, LESSON_7 = "06_concise_keras", "07_concise_gluon"


@pytest.mark.parametrize(
    "title, assignment_id",
    [
        ("Lesson 6", LESSON_6),
        ("06_concise_keras", LESSON_6),
        ("HW 3: Concise Keras", LESSON_6),
        ("Lesson 07 - Gluon", LESSON_7),
        ("PS 1", "ps1"),
        ("PS 10", None),
        ("Lesson 16", None),
        ("Lesson 6.1", None),
        ("Lessons 6 and 7", None),
        ("Lesson 6 quiz", None),
        ("Lesson 9: Concise Keras", None),
        ("Lesson 7: Concise Keras", None),
        ("Homework 6", None),
        ("Concise", None),
    ],
)
def test_title_matches_expected_assignment(title, assignment_id):
    assert (match_assignment_title(title, [LESSON_6, LESSON_7, "ps1"]) or [None])[
        0
    ] == assignment_id
