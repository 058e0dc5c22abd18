"""The `d2lmini` command line. Each command's module is imported only when it runs."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, override

from d2lmini.common.errors import InvalidInputError, UserError
from d2lmini.common.text import parse_decimal

INTERNAL_ERROR_EXIT_CODE = 70  # EX_SOFTWARE
LESSON_HELP = "its number, or words of its name"


class CommandParser(argparse.ArgumentParser):
    @override
    def error(self, message: str) -> NoReturn:
        raise InvalidInputError(f"{message[0].upper()}{message[1:]} (see `{self.prog} --help`).")


class StoreOnce(argparse.Action):
    """Rejects a repeated option, of which argparse would silently keep the last value."""

    @override
    def __call__(self, parser: Any, args: Any, value: Any, option: str | None = None) -> None:
        if getattr(args, self.dest) is not None:
            parser.error(f"{option} can be given only once: run the command for each")
        setattr(args, self.dest, value)


def parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def parse_seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 10**6:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def parse_percentage(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (value := parse_decimal(text.removesuffix("%"))) <= 100:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not from 0 to 100")


def build_parser() -> CommandParser:
    description = "Study, write and grade a course of Jupyter notebooks."
    parser = CommandParser(prog="d2lmini", description=description)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, text: str, has_class: bool = False) -> CommandParser:
        subparser = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        subparser.add_argument("--verbose", action="store_true", help="log each stage to stderr")
        if has_class:
            subparser.add_argument(
                "--class",
                dest="class_path",
                type=Path,
                required=True,
                metavar="DIR",
                help="the class directory",
            )
        return subparser

    lab = add_command("lab", "Copy the lessons to DIR, and open the course in JupyterLab.")
    lab.usage = "d2lmini lab [DIR] [options for JupyterLab]"
    lab.epilog = "DIR is coursework/ by default. Starting never overwrites a file in it."

    check = add_command("check", "Run your notebooks, and see where you stand.")
    check.epilog = (
        "A notebook runs again only if its cells, the files beside it or the installed packages"
        " have changed, or if its code refers to a path outside its directory."
    )
    add = check.add_argument
    add("paths", type=Path, nargs="+", metavar="PATH", help="a notebook, or a directory of them")
    add("--timeout", type=parse_seconds, default=60, metavar="SECONDS", help="for one cell (60)")
    add("--fresh", action="store_true", help="run them even if nothing has changed")

    add = add_command(
        "restore", "Put back a lesson's own cells, or take its new edition. Your work stays."
    ).add_argument
    add("notebook", type=Path, metavar="NOTEBOOK", help="your copy of a lesson")
    add("--exercise", metavar="NUMBER", help="also start this one again, such as 1.3")
    add("--student", metavar="ID", help="change to the variant of this identifier")

    add = add_command("init", "Start a course of your own, or add lessons to it.").add_argument
    add("directory", type=Path, metavar="DIR", help="the course's directory")
    add(
        "--lesson",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="lessons to copy from another course's --solutions",
    )
    add("--solutions", type=Path, default="solutions", metavar="DIR", help="copy from here")

    add = add_command("validate", "Test a course's checks, and name each fault.").add_argument
    add("lessons", nargs="*", metavar="LESSON", help=f"{LESSON_HELP} (all of them)")
    add("--solutions", type=Path, default="solutions", metavar="DIR", help="read from here")

    add = add_command("release", "Write notebooks/ from solutions/.").add_argument
    add("--check", action="store_true", help="write nothing, and exit with 1 if they differ")
    add("--solutions", type=Path, default="solutions", metavar="DIR", help="read from here")
    add("--output", type=Path, default="notebooks", metavar="DIR", help="write to here")

    handout = add_command("handout", "Write these lessons for students, to install or to fetch.")
    add = handout.add_mutually_exclusive_group(required=True).add_argument
    add("--output", type=Path, metavar="FILE.zip", help="the file to hand out")
    add(
        "--class",
        dest="class_path",
        type=Path,
        metavar="DIR",
        help="write to DIR/release, for `nbgrader release_assignment`",
    )
    add = handout.add_argument
    add("lessons", nargs="+", metavar="LESSON", help=LESSON_HELP)
    add(
        "--answers",
        nargs="+",
        action="extend",
        default=[],
        metavar="LESSON",
        help="lessons that are over, to include with their worked answers",
    )
    add("--solutions", type=Path, metavar="DIR", help="read from here (solutions/, or the class's)")

    add = add_command("assign", "Write one student's variant of a lesson.").add_argument
    add("lesson", metavar="LESSON", help=LESSON_HELP)
    add("--student", action=StoreOnce, required=True, metavar="ID", help="such as an email address")
    add("--output", type=Path, required=True, metavar="FILE.ipynb", help="the notebook to write")
    add("--answers", action="store_true", help="fill in the answers")
    add("--solutions", type=Path, metavar="DIR", help="read from here (solutions/, if it exists)")

    grade = add_command("grade", "Grade a class, or bring its grades up to date.", has_class=True)
    add = grade.add_argument
    add(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="the URL of an assignment in Moodle or Canvas, an LMS download, or a directory or zip"
        " with a subdirectory per student",
    )
    add(
        "--solutions",
        type=Path,
        metavar="DIR",
        help="the source notebooks (the last ones given, or solutions/)",
    )
    add(
        "--lesson",
        action="append",
        default=[],
        metavar="NAME",
        help="what the download, the deadline or --regrade is for; may be repeated",
    )
    add(
        "--roster",
        action=StoreOnce,
        type=Path,
        metavar="FILE",
        help="the class list, or Moodle's worksheet",
    )
    add("--jobs", type=parse_count, metavar="N", help="notebooks at once (the cores, plus two)")
    add("--timeout", type=parse_seconds, metavar="SECONDS", help="for one cell (60; remembered)")
    add(
        "--notebook-timeout",
        type=parse_seconds,
        metavar="SECONDS",
        help="for one notebook (900; remembered)",
    )
    add("--drafts", action="store_true", help="grade a URL with its drafts, into DIR/drafts")
    add("--regrade", action="store_true", help="run every submission, changed or not")
    add("--scheduler", metavar="ADDRESS", help="grade on this Dask cluster")
    add(
        "--trust-submissions",
        action="store_true",
        help="run them with no isolation, and your own rights",
    )
    add = grade.add_argument_group(
        "deadlines (remembered)",
        "These apply to the lesson in INPUT, or to --lesson. STUDENT is an id, or a unique name or"
        " email address. A date, or a time that ends in :59, lasts to its end. Days are counted in"
        " the zone of --due. A lesson of several notebooks is as late as the last. For work that"
        " the LMS marks late with no time, --extend waives the penalty.",
    ).add_argument
    add("--due", metavar="WHEN", help="such as '2027-03-14 23:59 Europe/Berlin'")
    add(
        "--late-penalty",
        type=parse_percentage,
        metavar="PERCENT",
        help="of the maximum, for each day begun",
    )
    add(
        "--late-flat",
        type=parse_percentage,
        metavar="PERCENT",
        help="of the maximum, once, where days are not counted (as for Canvas's LATE)",
    )
    add_repeatable = partial(add, action="append", default=[])
    add_repeatable("--extend", metavar="STUDENT=DAYS", help="also before the work comes")
    add_repeatable("--excuse", metavar="STUDENT", help="the lesson does not count for them")
    add_repeatable("--unexcuse", metavar="STUDENT", help="it counts again")
    add_repeatable("--handed-in", metavar="STUDENT=WHEN", help="the time of their latest attempt")
    add("--lms-zone", metavar="ZONE", help="of the download's times (that of --due)")

    mark = add_command("mark", "Mark answers, and settle what needs review.", has_class=True)
    mark.epilog = "Other options go to the Jupyter server."

    add = add_command(
        "publish", "Send the final scores and feedback to the LMS.", has_class=True
    ).add_argument
    add("--lesson", action=StoreOnce, required=True, metavar="NAME", help=LESSON_HELP)
    add("--yes", action="store_true", help="send the changes without asking")

    add = add_command(
        "export", "Write the final scores as a file for the LMS to import.", has_class=True
    ).add_argument
    add("gradebook", type=Path, metavar="GRADEBOOK.csv", help="as exported from the LMS")
    add("--output", type=Path, required=True, metavar="FILE", help="the file to import")
    add("--lesson", action="append", default=[], metavar="NAME", help="only this; may be repeated")
    add("--column", metavar="TITLE", help="fill this column")
    add("--partial", action="store_true", help="also export scores that are not final")

    add = add_command(
        "handback", "Write the feedback as a zip for the LMS to take back.", has_class=True
    ).add_argument
    add("--lesson", action=StoreOnce, required=True, metavar="NAME", help=LESSON_HELP)
    add("--output", type=Path, required=True, metavar="FILE.zip", help="the file to upload")
    add("--partial", action="store_true", help="also send feedback that is not final")

    add = add_command("gradescope", "Write an autograder bundle for Gradescope.").add_argument
    add("--lesson", action=StoreOnce, required=True, metavar="NAME", help=LESSON_HELP)
    add("--solutions", type=Path, default="solutions", metavar="DIR", help="the source notebooks")
    add("--output", type=Path, required=True, metavar="FILE.zip", help="the bundle to upload")
    add("--timeout", type=parse_seconds, metavar="SECONDS", help="for one cell (60)")
    add(
        "--notebook-timeout",
        type=parse_seconds,
        default=240,
        metavar="SECONDS",
        help="CPU time for a submission (240). Set Gradescope's own timeout above twice this"
        " plus 60 s.",
    )
    add("--package", action="append", default=[], metavar="NAME", help="also install this package")
    add(
        "--visibility",
        choices=["visible", "after_due_date", "after_published", "hidden"],
        help="when students see their results (visible; for an exam, after_published)",
    )
    return parser


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every console can show ✓
    try:
        args, unknown_arguments = build_parser().parse_known_args(argv)
        from d2lmini.grading.logs import configure_logging  # after parsing: --help needs none of it

        configure_logging(args.verbose)
        if args.command in ("lab", "mark"):
            args.jupyter_arguments = unknown_arguments
        elif unknown_arguments:
            raise InvalidInputError(
                f"`d2lmini {args.command}` does not know {unknown_arguments[0]}."
            )
        else:
            # nbformat's validator spends 0.8 s importing this URI grammar, which no notebook needs.
            # A None entry makes that optional import fail immediately.
            sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
            # Notebooks and syntax trees are many small objects, which the garbage collector
            # would otherwise traverse repeatedly.
            gc.set_threshold(50_000)
            atexit.register(gc.freeze)  # skips a one-second collection at exit
        if args.command == "grade" and args.inputs and not args.scheduler:
            from d2lmini.grading.sandbox.client import start_shared_server

            start_shared_server(not args.trust_submissions)  # its imports overlap the command's
        return int(importlib.import_module(f"d2lmini.cli.{args.command}").run_command(args))
    except UserError as error:
        print(f"d2lmini: {error}", file=sys.stderr)
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        print(f"d2lmini: {prefix}{error.strerror or error}.", file=sys.stderr)
    except Exception as error:
        from d2lmini.grading.logs import report_internal_error

        report_internal_error(error, "the command")
        return INTERNAL_ERROR_EXIT_CODE
    except KeyboardInterrupt:
        print("\nStopped. The same command carries on from here.", file=sys.stderr, flush=True)
        os._exit(130)  # does not wait for the kernels, which exit with this process
    return 2
