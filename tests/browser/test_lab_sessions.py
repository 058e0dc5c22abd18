"""Study in `d2lmini lab` and Chromium with no manual save, through kills, renames and conflicts."""

import shutil
import time
from urllib.parse import urlsplit

import nbformat
import pytest
from playwright.sync_api import expect

from d2lmini.student.executions import was_executed
from d2lmini.student.overview import build_overview
from d2lmini.student.workspace import populate_workspace
from tests.browser.test_course_page import LESSON, PREDICT, LabSession
from tests.support import browser
from tests.support.classes import get_cell

pytestmark = pytest.mark.slow

HOUSE_PRICE = (
    "def house_price(area, walk, w_area, w_walk, b):\n    return w_area * area + w_walk * walk + b"
)
TIMEOUT_SECONDS = 180


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    populate_workspace(tmp_path / "coursework")
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    yield tmp_path / "coursework"
    expect.set_options(timeout=None)


def wait_until(page, condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        page.wait_for_timeout(100)


def open_exercise(session, number, function_name):
    session.lesson.get_by_role("button", name=f"Exercise {number}").first.click()
    expect(session.active_cell).to_contain_text(f"def {function_name}")
    expect(session.active_cell).to_be_in_viewport()
    expect(session.page.locator("#jp-main-statusbar")).to_contain_text("| Idle")


def press_by_keyboard(button):
    button.focus()
    button.page.keyboard.press("Enter")


def test_work_survives_a_killed_server_a_move_and_a_conflict(workspace):
    path = workspace / LESSON
    cells = nbformat.read(path, 4).cells
    last_code_index = max(index for index, each in enumerate(cells) if each.cell_type == "code")
    with browser.open_browser_page() as page:
        with browser.run_server("lab", workspace, *browser.OFFLINE_OPTIONS, kill=True) as url:
            session = LabSession(page, url, workspace)
            open_exercise(session, "1.1", "house_price")
            session.replace_source(HOUSE_PRICE)
            page.locator(".lm-MenuBar-item", has_text="Run").click()
            page.locator('.lm-Menu-item[data-command="runmenu:run-all"]').click()
            wait_until(page, lambda: b"Exercise 1.1: passed" in path.read_bytes())
            wait_until(
                page, lambda: session.read_saved_notebook().cells[last_code_index].execution_count
            )
            expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
            assert get_cell(session.read_saved_notebook(), "house_price").source == HOUSE_PRICE

            # She types on while no save gets through. The same tab saves once a server is back.
            session.notebook.get_by_text("def predict").first.click()
            expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
            page.route(f"**/api/contents/{LESSON}*", lambda route: route.abort())
            session.replace_source(PREDICT)
            expect(page.locator(".Toastify__toast")).to_contain_text("is not saved")
        page.unroute_all()
        assert build_overview(workspace)["unchecked"] == [{"path": LESSON, "lastRun": "outdated"}]
        with browser.run_server(
            "lab", workspace, *browser.OFFLINE_OPTIONS, port=urlsplit(url).port
        ) as url:
            page.request.get(url)  # the tab that `lab` opens logs the browser in
            wait_until(
                page, lambda: get_cell(session.read_saved_notebook(), "predict").source == PREDICT
            )
            wait_until(
                page,
                lambda: was_executed(workspace / "another path", session.read_saved_notebook()),
            )
            page.goto("about:blank")

        (workspace / "week 1").mkdir()
        path = path.rename(workspace / "week 1/mine.ipynb")
        with browser.run_server("lab", workspace, *browser.OFFLINE_OPTIONS) as url:
            session = LabSession(page, url, workspace)
            expect(session.lesson).to_contain_text("2 of 5 done")

            # The file moves again while the page shows it, and the machine is slow.
            path = path.rename(workspace / "week 1/renamed.ipynb")
            devtools = page.context.new_cdp_session(page)
            devtools.send("Emulation.setCPUThrottlingRate", {"rate": 6})
            open_exercise(session, "1.6", "constant_without")
            devtools.send("Emulation.setCPUThrottlingRate", {"rate": 1})
            expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
            expect(session.active_cell).to_be_in_viewport()

            # Another editor changes the file, and she overwrites its change.
            notebook = nbformat.read(path, 4)
            notebook.cells.append(nbformat.v4.new_code_cell("from_another_editor = True"))
            nbformat.write(notebook, path)
            session.replace_source("from_this_tab = True")
            page.locator(".jp-Dialog").get_by_role("button", name="Overwrite").click()
            wait_until(page, lambda: b"from_this_tab" in path.read_bytes())
            [backup] = path.parent.glob("backups/*")
            assert nbformat.read(backup, 4) == notebook


def test_the_keyboard_restores_a_damaged_lesson_beside_its_duplicate(workspace):
    path = workspace / LESSON
    shutil.copy(path, workspace / "duplicate.ipynb")
    notebook = nbformat.read(path, 4)
    get_cell(notebook, "house_price").source = HOUSE_PRICE
    path.write_text(nbformat.writes(notebook)[:-500], "utf-8")
    with (
        browser.run_server("lab", workspace, *browser.OFFLINE_OPTIONS) as url,
        browser.open_browser_page() as page,
    ):
        with page.expect_response("**/d2lmini-course/**/plugin.js") as response:
            session = LabSession(page, url, workspace)
        assert response.value.headers["cache-control"] == "no-cache"

        press_by_keyboard(session.lesson.get_by_role("button", name="Restore"))
        check_button = session.lesson.get_by_role("button", name="Check", exact=True)
        expect(check_button).to_be_enabled()
        expect(session.lesson.locator("button:focus")).to_have_count(1)

        press_by_keyboard(check_button)
        expect(session.lesson).to_contain_text("1 of 5 done")
        expect(check_button).to_be_enabled()
        expect(check_button).to_be_focused()

        # With the notebook open, Start again also reloads it.
        open_exercise(session, "1.1", "house_price")
        session.click_button("Course", session.notebook)
        row = session.lesson.locator("li", has_text="Exercise 1.1")
        press_by_keyboard(row.get_by_role("button", name="Start again"))
        expect(row).to_contain_text("not attempted")
        expect(row.locator("button:focus")).to_have_count(1)

        # A check saves even with autosave off.
        page.locator(".lm-MenuBar-item", has_text="Settings").click()
        with page.expect_response(lambda reply: "settings/@jupyterlab/docmanager" in reply.url):
            page.locator('.lm-Menu-item[data-command="docmanager:toggle-autosave"]').click()
        open_exercise(session, "1.3", "predict")
        session.replace_source(PREDICT)
        page.keyboard.press("Shift+Enter")
        expect(session.active_cell).to_contain_text("checks.verdict")
        page.keyboard.press("Shift+Enter")
        wait_until(
            page, lambda: get_cell(session.read_saved_notebook(), "predict").source == PREDICT
        )
