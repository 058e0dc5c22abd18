"""Two markers in Chromium, with failures between them. Each test has students of its own."""

import re
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from tests.support import browser
from tests.support.classes import CourseFixture, get_cell, make_lesson, make_submission, to_bytes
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

pytestmark = pytest.mark.slow

SCHEME = "Marking scheme\n\n- mean (5 points)\n- secret-reason (3 points)"
SIMILAR_TEXT = "The errors above it and below it cancel exactly, so no other constant lies nearer"
OTHER = "Half of the values pull it up while the remaining half drag it down by just as much"
TEAM_ESSAY = " ".join(f"word{index}" for index in range(40))
SOLO_STUDENTS = "tabs reply delayed refusal restart extra sums none rubric".split()
WRONG = "def mean(values):\n    return 0"


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    source = make_lesson(essay=True)
    get_cell(source, "essay").source = SCHEME
    course = CourseFixture(tmp_path_factory.mktemp("failures"), source)
    essays = {student: f"So says {student}." for student in SOLO_STUDENTS}
    essays |= {f"group{index}": SIMILAR_TEXT for index in range(4)}
    essays |= {"noted0": OTHER, "noted1": OTHER, "Red": TEAM_ESSAY}
    for student, essay in essays.items():
        course.submit(student, make_submission(source, essay=essay))
    course.submit("commented", make_submission(source, essay="", mean=WRONG))
    for student in ("pdf1", "pdf2"):
        course.submit(student, b"%PDF-1.4 " + student.encode(), "sums.pdf")
    roster = course.directory / "roster.csv"
    roster.write_text("id,name,team\nred1,red1,Red\nred2,red2,Red\n")
    course.grade("--roster", roster)
    return course


@pytest.fixture
def ann(chromium, address, no_leases):
    with open_marker_page(chromium, address, "Ann") as page:
        page.on("dialog", lambda dialog: dialog.accept())
        yield page


@pytest.fixture
def bo(chromium, address):
    with open_marker_page(chromium, address, "Bo") as page:
        yield page


def fail_save(page, reaches_server=False):
    """Press Enter, and lose the request or, with `reaches_server`, only its reply."""

    def abort_request(route):
        if reaches_server:
            assert route.fetch().ok
        route.abort()

    page.route("**/mark/answer/*", abort_request, times=1)
    press_keys(page, "Enter")
    expect(page.locator("#alert")).to_contain_text("Not saved")


def test_restored_group_draft_is_refused_for_members_that_changed(course, ann, bo):
    open_answer(ann, "group0")
    press_keys(ann, "f", "g")
    fail_save(ann)
    open_answer(bo, "group1")
    type_into_field(bo, "p", "2")
    press_keys(bo, "Enter")
    course.submit("group2", make_submission(essay=f"{SIMILAR_TEXT}, or not."))
    course.submit("group3", make_submission(essay="Something else."))  # which leaves the group
    course.grade()

    ann.reload()
    press_keys(ann, "Enter")
    rejection = ann.inner_text("#rejection")
    assert re.search(r"(?s)Bo marked group1.*Theirs.*2 / 8.*Yours.*8 / 8", rejection)
    assert re.search(f"(?s)answer of group2.*Then.*{SIMILAR_TEXT}.*Now.*or not", rejection)
    assert re.search(f"(?s)answer of group3.*Then.*{SIMILAR_TEXT}.*Now.*Something else", rejection)
    assert [read_grade_row(course, f"group{index}")[0] for index in range(4)] == [
        None,
        2,
        None,
        None,
    ]
    press_keys(ann, "m")
    assert [read_grade_row(course, f"group{index}")[0] for index in range(4)] == [8, 2, None, None]


def test_group_member_with_only_a_comment_starts_unchecked(ann, bo):
    open_answer(bo, "noted1")
    type_into_field(bo, "c", "Ask about this.")
    press_keys(bo, "Enter", "o")
    open_answer(ann, "noted0")
    press_keys(ann, "g")
    expect(ann.get_by_label("noted1")).not_to_be_checked()
    expect(ann.locator(".member")).to_contain_text("Ask about this.")


def test_reload_does_not_turn_a_rejection_into_an_overwrite(course, ann, bo):
    open_answer(ann, "refusal")
    open_answer(bo, "refusal")
    press_keys(bo, "Digit1", "Enter")
    press_keys(ann, "Digit2", "Enter")
    ann.reload()
    press_keys(ann, "Enter")
    expect(ann.locator("#rejection")).to_contain_text("Bo marked")
    assert read_grade_row(course, "refusal")[0] == 5


def test_closed_tabs_draft_survives_another_tab_and_is_listed(course, ann):
    open_answer(ann, "tabs")
    second_tab = ann.context.new_page()
    second_tab.goto(ann.url)
    type_into_field(second_tab, "c", "From the closed tab.")
    second_tab.close()
    press_keys(ann, "f", "Enter", "o")
    expect(ann.locator("#drafts")).to_contain_text("From the closed tab.")
    ann.locator("#drafts a").click()
    wait_until_idle(ann)
    press_keys(ann, "Enter", "o")
    expect(ann.locator("#drafts")).to_be_hidden()
    assert "From the closed tab." in wait_until_published(
        course, "tabs", "15", comment="closed tab"
    )


def test_correction_after_a_lost_reply_is_not_merged_away(course, ann):
    open_answer(ann, "reply")
    type_into_field(ann, "p", "3")
    press_keys(ann, "Enter", "b")
    expect(ann.locator("#points")).to_have_value("3")
    press_keys(ann, "f")
    fail_save(ann, reaches_server=True)
    assert read_grade_row(course, "reply")[0] == 8
    type_into_field(ann, "p", "3")
    press_keys(ann, "Enter", "m")
    assert read_grade_row(course, "reply")[0] == 3


def test_delayed_save_accepts_no_input_and_yields_to_an_earlier_one(course, ann, bo):
    open_answer(ann, "delayed")
    type_into_field(ann, "c", "Typed first.")
    press_keys(ann, "f", "c")
    held_routes = []
    ann.route("**/mark/answer/*", lambda route: held_routes.append(route), times=1)
    ann.keyboard.press("Control+Enter")
    ann.keyboard.insert_text("pasted")
    assert ann.input_value("#comment") == "Typed first."
    open_answer(bo, "delayed")
    press_keys(bo, "Digit2", "Enter")
    held_routes[0].continue_()
    expect(ann.locator("#rejection")).to_contain_text("Typed first.")
    assert read_grade_row(course, "delayed")[0] == 3


def test_draft_survives_a_server_restart(chromium, course):
    with browser.run_server("mark", "--class", course.root) as first_address:
        port = urlsplit(first_address).port
        with open_marker_page(chromium, first_address, "Cy") as page:
            page.on("dialog", lambda dialog: dialog.accept())
            open_answer(page, "restart")
            type_into_field(page, "c", "Kept.")
            [server] = [p for p in psutil.Process().children() if f"--port={port}" in p.cmdline()]
            server.kill()
            server.wait()
            press_keys(page, "f", "Enter")
            expect(page.locator("#alert")).to_contain_text("Not saved")
            with browser.run_server("mark", "--class", course.root, port=port) as second_address:
                page.goto(second_address)
                page.locator("#drafts a").click()
                wait_until_idle(page)
                press_keys(page, "Enter")
                assert "Kept." in wait_until_published(course, "restart", "15")


def test_comment_on_a_test_waits_after_a_resubmission(course, ann):
    open_answer(ann, "commented", "Exercise 2")
    type_into_field(ann, "c", "This is wrong.")
    press_keys(ann, "Enter")
    course.submit("commented", make_submission(essay=""))
    assert course.grade()["commented"]["status"] == "needs_marking"
    assert "about the earlier version" in course.read_feedback("commented")
    open_answer(ann, "commented", "Exercise 2")
    assert re.search(r"(?s)changed since.*return 0.*sum\(values", ann.inner_text("#work"))
    ann.fill("#comment", "")
    press_keys(ann, "Control+Enter")
    assert "This is wrong." not in wait_until_published(course, "commented", "7")


def test_large_extra_credit_needs_confirmation(course, ann):
    open_answer(ann, "extra")
    type_into_field(ann, "x", "99999")
    press_keys(ann, "f", "Enter", "Enter")
    expect(ann.locator("#rejection")).to_contain_text("is extra credit of 99999 right?")
    type_into_field(ann, "x", "9")
    press_keys(ann, "m")
    expect(ann.locator("#rejection")).to_contain_text("is extra credit of 9 right?")
    assert read_grade_row(course, "extra") == (None, None, True)
    press_keys(ann, "m")
    expect(ann.locator("#status")).to_have_text("Saved: extra, 8 / 8, and 9 extra.")
    assert "Extra credit: +9" in wait_until_published(course, "extra", "24")


def test_feedback_accounts_for_a_typed_total_and_for_none(course, ann):
    open_answer(ann, "sums")
    press_keys(ann, "Digit1", "Digit2")
    type_into_field(ann, "p", "6")
    press_keys(ann, "Enter")
    open_answer(ann, "none")
    press_keys(ann, "Digit0", "Enter")
    page = wait_until_published(course, "sums", "13")
    assert re.search(r"(?s)mean: 5 of 5.*Other criteria: 3 of 3.*adjustment: -2", page)
    page = wait_until_published(course, "none", "7")
    assert re.search(r"(?s)mean: 0 of 5.*Other criteria: 0 of 3", page) and "secret" not in page


def test_team_essay_is_marked_once_and_not_reported(course, ann):
    assert "red1 and red2" not in (course.root / "report.html").read_text()
    press_keys(ann, "Enter")
    queued_names = []
    while (name := ann.inner_text("#work h1")) not in queued_names:
        queued_names.append(name)
        press_keys(ann, "s")
    assert len({"red1", "red2"} & set(queued_names)) == 1
    for student, points in (("red1", 6), ("red2", 7)):  # a correction reaches both too
        open_answer(ann, student)
        type_into_field(ann, "p", str(points))
        press_keys(ann, "Enter")
        assert (
            read_grade_row(course, "red1")
            == read_grade_row(course, "red2")
            == (points, None, False)
        )


def test_review_scores_keep_other_input_and_can_be_corrected(course, ann, bo):
    def fill_card(page, student, points, comment):
        card = page.locator("form.card", has_text=student)
        card.get_by_label("Points", exact=True).fill(points)
        card.get_by_label("Comment for the student").fill(comment)

    press_keys(ann, "r")
    press_keys(bo, "r")
    fill_card(ann, "pdf2", "9", "Second.")
    fill_card(ann, "pdf1", "1", "First.")
    press_keys(ann, "Enter")
    expect(ann.locator("form.card", has_text="pdf2").locator("[name=points]")).to_have_value("9")
    fill_card(ann, "pdf1", "11", "Corrected.")
    press_keys(ann, "Enter")
    assert "Corrected." in wait_until_published(course, "pdf1", "11")

    fill_card(bo, "pdf2", "4", "Mine.")
    press_keys(bo, "Enter")
    ann.reload()
    card = ann.locator("form.card", has_text="pdf2")
    card.get_by_role("button", name="Change the score").click()
    expect(ann.locator("#rejection")).to_contain_text("Yours: 9 points. Second.")
    expect(card).to_contain_text("Given 4 points. Comment: Mine.")
    click_link(ann, "class")
    wait_until_published(course, "pdf2", "4")


def test_scheme_change_refuses_items_of_the_old_scheme(course, ann):
    """The rubric of Exercise 1 is unused, so it still follows the lesson."""

    def set_scheme(*items):
        source = make_lesson(essay=True)
        get_cell(source, "essay").source = SCHEME
        lines = "".join(f"# - {item} (0.5 points)\n" for item in items)
        scheme = f"### BEGIN MARK SCHEME\n{lines}### END MARK SCHEME\n### END HIDDEN TESTS"
        test = get_cell(source, "double-test")
        test.source = test.source.replace("### END HIDDEN TESTS", scheme)
        (course.root / "source/sums/sums.ipynb").write_bytes(to_bytes(source))

    set_scheme("style", "speed")
    open_answer(ann, "rubric", "Exercise 1")
    press_keys(ann, "Digit1")
    set_scheme("speed", "style")
    press_keys(ann, "Enter")
    expect(ann.locator("#rejection")).to_contain_text("marking scheme changed")
    assert read_grade_row(course, "rubric", "double-test")[0] is None


def test_rubric_change_survives_a_comment_from_an_older_page(course, ann, bo):
    open_answer(ann, "rubric")
    press_keys(ann, "Digit1")
    type_into_field(ann, "p", "6")
    press_keys(ann, "Enter", "b")
    expect(ann.locator("#points")).to_have_value("6")
    open_answer(bo, "rubric")
    press_keys(bo, "e")
    bo.get_by_label("Its points").first.fill("4")
    press_keys(bo, "Enter")
    type_into_field(ann, "c", "Only a comment.")
    press_keys(ann, "Enter")
    assert "Only a comment." in wait_until_published(
        course, "rubric", "12", comment="Only a comment."
    )
