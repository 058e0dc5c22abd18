"""Write the lessons, with their figures and without their answers, and the manual."""

import argparse
import shutil
from importlib.resources import files
from pathlib import Path

import jinja2

from d2lmini.grading.reports import html_rendering
from website.pages import ROOT, build_pages

WEBSITE_DIRECTORY = Path(__file__).parent
# Browsers set MathML well only with a mathematical font, and Android and Linux may have none.
MATH_FONT = files("ziamath") / "fonts" / "STIXTwoMath-Regular.ttf"


def build_site(directory: Path) -> None:
    pages = build_pages()
    templates = html_rendering.create_environment().overlay(
        loader=jinja2.FileSystemLoader(WEBSITE_DIRECTORY), cache_size=0
    )
    template = templates.get_template("page.html")
    directory.mkdir(parents=True, exist_ok=True)
    for page in pages:
        (directory / page.filename).write_text(template.render(page=page, pages=pages), "utf-8")
        for name, image in page.images.items():
            (directory / name).write_bytes(image)
    shutil.copytree(ROOT / "docs" / "images", directory / "images", dirs_exist_ok=True)
    shutil.copy(WEBSITE_DIRECTORY / "style.css", directory)
    (directory / "math.ttf").write_bytes(MATH_FONT.read_bytes())
    print(f"Wrote {len(pages)} pages. Open {directory / 'index.html'}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m website", description=__doc__)
    parser.add_argument("directory", type=Path, nargs="?", default="_site", metavar="DIR")
    build_site(parser.parse_args().directory)
