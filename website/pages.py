"""The site's pages, from the lessons' sources and the manual's Markdown."""

import base64
import html
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import override

import nbformat
from markupsafe import Markup
from nbconvert.filters.markdown_mistune import MarkdownWithMath
from nbformat import NotebookNode

from d2lmini.course.manifest import read_manifest
from d2lmini.course.notebook_spec import get_cell_role
from d2lmini.course.student_version import create_student_version
from d2lmini.grading.reports import html_rendering

ROOT = Path(__file__).parent.parent


@dataclass
class SitePage:
    filename: str
    section: str  # the heading that it is listed under
    title: str = ""
    blocks: list[tuple[str, str]] = field(default_factory=list)  # (kind, content)
    images: dict[str, bytes] = field(default_factory=dict)

    def add_text(self, source: str) -> None:
        if not self.title and (heading := re.search(r"^# (.*)", source, re.MULTILINE)):
            self.title = heading[1]
        text = MarkdownWithMath(renderer=SiteRenderer(escape=False)).render(source)
        self.blocks.append(("text", Markup(text.replace('src="docs/', 'src="'))))

    def add_output(self, output: NotebookNode) -> None:
        data = output.get("data", {})
        if "image/png" in data:
            name = f"{self.filename.removesuffix('.html')}-{len(self.images) + 1}.png"
            self.images[name] = base64.b64decode(data["image/png"])
            self.blocks.append(("image", name))
        elif any("widget" in kind for kind in data):
            self.blocks.append(("note", "In the notebook, this figure follows its controls."))
        else:
            self.blocks.append(("output", output.get("text") or data.get("text/plain", "")))


class SiteRenderer(html_rendering.LessonRenderer):
    """Rewrites links for the site, which has all its pages in one directory."""

    @override
    def link(self, text: str, url: str, title: str | None = None) -> str:
        path, mark, anchor = url.partition("#")
        if path and "://" not in path:
            url = f"{get_page_filename(PurePosixPath(path))}{mark}{anchor}"
        return f'<a href="{html.escape(url)}">{text}</a>'

    @override
    def heading(self, text: str, level: int, **attributes: str) -> str:
        words = html.unescape(re.sub(r"<.*?>", "", text)).lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")  # as GitHub makes it
        return f'<h{level} id="{anchor}">{text}</h{level}>\n'


def get_page_filename(path: PurePosixPath | Path) -> str:
    return "index.html" if path.stem == "README" else f"{path.stem.lower()}.html"


def build_pages() -> list[SitePage]:
    readme = (ROOT / "README.md").read_text("utf-8")
    manual = sorted(ROOT.glob("docs/*.md"), key=lambda path: readme.rfind(f"docs/{path.name}"))
    lessons = {path.stem: path for path in sorted(ROOT.glob("solutions/*.ipynb"))}
    manifest = read_manifest(ROOT / "solutions", lessons)
    # A page could show only one variant, and would show an exam's hints.
    order = [
        name
        for name in manifest.sort_lessons(lessons)
        if b"define_variants" not in lessons[name].read_bytes()
        and not manifest.get_lesson(name).is_exam
    ]
    others = [ROOT / "CHANGELOG.md", ROOT / "d2lmini/datasets/SOURCES.md"]
    return [
        _build_document_page(ROOT / "README.md", ""),
        *(_build_lesson_page(lessons[name]) for name in order),
        *(_build_document_page(path, "Manual") for path in [*manual, *others]),
    ]


def _build_document_page(path: Path, section: str) -> SitePage:
    page = SitePage(get_page_filename(path), section)
    page.add_text(path.read_text("utf-8"))
    return page


def _build_lesson_page(path: Path) -> SitePage:
    """Return the student version of `path` without tests, with the provided cells' outputs."""
    source, page = nbformat.read(path, 4), SitePage(get_page_filename(path), "Lessons")
    for source_cell, cell in zip(source.cells, create_student_version(source).cells, strict=True):
        if cell.cell_type == "markdown":
            page.add_text(cell.source)
        elif get_cell_role(cell) == "answer":
            page.blocks.append(("stub", cell.source))
        elif get_cell_role(cell) == "given":
            page.blocks.append(("code", source_cell.source))  # without the preamble
            if "uses_answers" in cell.source:
                page.blocks.append(("note", "In the notebook, this cell runs your own answers."))
            else:
                for output in source_cell.outputs:
                    page.add_output(output)
    return page
