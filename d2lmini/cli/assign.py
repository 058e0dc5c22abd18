"""`d2lmini assign`: write one student's variant of a lesson, or its answer key.

With no source notebooks it uses the installed lessons, and imports no more than Colab has.
"""

from argparse import Namespace
from pathlib import Path

from d2lmini.checks.session.release_directory import find_release_directory
from d2lmini.common.errors import InvalidInputError, SourceNotebookError
from d2lmini.common.filesystem import write_atomically
from d2lmini.course.assignment_lookup import resolve_assignment_id
from d2lmini.course.variants.table import create_student_notebook, has_variants, parse_identifier


def run_command(args: Namespace) -> int:
    identifier = parse_identifier(args.student)
    if args.output.suffix != ".ipynb":
        raise InvalidInputError(f"--output must end in .ipynb, and {args.output} does not.")
    solutions = args.solutions or Path("solutions")
    if solutions.is_dir():
        name, content = _build_from_source(solutions, args.lesson, identifier, args.answers)
    elif args.solutions or args.answers:
        raise InvalidInputError(
            f"There is no directory {solutions}: name the source notebooks with --solutions."
        )
    else:
        name, content = _build_from_release(find_release_directory(Path()), args.lesson, identifier)
    if args.output.exists() and args.output.read_bytes() != content:
        raise InvalidInputError(
            f"{args.output} exists, and may hold work: choose another --output."
        )
    write_atomically(args.output, content)
    subject = f"the answer key of {name}" if args.answers else name
    print(f"Wrote {args.output}: {subject} for {identifier}.")
    return 0


def _build_from_release(directory: Path, query: str, identifier: str) -> tuple[str, bytes]:
    paths = directory.rglob("[!.]*.ipynb")
    by_name = {path.relative_to(directory).with_suffix("").as_posix(): path for path in paths}
    # A student may have got the released notebook by itself, as on a JupyterHub.
    by_name |= {p.stem: p for p in Path().glob("[!.]*.ipynb") if has_variants(p.read_bytes())}
    name = resolve_assignment_id(query, by_name)
    return name, create_student_notebook(by_name[name].read_bytes(), identifier)


def _build_from_source(
    directory: Path, query: str, identifier: str, with_answers: bool
) -> tuple[str, bytes]:
    from d2lmini.course.manifest import read_manifest
    from d2lmini.course.variants.answer_key import create_answer_key
    from d2lmini.grading.course_reader import find_source_notebooks

    sources = {source.name: source for source in find_source_notebooks(directory)}
    if not sources:
        raise InvalidInputError(f"There are no notebooks in {directory}: give --solutions.")
    # This rejects a misspelt lesson name, which could leave an exam in the ordinary mode.
    read_manifest(directory, {source.assignment_id for source in sources.values()})
    source = sources[resolve_assignment_id(query, sources)]
    if source.error_message:
        raise SourceNotebookError(source.error_message)
    content = create_student_notebook(source.build_student_files()[source.path.name], identifier)
    return source.name, create_answer_key(source, identifier, content) if with_answers else content
