"""`d2lmini init`: start a course, or copy more lessons into one. It overwrites no source."""

import contextlib
import io
import json
import re
import secrets
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

from d2lmini.cli import release
from d2lmini.common.errors import InvalidInputError
from d2lmini.common.filesystem import write_atomically
from d2lmini.common.serialization import encode
from d2lmini.course.data_files import MARKERS_ONLY_DIRECTORY
from d2lmini.course.handout.builder import build_handout
from d2lmini.course.manifest import MANIFEST_FILENAME, Manifest, read_manifest
from d2lmini.course.release import get_release_directory, get_release_path, read_if_exists
from d2lmini.course.source_notebook import SourceNotebook
from d2lmini.grading.autograder.check_files import STALE_CHECK_PLACEHOLDER, build_check_files
from d2lmini.grading.course_reader import read_course

TEMPLATE_DIRECTORY = Path(__file__).with_name("course_template")
EXAMPLE_NAME = "example"
MANIFEST_TEMPLATE = """\
title = {title}
# With a student's identifier, this decides her variants. Do not change it during a term.
seed = {seed}

# The order of the course page. A lesson in no section comes last.
[[sections]]
title = "Lessons"
lessons = {lessons}
"""
NOTEBOOK_LINK = re.compile(rb"\[([^][\n]*)\]\(([\w-]+\.ipynb)(?:#[\w-]*)?\)")
GITIGNORE = ".ipynb_checkpoints/\n__pycache__/\n.venv/\ncoursework/\nclass/\n"


def run_command(args: Namespace) -> int:
    root, manifest_path = args.directory, args.directory / MANIFEST_FILENAME
    names, files, original = [], dict[str, bytes](), Manifest()
    if args.lesson:
        release_directory = get_release_directory(args.solutions)
        if args.solutions.resolve() == (root / "solutions").resolve():
            raise InvalidInputError("--lesson copies from another course: give its --solutions.")
        course = read_course(args.solutions, [release_directory])
        names = list(dict.fromkeys(course.find_assignment(text).name for text in args.lesson))
        original = read_manifest(args.solutions)
        for assignment in (course.assignments[name] for name in names):
            for source in [*assignment.sources.values(), *assignment.ungraded_sources]:
                files |= _read_lesson_files(source, release_directory)
        files = _remove_dead_links(files, root)
    is_new = not manifest_path.exists()
    if is_new:
        example = TEMPLATE_DIRECTORY / f"{EXAMPLE_NAME}.ipynb"
        files[f"solutions/{example.name}"] = example.read_bytes()
        manifest_text = MANIFEST_TEMPLATE.format(
            title=_format_value(root.resolve().name),
            seed=_format_value(secrets.token_hex(8)),
            lessons=_format_value([EXAMPLE_NAME, *names]),
        )
    else:
        existing_tables = read_manifest(root / "solutions").lessons if names else {}
        names = [name for name in names if name not in existing_tables]
        manifest_text = manifest_path.read_text("utf-8-sig")
    for name in (each for each in files if each.startswith("solutions/")):
        if read_if_exists(root / name) not in (None, files[name]):
            raise InvalidInputError(f"{root / name} exists and differs, so nothing was written.")
    files[".github/workflows/course.yml"] = (TEMPLATE_DIRECTORY / "workflow.yml").read_bytes()
    files[".github/d2lmini.zip"] = build_handout({})
    files[".gitignore"] = GITIGNORE.encode()
    for name, content in files.items():
        if not (root / name).exists():
            write_atomically(root / name, content)
            if not name.startswith("notebooks/"):
                print(f"Wrote {root / name}.")
    if (tables := _format_lesson_tables(original, names)) or is_new:
        write_atomically(manifest_path, (manifest_text + tables).encode())
        print(f"Wrote {manifest_path}.")
    with contextlib.redirect_stdout(io.StringIO()):
        options = Namespace(solutions=root / "solutions", output=root / "notebooks", check=False)
        release.run_command(options)
    print(f"In {root}, edit the lessons with `jupyter lab solutions`, and their order in")
    print(f"{MANIFEST_FILENAME}. `d2lmini validate` tests them, and `d2lmini lab` shows them.")
    print("solutions/ holds the answers, so keep this directory private.")
    return 0


def _read_lesson_files(source: SourceNotebook, release_directory: Path) -> dict[str, bytes]:
    """Return the files of `source` by their path in a course, with its current check files."""
    files = {name: path.read_bytes() for name, path in source.data_files.provided.items()}
    files |= {f"{MARKERS_ONLY_DIRECTORY}/{k}": data for k, data in source.marker_files.items()}
    files |= source.judge_files | {source.path.name: source.path.read_bytes()}
    paths = {name: get_release_path(source, name) for name in files}
    if outside := next((name for name in files if paths[name].startswith("../")), None):
        raise InvalidInputError(f"{source.path} reads {outside}, so copy that lesson yourself.")
    # With these, releasing the copy needs no environment for its framework.
    checks = build_check_files(source, release_directory, has_new_data=False, dry_run=True)
    return {f"solutions/{paths[name]}": content for name, content in files.items()} | {
        f"notebooks/{name}": data
        for name, data in checks.items()
        if data != STALE_CHECK_PLACEHOLDER
    }


def _remove_dead_links(files: dict[str, bytes], root: Path) -> dict[str, bytes]:
    """Return `files`, with only the text of each link to a notebook that the course lacks."""
    known_names = {path.name for path in [*map(Path, files), *root.glob("solutions/**/*.ipynb")]}

    def replace_link(match: re.Match[bytes]) -> bytes:
        return match[0] if match[2].decode() in known_names else match[1]

    return {
        name: NOTEBOOK_LINK.sub(replace_link, content) if name.endswith(".ipynb") else content
        for name, content in files.items()
    }


def _format_lesson_tables(manifest: Manifest, names: Collection[str]) -> str:
    """Return the `[lessons.NAME]` tables that `manifest` has for `names`, as TOML."""
    text = ""
    for name in names:
        options = encode(manifest.get_lesson(name))
        options.pop("after", None)  # the new course has its own order
        if options:
            text += f"\n[lessons.{_format_value(name)}]\n"
            text += "".join(f"{key} = {_format_value(value)}\n" for key, value in options.items())
    return text


def _format_value(value: object) -> str:
    """Return `value` as TOML, which writes strings, booleans and arrays as JSON does."""
    return json.dumps(value, ensure_ascii=False)
