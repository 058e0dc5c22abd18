"""`d2lmini mark` in Chromium. The tests share one class, and each has students of its own."""

import re
from urllib.parse import urlsplit

import psutil
import pytest
from nbgrader.api import Gradebook
from playwright.sync_api import expect

from tests.support import browser
from tests.support.classes import CourseFixture, code, get_cell, make_lesson, make_submission
from tests.support.markers import (
    click_link,
    open_answer,
    open_marker_page,
    press_keys,
    read_grade_row,
    type_into_field,
    wait_until_idle,
    wait_until_published,
)

pytestmark = [pytest.mark.linux, pytest.mark.slow]

SCRIPT = "<script>document.title = 'ran'</script><img src=x onerror=\"document.title = 'ran'\">"
SCHEME = """It has the least squared error.

**Marking scheme.**

| point | points | award it for |
| --- | --- | --- |
| mean | 5 | secret-guidance |
| secret-reason | 3 | any proof |
"""
SIMILAR_TEXT = (
    "The errors above it and below it cancel exactly, so no other constant lies nearer to all"
)
COPIED = (
    "Picture a plank with a weight at each value: it balances at one place only, and moving the "
    "pivot either way lengthens more levers than it shortens, which costs $x^2$ each time."
)
WRONG = "def mean(values):\n    return total(values)"
ESSAYS = {
    **{name: f"{name} thinks so." for name in ("keys", "both", "clash", "stale", "killed")},
    **{name: f"So says {name}." for name in ("rubric", "formgrader", "flag", "busy")},
    **{
        f"alike{i}": f"{SIMILAR_TEXT} {word}."
        for i, word in enumerate(["five", "five", "not five"])
    },
    "copy1": COPIED,
    "copy2": COPIED.replace("plank", "beam"),
    "script": f"{SCRIPT} 9 NT$ or 8 NT$.\n\n| a |\n|--:|\n| $x^2$ |\n\n" + "wide" * 60,
}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    source = make_lesson(essay=True)
    get_cell(source, "essay").source = SCHEME
    course = CourseFixture(tmp_path_factory.mktemp("marking"), source)
    for student, essay in ESSAYS.items():
        submission = make_submission(
            source, essay=essay, **{"mean": WRONG} if "copy" in student else {}
        )
        if student == "script":
            submission.cells.insert(2, code(f"from IPython.display import HTML\nHTML({SCRIPT!r})"))
        course.submit(student, submission)
    course.submit("pdf", b"%PDF-1.4 " + SCRIPT.encode(), "sums.pdf")
    course.grade()
    return course


@pytest.fixture
def ann(chromium, address, no_leases):
    with open_marker_page(chromium, address, "Ann") as page:
        yield page


@pytest.fixture
def bo(chromium, address):
    with open_marker_page(chromium, address, "Bø") as page:
        yield page


def test_keyboard_mark_updates_csv_and_feedback(course, ann):
    open_answer(ann, "keys")
    assert "Why is the mean a good guess?" in ann.inner_text("#guide")
    assert "secret-guidance" in ann.inner_text("#guide")
    press_keys(ann, "n")
    expect(ann.locator("#notebook")).to_contain_text("return x + x")
    press_keys(ann, "n", "Enter")
    expect(ann.locator("#alert")).to_contain_text("Not saved. Give items or points")
    press_keys(ann, "Digit1", "Shift+Digit2")
    type_into_field(ann, "c", "**Well** put: $x^2$ " + SCRIPT)
    press_keys(ann, "s")
    expect(ann.locator("#alert")).to_contain_text("This mark is not saved")
    press_keys(ann, "Enter")
    expect(ann.locator("#status")).to_have_text("Saved: keys, 6.5 / 8.")
    assert ann.inner_text("#work h1") != "keys"
    press_keys(ann, "c", "w", "e", "l", "ArrowDown", "Enter")
    assert ann.input_value("#comment").startswith("**Well** put")
    press_keys(ann, "Escape", "Escape", "b")
    expect(ann.locator("#mark")).to_contain_text("Marked by Ann")

    page = wait_until_published(course, "keys", "13.5")
    assert "◐ 6.5 / 8" in page and "mean: 5 of 5" in page and "<strong>Well</strong>" in page
    assert "secret" not in page and "<script" not in page and "provisional" not in page
    assert "provisional" in course.read_feedback("script")
    press_keys(ann, "h")
    assert "keys" not in ann.inner_text("#work h1")


def test_two_markers_get_different_answers(ann, bo):
    press_keys(ann, "Enter")
    names = set()
    press_keys(bo, "Enter")
    while (name := bo.inner_text("#work h1")) not in names:
        names.add(name)
        press_keys(bo, "s")
    assert len(names) > 1 and ann.inner_text("#work h1") not in names
    open_answer(bo, ann.inner_text("#work h1"))
    expect(bo.locator("#work")).to_contain_text("Ann has this answer open")


def test_points_from_one_marker_and_extra_credit_from_another_are_both_kept(course, ann, bo):
    open_answer(ann, "both")
    open_answer(bo, "both")
    type_into_field(ann, "p", "25")
    press_keys(ann, "Enter")
    expect(ann.locator("#alert")).to_contain_text("more than the maximum of 8")
    type_into_field(ann, "p", "2,5")
    press_keys(ann, "Enter")
    type_into_field(bo, "x", "1")
    press_keys(bo, "Enter")
    assert read_grade_row(course, "both") == (2.5, 1, False)


def test_conflicting_save_shows_both_marks(course, ann, bo):
    open_answer(ann, "clash")
    open_answer(bo, "clash")
    press_keys(bo, "Digit1", "Enter")
    press_keys(ann, "Digit2", "Enter", "Enter")  # a second Enter, out of habit, decides nothing
    assert re.search(r"(?s)Bø marked.*Theirs.*5 / 8.*Yours.*3 / 8", ann.inner_text("#rejection"))
    assert read_grade_row(course, "clash")[0] == 5
    press_keys(ann, "m")
    assert read_grade_row(course, "clash")[0] == 3


def test_save_during_regrade_is_rejected_only_for_a_replaced_answer(course, ann, bo):
    open_answer(ann, "stale")
    course.submit("stale", make_submission(essay="A better answer."))
    run, points = course.start("--regrade"), 0
    while not points or run.poll() is None:
        points = points % 8 + 1
        open_answer(bo, "busy")
        type_into_field(bo, "p", str(points))
        press_keys(bo, "Enter")
        assert read_grade_row(course, "busy") == (points, None, False)
    assert run.returncode == 0
    wait_until_published(course, "busy", str(7 + points))
    press_keys(ann, "f", "Enter")
    assert re.search(r"(?s)Not saved.*stale thinks so.*A better", ann.inner_text("#rejection"))
    assert read_grade_row(course, "stale") == (None, None, True)
    press_keys(ann, "m")
    assert read_grade_row(course, "stale") == (8, None, False)

    course.submit("stale", make_submission(essay="A third answer."))
    assert course.grade()["stale"]["status"] == "needs_marking"
    open_answer(ann, "stale")
    assert re.search(r"(?s)changed since.*A better answer.*A third", ann.inner_text("#work"))
    press_keys(ann, "Enter")
    wait_until_published(course, "stale", "15")


def test_changing_an_item_changes_the_marks_that_used_it(course, ann):
    open_answer(ann, "rubric")
    press_keys(ann, "Digit1", "e")
    ann.keyboard.type("Too long")
    press_keys(ann, "Tab", "-", "1", "Enter")
    press_keys(ann, "Digit3", "Enter")  # the first item is still given
    assert "Too long: -1" in wait_until_published(course, "rubric", "11")
    press_keys(ann, "e")
    ann.get_by_label("Its points").nth(2).fill("-2,5")
    press_keys(ann, "Enter")
    expect(ann.locator("#status")).to_contain_text("Scores that changed with it: 1.")
    wait_until_published(course, "rubric", "9.5")


def test_similar_answers_and_failures_are_marked_together(course, ann):
    open_answer(ann, "alike0")
    press_keys(ann, "f", "g")
    expect(ann.locator("#work mark").first).to_have_text("not")
    ann.get_by_label("alike2").uncheck()
    press_keys(ann, "Enter")
    assert [read_grade_row(course, f"alike{i}")[0] for i in range(3)] == [8, 8, None]

    press_keys(ann, "o")
    click_link(ann, "Exercise 2")
    press_keys(ann, "Digit1")
    type_into_field(ann, "p", "1")
    type_into_field(ann, "c", "Only a slip.")
    press_keys(ann, "Enter")
    for student in ("copy1", "copy2"):
        page = wait_until_published(course, student, "6", "needs_marking")
        assert "changed this score from the automatic 0" in page and "Only a slip." in page


def test_review_queue_resolves_flags_and_takes_manual_scores(course, ann, bo):
    open_answer(bo, "flag")
    press_keys(bo, "f", "r")
    bo.keyboard.type("Is this hers?\n")
    wait_until_idle(bo)
    press_keys(bo, "Enter")
    assert "provisional" in wait_until_published(course, "flag", "15", "needs_review")
    press_keys(ann, "o", "r")
    expect(ann.locator("form.card").first).to_contain_text("Is this hers?")
    with ann.expect_download() as download:
        ann.get_by_role("link", name="sums.pdf").click()
    assert download.value.path().read_bytes().startswith(b"%PDF")
    ann.get_by_role("button", name="Accept 15 points").click()
    expect(ann.locator("h1")).to_have_text("1 to review")
    ann.get_by_label("Points").fill("3,5")
    ann.get_by_label("Comment for the student").fill("Send a notebook next time.")
    press_keys(ann, "Enter")
    expect(ann.locator("h1")).to_have_text("Nothing to review")
    assert "Send a notebook next time." in wait_until_published(course, "pdf", "3.5")
    assert course.grade()["flag"]["status"] == "graded"


def test_formgrader_mark_is_published_and_not_overwritten(course, ann):
    open_answer(ann, "formgrader")
    course.mark("formgrader", "essay", 2, "From elsewhere.")
    assert "From elsewhere." in wait_until_published(course, "formgrader", "9")
    press_keys(ann, "f", "Enter")
    assert re.search(r"(?s)formgrader marked.*2 / 8.*From elsewhere", ann.inner_text("#rejection"))
    press_keys(ann, "Escape")
    assert ann.input_value("#points") == "2"
    type_into_field(ann, "c", " And here.")
    press_keys(ann, "f", "Enter")
    with Gradebook(f"sqlite:///{course.root / 'gradebook.db'}") as gradebook:
        key = "essay", "sums", "sums", "formgrader"
        assert gradebook.find_grade(*key).score == 8
        assert gradebook.find_comment(*key).comment == "From elsewhere. And here."


def test_pages_run_no_student_script_and_fit_a_phone(course, ann, address):
    def assert_page_fits():
        assert ann.evaluate("document.documentElement.scrollWidth") <= 390, ann.url
        assert ann.title() != "ran" and not ann.locator("body script, img[onerror]").count()

    ann.set_viewport_size({"width": 390, "height": 800})
    open_answer(ann, "script")
    assert f"{SCRIPT} 9 NT$ or 8 NT$." in ann.inner_text("#answer")
    assert ann.locator("#answer table math").count() == 1
    for keys in ([], ["n"], ["n", "e"], ["Escape", "q"], ["Digit1"], ["o"], ["r"]):
        press_keys(ann, *keys)
        assert_page_fits()
    for page in ("feedback/script/sums/sums.html", "report.html"):
        ann.goto(f"{address.partition('?')[0]}mark/file/{page}")
        assert_page_fits()
    assert "Not marked yet" in ann.inner_text("body")
    pair = ann.locator("details", has_text="copy1 and copy2")
    assert pair.locator("mark").all_text_contents() == ["plank ", "beam "]


def test_nothing_is_served_without_the_token_or_saved_without_the_xsrf_cookie(
    chromium, course, ann, address
):
    root = address.partition("?")[0]
    open_answer(ann, "script")
    entry = ann.url.rpartition("/")[2]
    forms = ["lease", "review", *(f"{name}/{entry}" for name in ("answer", "rubric", "flag"))]
    pages = ["marking.js", "file/report.html", "next/a", "question/a", "notebook/a", *forms[1:3]]
    with chromium.new_context() as anonymous:
        for path in ["mark", *(f"mark/{page}" for page in pages)]:
            response = anonymous.request.get(root + path, max_redirects=0)
            assert response.status == 302 and "/login" in response.headers["location"], path
        for form in forms:
            for client in (anonymous, ann):
                assert client.request.post(f"{root}mark/{form}", form={"points": 1}).status == 403
    unserved_paths = ["api/kernels", "api/contents", "files/gradebook.db", "mark/file/gradebook.db"]
    for path in [*unserved_paths, "mark/file/feedback%2F..%2Fgradebook.db"]:
        assert ann.request.get(root + path, headers={"Referer": root}).status == 404, path


def test_killed_server_keeps_marks_and_failed_save_is_reported(chromium, course, ann):
    with browser.run_server("mark", "--class", course.root) as second:
        port = f"--port={urlsplit(second).port}"
        [server] = [each for each in psutil.Process().children() if port in each.cmdline()]
        with open_marker_page(chromium, second, "Cy") as page:
            open_answer(page, "killed")
            press_keys(page, "Digit2", "Enter", "b")
            expect(page.locator("#mark")).to_contain_text("Marked by Cy")
            server.kill()
            press_keys(page, "f", "Enter")
            expect(page.locator("#alert")).to_contain_text("Not saved. The server does not answer")
            assert page.input_value("#points") == "8" and page.is_visible("#unsaved")
            page.on("dialog", lambda dialog: dialog.accept())
    assert read_grade_row(course, "killed") == (3, None, False)

    open_answer(ann, "killed")
    press_keys(ann, "f")
    ann.on("dialog", lambda dialog: dialog.accept())
    ann.reload()
    expect(ann.locator("#points")).to_have_value("8")
    press_keys(ann, "Enter")
    wait_until_published(course, "killed", "15")
