"""Drive `d2lmini mark` as a marker does, and read back what it stored."""

import re
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


@contextmanager
def open_marker_page(chromium, url, name):
    """Yield a signed-in page, and fail on any script error, CSP violation or external request."""
    errors, host = [], urlsplit(url).netloc
    with chromium.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        page.on("request", lambda r: urlsplit(r.url).netloc in (host, "") or errors.append(r.url))
        page.goto(url)
        page.get_by_label("Your name").fill(name)
        press_keys(page, "Enter")
        yield page
        page.goto("about:blank")
    assert errors == []


def wait_until_idle(page):
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        wait_until_idle(page)


def click_link(page, name):
    page.get_by_role("link", name=name).first.click()
    wait_until_idle(page)


def open_answer(page, student, question="Exercise 4"):
    press_keys(page, "o")
    click_link(page, question)
    click_link(page, re.compile(f"^{student}$"))


def type_into_field(page, key, text):
    press_keys(page, key)
    page.keyboard.type(text)
    press_keys(page, "Escape")


def read_grade_row(course, student, name="essay"):
    [grade] = course.execute_sql(
        "SELECT manual_score, extra_credit, needs_manual_grade FROM grade"
        " JOIN base_cell c ON c.id = cell_id JOIN submitted_notebook n ON n.id = grade.notebook_id"
        " JOIN submitted_assignment a ON a.id = n.assignment_id"
        " WHERE student_id = ? AND c.name = ?",
        *(student, name),
    )
    return grade


def wait_until_published(course, student, score, status="graded", comment=""):
    """Wait until grades.csv has `score` and `status`. Return the feedback, written before it."""
    deadline = time.monotonic() + 120
    while True:
        row = course.read_grades()[student]
        if (row["score"], row["status"]) == (score, status) and comment in row["comments"]:
            return course.read_feedback(student)
        assert time.monotonic() < deadline, row
        time.sleep(0.1)
