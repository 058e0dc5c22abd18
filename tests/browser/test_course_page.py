"""The course page in `d2lmini lab` and Chromium, on a workspace from the first release."""

import json
import re
import time
import zipfile
from urllib.parse import urlsplit

import nbformat
import pytest
from playwright.sync_api import expect

from d2lmini.cli.main import main
from d2lmini.course.notebook_spec import get_cell_role
from d2lmini.student.notebook_merge import DROPPED_NOTE
from d2lmini.student.overview import build_overview
from d2lmini.student.released_files import VERSIONS_FILENAME, get_release_directory
from tests.support import browser
from tests.support.classes import ROOT, get_cell

pytestmark = pytest.mark.slow

LESSON = "01_line_through_data.ipynb"
PREDICT = "def predict(X, w, b):\n    return X @ w + b"
MARKUP = "<img src=x onerror=alert(1)>"


def build_first_release_notebook():
    """Ada's lesson 1, with exercises 1.3 and 1.5 still to do, and a note of her own."""
    with zipfile.ZipFile(ROOT / "tests/fixtures/version1.zip") as stored:
        content = stored.read(f"class/submitted/ada/01_line_through_data/{LESSON}")
    notebook = nbformat.reads(content, 4)
    get_cell(
        notebook, "predict"
    ).source = f"def predict(X, w, b):\n    raise ValueError({MARKUP!r})"
    get_cell(notebook, "best_constant").source = "def best_constant(y, candidates):\n    return -1"
    notebook.cells.insert(3, nbformat.v4.new_markdown_cell("Ask about the bias."))
    return notebook


def get_required_rows(workspace):
    rows = build_overview(workspace)["lessons"]
    return [row for row in rows if row["isRequired"] and not row["error"]]


class LabSession:
    def __init__(self, page, url, workspace):
        self.page, self.url, self.workspace, self.hosts = page, url, workspace, set()
        self.course_page = page.locator("#d2lmini-course")
        self.lesson = self.course_page.locator(".d2l-lesson").first
        self.notebook = page.locator(".jp-NotebookPanel")
        self.active_cell = self.notebook.locator(".jp-Cell.jp-mod-active")
        page.on("request", lambda request: self.hosts.add(urlsplit(request.url).netloc))
        page.goto(url)

    def click_button(self, label, within=None):
        (within or self.lesson).get_by_role("button", name=label, exact=True).first.click()

    def replace_source(self, source):
        self.active_cell.locator(".cm-content").click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(source)

    def read_saved_notebook(self):
        deadline = time.monotonic() + 120
        while True:
            try:
                return nbformat.read(self.workspace / LESSON, 4)
            except nbformat.reader.NotJSONError:  # Jupyter is rewriting the file in place
                assert time.monotonic() < deadline
                time.sleep(0.1)


@pytest.fixture(scope="module")
def ada(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("ada")
    nbformat.write(build_first_release_notebook(), workspace / LESSON)
    (workspace / VERSIONS_FILENAME).write_text(json.dumps({LESSON: "of the first release"}))
    expect.set_options(timeout=120_000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        with (
            browser.run_server("lab", workspace, *browser.OFFLINE_OPTIONS) as url,
            browser.open_browser_page() as page,
        ):
            yield LabSession(page, url, workspace)
    expect.set_options(timeout=None)


def test_check_update_and_reset_keep_the_students_work(ada):
    # It opens on the course, and runs nothing until she asks.
    expect(ada.lesson).to_contain_text("There is a new edition")
    expect(ada.lesson).to_contain_text("0 of 6 done")
    held_routes = []
    ada.page.route("**/d2lmini/check*", lambda route: held_routes.append(route), times=1)
    ada.click_button("Check")
    expect(ada.course_page.locator(".d2l-next h2")).to_have_text("Checking…")
    deadline = time.monotonic() + 120
    while not held_routes and time.monotonic() < deadline:
        ada.page.wait_for_timeout(100)
    held_routes[0].continue_()
    expect(ada.lesson).to_contain_text("4 of 6 done")
    expect(ada.lesson).to_contain_text(MARKUP)
    expect(ada.course_page.locator("img")).to_have_count(0)

    # The link lands on the next exercise. What she types there is not saved yet.
    ada.click_button("Continue", ada.course_page)
    expect(ada.active_cell).to_contain_text("def predict")
    expect(ada.active_cell).to_be_in_viewport()
    ada.replace_source(PREDICT)
    ada.click_button("Course", ada.notebook)
    ada.click_button("Update")
    expect(ada.lesson).not_to_contain_text("There is a new edition")
    expect(ada.lesson.locator("li", has_text="Exercise 1.3")).to_contain_text("passed")
    notebook, released = (
        ada.read_saved_notebook(),
        nbformat.read(get_release_directory() / LESSON, 4),
    )
    assert get_cell(notebook, "predict").source == PREDICT
    released_ids = [each.id for each in released.cells]
    assert [each.id for each in notebook.cells if each.id in released_ids] == released_ids
    note, *dropped = (each.source for each in notebook.cells if each.id not in released_ids)
    assert note == "Ask about the bias." and all(DROPPED_NOTE in each for each in dropped)
    assert get_cell(build_first_release_notebook(), "constant_shift").source in dropped[-1]

    # Starting an exercise again shows in the notebook that is open.
    ada.click_button("Start again", ada.lesson.locator("li", has_text="Exercise 1.5"))
    expect(ada.lesson.locator("li", has_text="Exercise 1.5")).to_contain_text("not attempted")
    ada.click_button("Continue", ada.course_page)
    expect(ada.active_cell).to_contain_text("YOUR CODE HERE")
    expect(ada.active_cell).to_contain_text("def best_constant")
    expect(ada.active_cell).to_be_in_viewport()

    # A terminal restores the file while it is open. She types on, and then reloads it.
    expect(ada.page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
    assert main(["restore", str(ada.workspace / LESSON), "--exercise", "1.1"]) == 0
    ada.replace_source("unsaved = True")
    ada.page.locator(".jp-Dialog").get_by_role("button", name=re.compile("Revert|Reload")).click()
    expect(ada.page.locator(".Toastify__toast", has_text="unsaved changes are in")).to_be_visible()
    assert any(
        "unsaved = True" in path.read_text("utf-8") for path in ada.workspace.glob("backups/*")
    )
    assert ada.hosts - {""} == {urlsplit(ada.url).netloc}


def test_check_runs_an_edited_answer_first(ada):
    ada.page.goto(ada.url)
    ada.lesson.get_by_role("button", name="Exercise 1.1").click()
    expect(ada.active_cell).to_contain_text("def house_price")
    expect(ada.page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]")).to_be_visible()
    header = "def house_price(area, walk, w_area, w_walk, b):\n    return "
    ada.replace_source(header + "0")
    expect(ada.active_cell.locator(".cm-lineNumbers")).to_be_visible()
    ada.page.keyboard.press("ControlOrMeta+Enter")
    check = ada.notebook.get_by_text('checks.verdict("1.1"')
    check.click()
    expect(ada.active_cell.locator(".cm-lineNumbers")).to_be_hidden()
    ada.page.keyboard.press("ControlOrMeta+Enter")
    expect(ada.active_cell).to_contain_text("Exercise 1.1: not yet")

    # She fixes the answer, and runs only its check.
    ada.notebook.get_by_text("def house_price").first.click()
    ada.replace_source(header + "w_area * area + w_walk * walk + b")
    check.click()
    ada.page.keyboard.press("ControlOrMeta+Enter")
    expect(ada.active_cell).to_contain_text("Exercise 1.1: passed")


def test_the_lessons_are_grouped_and_one_framework_counts(ada):
    ada.page.goto(ada.url)
    expect(ada.course_page.locator(".d2l-part h2")).to_contain_text(
        ["core", "One", "core", "further"]
    )
    mxnet = ada.course_page.locator(".d2l-part", has=ada.page.get_by_role("heading", name="MXNet"))
    expect(mxnet.locator(".d2l-number")).to_have_text(["5", "7"])
    summary = ada.course_page.locator(".d2l-summary")
    selected_framework = ada.course_page.locator("h3:has(.d2l-yours)")
    expect(summary).to_contain_text("done on your path")
    expect(selected_framework).to_have_count(0)

    # She begins the one that the page would offer first.
    lesson = get_required_rows(ada.workspace)[3]
    notebook = nbformat.read(ada.workspace / lesson["path"], 4)
    next(each for each in notebook.cells if get_cell_role(each) == "answer").source = "begun = True"
    nbformat.write(notebook, ada.workspace / lesson["path"])
    ada.page.goto(ada.url)
    sections = build_overview(ada.workspace)["sections"]
    [framework] = [each["choice"] for each in sections if lesson["name"] in each["lessons"]]
    required = sum(row["required"] for row in get_required_rows(ada.workspace))
    expect(summary).to_contain_text(f"of {required} exercises done on your path, with {framework}")
    expect(selected_framework).to_contain_text(framework)


def test_page_fits_a_narrow_screen(ada):
    ada.page.set_viewport_size({"width": 390, "height": 800})
    ada.page.goto(ada.url)
    ada.click_button("More")
    assert ada.course_page.evaluate("page => page.clientWidth > 300")
    assert ada.course_page.evaluate("page => page.scrollWidth <= page.clientWidth")


def test_requests_need_the_token_or_the_cookie_with_its_xsrf_header(ada):
    base, _, token = ada.url.partition("?")
    anonymous_client = ada.page.context.browser.new_context().request
    assert anonymous_client.get(f"{base}d2lmini/course").status == 403
    assert anonymous_client.post(f"{base}d2lmini/restore", data={"path": LESSON}).status == 403
    assert ada.page.request.post(f"{base}d2lmini/restore", data={"path": LESSON}).status == 403
    assert anonymous_client.get(f"{base}d2lmini/course?{token}").status == 200
    outside = anonymous_client.post(f"{base}d2lmini/restore?{token}", data={"path": f"../{LESSON}"})
    assert outside.status == 404
    assert outside.json()["message"].startswith("There is no notebook")
