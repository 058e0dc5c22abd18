"""Running lessons, checks and widgets in `d2lmini lab` and Chromium."""

import base64
import io
import re
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import nbformat
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support import browser

pytestmark = pytest.mark.slow

LESSON_01, LESSON_03 = "01_line_through_data.ipynb", "03_gradient_descent.ipynb"
TIMEOUT_MS = 60_000  # for a busy machine

# Records the image's position and its cell's height in every frame.
RECORD_LAYOUTS = """box => {
    window.layouts = new Set();
    const cell = box.closest('.jp-Cell');
    (function record() {
        const {top, width, height} = box.querySelector('img').getBoundingClientRect();
        layouts.add([top, width, height, cell.offsetHeight].join());
        requestAnimationFrame(record);
    })();
}"""
# The number of vermilion pixels along the top of the right-hand panel, where the loss leaves it.
COUNT_DIVERGED_PIXELS = """img => {
    if (!img.complete || !img.naturalWidth) return null;
    const [w, h] = [img.naturalWidth, img.naturalHeight];
    const context = new OffscreenCanvas(w, h).getContext('2d');
    context.drawImage(img, 0, 0);
    const {data} = context.getImageData(0.55 * w, 0.1 * h, 0.45 * w, 0.2 * h);
    return data.filter((red, i) => i % 4 == 0 && red > 190 && data[i + 2] < 60).length;
}"""


class LabDriver:
    """Drives JupyterLab with the mouse and the keyboard."""

    def __init__(self, page, url, workspace):
        self.page, self.workspace = page, workspace
        self.notebook = page.locator(".jp-NotebookPanel:not(.lm-mod-hidden)")
        page.goto(url)

    def run_menu_command(self, title, command):
        self.page.locator(".lm-MenuBar-item", has_text=title).click()
        self.page.locator(f'.lm-Menu-item[data-command="{command}"]:not(.lm-mod-disabled)').click()

    def open_notebook(self, name):
        self.page.locator(".jp-DirListing-item", has_text=name).dblclick()
        # Cells are drawn a few at a time, and Run All does nothing until the kernel is there.
        cells = nbformat.read(self.workspace / name, as_version=4).cells
        expect(self.notebook.locator(".jp-Cell")).to_have_count(len(cells), timeout=TIMEOUT_MS)
        expect(self.page.locator("#jp-main-statusbar")).to_contain_text(
            "| Idle", timeout=TIMEOUT_MS
        )

    def run_all(self):
        self.run_menu_command("Run", "runmenu:run-all")
        last = self.notebook.locator(".jp-CodeCell .jp-InputPrompt").last
        expect(last).to_have_text(re.compile(r"\d"), timeout=TIMEOUT_MS)

    def close_notebook(self):
        """Save the notebook, close it and shut its kernel down."""
        with self.page.expect_response(
            lambda response: response.request.method == "PUT" and "/api/contents/" in response.url
        ):
            self.run_menu_command("File", "docmanager:save")
        expect(self.page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(
            0, timeout=TIMEOUT_MS
        )
        self.run_menu_command("File", "filemenu:close-and-cleanup")
        with self.page.expect_response(lambda response: response.request.method == "DELETE"):
            self.page.locator(".jp-Dialog .jp-mod-accept").click()
        self.notebook.wait_for(state="detached")

    def find_cell(self, text):
        """Scroll to the first code cell that contains `text`, and return it."""
        cell = self.notebook.locator(".jp-CodeCell", has_text=text).first
        cell.evaluate("cell => cell.scrollIntoView({block: 'center'})")
        return cell

    def submit_answer(self, name, source):
        """Replace the answer `name` with `source`, run it and its check, and return the output."""
        cell = self.find_cell(f"def {name}(")
        cell.locator(".cm-content").click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(source)
        self.page.keyboard.press("Shift+Enter")
        expect(self.notebook.locator(".jp-Cell.jp-mod-active")).to_contain_text("checks.verdict")
        self.page.keyboard.press("ControlOrMeta+Enter")
        return cell.locator("xpath=following-sibling::*[1]").locator(".jp-OutputArea")

    def get_widget(self, number=0):
        box = self.notebook.locator(".d2l-live").nth(number)
        for _ in range(2):  # cells take their true height only once they are near the view
            box.evaluate("box => box.scrollIntoView({block: 'center'})")
            box.locator(".noUi-handle").first.hover()  # waits until the page has come to rest
        return box

    def drag_slider(self, box, control, fraction):
        """Drag slider `control` to `fraction` of its length, and wait for the image to change."""
        image, slider = box.locator("img"), box.locator(".noUi-target").nth(control)
        before = image.get_attribute("src")
        slider.locator(".noUi-handle").hover()
        track = slider.bounding_box()
        self.page.mouse.down()
        self.page.mouse.move(track["x"] + fraction * track["width"], track["y"], steps=6)
        self.page.mouse.up()
        expect(image).not_to_have_attribute("src", before, timeout=TIMEOUT_MS)

    def get_errors(self):
        kinds = ("stderr", "error")
        shown = ", ".join(f'[data-mime-type="application/vnd.jupyter.{kind}"]' for kind in kinds)
        return self.notebook.locator(shown).all_text_contents()


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("student") / "my coursework"


@pytest.fixture(scope="module")
def url(workspace):
    with browser.run_server("lab", workspace, *browser.OFFLINE_OPTIONS) as url:
        yield url


@pytest.fixture(scope="module")
def lab(url, workspace):
    with browser.open_browser_page() as page:
        yield LabDriver(page, url, workspace)


@contextmanager
def open_and_run(lab, name):
    lab.open_notebook(name)
    lab.run_all()
    yield lab
    lab.close_notebook()


@contextmanager
def record_frames(element):
    """Yield a list that, on exit, holds `element` in greyscale for each painted frame."""
    x, y, width, height = map(element.bounding_box().get, ("x", "y", "width", "height"))
    assert 0 < y < y + height < element.page.viewport_size["height"], "it must be in full view"
    session, jpegs, frames = element.page.context.new_cdp_session(element.page), [], []

    def store_frame(frame):
        jpegs.append(base64.b64decode(frame["data"]))
        session.send("Page.screencastFrameAck", {"sessionId": frame["sessionId"]})

    session.on("Page.screencastFrame", store_frame)
    session.send("Page.startScreencast", {"format": "jpeg"})
    yield frames
    session.send("Page.stopScreencast")
    for jpeg in jpegs:
        grey = Image.open(io.BytesIO(jpeg)).convert("L")
        frames.append(np.asarray(grey.crop((x, y, x + width, y + height))))


def test_a_request_needs_the_token(url):
    fetch = build_opener(ProxyHandler({})).open
    with fetch(url.replace("/?", "/api/contents?")) as response:
        assert LESSON_01 in response.read().decode()
    with pytest.raises(HTTPError, match="403"):
        fetch(url.partition("?")[0] + "api/contents")


class TestLesson01:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def lesson(lab):
        with open_and_run(lab, LESSON_01):
            yield

    def test_run_all_completes_without_errors(self, lab):
        assert lab.get_errors() == []
        expect(lab.find_cell('verdict("1.1"')).to_contain_text("○ Exercise 1.1: not attempted yet.")

    def test_no_pop_up_and_nothing_of_nbgrader_shows(self, lab):
        expect(lab.page.locator(".jp-Dialog, .Toastify__toast")).to_have_count(0)
        expect(lab.page.locator("#jp-MainMenu")).not_to_contain_text("Nbgrader")
        expect(lab.notebook.locator(".jp-NotebookPanel-toolbar")).not_to_contain_text("Validate")

    def test_a_control_redraws_the_figure_with_no_blank_or_jump(self, lab):
        box = lab.get_widget()
        image = box.locator("img")
        before = image.screenshot()
        box.evaluate(RECORD_LAYOUTS)
        with record_frames(image) as frames:
            for fraction in (0.3, 0.9, 0.5):
                lab.drag_slider(box, 0, fraction)
                lab.drag_slider(box, 1, fraction)
        assert image.screenshot() != before
        assert len({frame.tobytes() for frame in frames}) > 2
        assert min(np.mean(frame < 200) for frame in frames) > 0.02  # ink in every frame
        assert len(lab.page.evaluate("[...layouts]")) == 1

    def test_static_image_is_hidden_while_the_widget_is_live(self, lab):
        lab.get_widget()
        cell = lab.find_cell("widgets.explore(")
        expect(cell.locator(".d2l-live img")).to_be_visible()
        expect(cell.locator(".jp-RenderedImage img")).to_have_count(1)
        expect(cell.locator(".jp-RenderedImage img")).to_be_hidden()

    def test_a_wrong_answer_is_diagnosed_and_the_right_one_passes(self, lab):
        output = lab.submit_answer("predict", "def predict(X, w, b):\n    return (X @ w + b).T")
        expect(output).to_contain_text("is transposed", timeout=TIMEOUT_MS)
        expect(output).to_contain_text("shape (1, 3)")
        output.get_by_text("Worked answer").click()
        expect(output.get_by_text("return X @ w + b")).to_be_visible()
        output = lab.submit_answer("predict", "def predict(X, w, b):\n    return X @ w + b")
        expect(output).to_contain_text("✓ Exercise 1.3: passed.", timeout=TIMEOUT_MS)
        assert lab.get_errors() == []


def test_diverging_rate_is_plotted_and_reopens_as_a_static_image(lab, workspace):
    with open_and_run(lab, LESSON_03):
        box = lab.get_widget()
        assert box.locator("img").evaluate(COUNT_DIVERGED_PIXELS) == 0
        lab.drag_slider(box, 0, 1.05)
        lab.page.wait_for_function(COUNT_DIVERGED_PIXELS, arg=box.locator("img").element_handle())
        assert lab.get_errors() == []
    assert any(cell.get("outputs") for cell in nbformat.read(workspace / LESSON_03, 4).cells)
    lab.open_notebook(LESSON_03)
    cell = lab.find_cell("widgets.explore(")
    expect(cell.locator(".jp-RenderedImage img")).to_be_visible(timeout=TIMEOUT_MS)
    notice = cell.locator(".jp-OutputArea-output.jupyter-widgets")
    assert "still picture" in notice.evaluate("e => getComputedStyle(e, '::before').content")
    expect(notice).to_have_css("font-size", "0px")  # "Error displaying widget"
    expect(cell.locator(".d2l-live")).to_have_count(0)
