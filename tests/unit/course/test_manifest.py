"""`course.toml`: its errors, and the order of lessons."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.common.errors import InvalidInputError
from d2lmini.course.manifest import LessonOptions, Manifest, Section, read_manifest


def read_text(directory, text, encoding="utf-8"):
    (directory / "course.toml").write_bytes(text.encode(encoding))
    return read_manifest(directory / "solutions", ["intro", "sigmoid"])


def test_a_course_needs_no_manifest(tmp_path):
    assert read_manifest(tmp_path / "solutions", ["intro"]) == Manifest()


def test_a_file_saved_by_notepad_is_read(tmp_path):
    text = 'title = "Régression"\r\n[lessons.intro]\r\npython = "3.12"\r\n'
    manifest = read_text(tmp_path, text, "utf-8-sig")
    assert manifest.title == "Régression"
    specifier = manifest.get_lesson("intro").parse_python_specifier()
    assert "3.12.4" in specifier and "3.13.0" not in specifier
    with pytest.raises(InvalidInputError, match="save it as UTF-8"):
        read_text(tmp_path, text, "utf-16")


@pytest.mark.parametrize(
    "text, expected",
    [
        ('titel = "A"', "no key `titel`. The nearest is `title`"),
        ("title = A", "line 1"),
        ('lessons = ["intro"]', "under a [[sections]] header"),
        ('[sections]\nlessons = ["intro"]', "two pairs of brackets"),
        ('[[sections]]\nlesson = ["intro"]', "in section 1, there is no key `lesson`"),
        ('[[sections]]\nlessons = ["intro.ipynb"]', "`intro.ipynb`. The nearest is `intro`"),
        ('[[sections]]\nlessons = ["intro"]\nchoices.A = ["intro"]', "list intro 2 times"),
        ("[lessons.sigmod]", "no lesson `sigmod`"),
        ('[lessons.intro]\nafter = "zzz"', "`zzz`. There are intro, sigmoid"),
        ('[lessons.intro]\nafter = "intro"', "cycle: intro, intro"),
        ('[lessons.intro]\nrequirements = ["a=2"]', '[lessons.intro], "a=2" is not a requirement'),
        ('[lessons.intro]\nrequirements = ["--no-deps"]', "is not a requirement"),
        ('[lessons.intro]\nrequirements = "pandas"', "got `str` - at `requirements`"),
        ("[lessons.intro]\npython = 3.12", "at `python`: put the value in quotes"),
        ('[lessons.intro]\npython = "new"', 'python = "new" is not a version'),
    ],
)
def test_an_error_names_the_file_and_the_cause(tmp_path, text, expected):
    with pytest.raises(InvalidInputError) as raised:
        read_text(tmp_path, text)
    assert "course.toml: " in str(raised.value) and expected in str(raised.value)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.permutations("abcde"), st.sets(st.sampled_from("abcdez")))
def test_sorting_keeps_every_lesson_and_respects_prerequisites(listed, names):
    options = {"a": LessonOptions(prerequisite="b"), "b": LessonOptions(prerequisite="c")}
    manifest = Manifest(sections=(Section(lessons=tuple(listed)),), lessons=options)
    order = manifest.sort_lessons(names)
    assert sorted(order) == sorted(names)
    for name, prerequisite in ("ab", "bc"):
        if {name, prerequisite} <= names:
            assert order.index(name) == order.index(prerequisite) + 1
    assert [each for each in order if each in "cde"] == [
        each for each in listed if each in names & set("cde")
    ]
