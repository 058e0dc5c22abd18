"""`d2lmini restore`: restore a lesson's deleted or modified cells, and keep the student's work."""

from argparse import Namespace

from d2lmini.course.variants.table import parse_identifier
from d2lmini.student.restore import restore_notebook


def run_command(args: Namespace) -> int:
    identifier = "" if args.student is None else parse_identifier(args.student)
    restored = restore_notebook(args.notebook, args.exercise, identifier)
    print("\n".join(restored.format_messages(args.notebook.name)))
    if restored.has_changes:
        print("If it is open in JupyterLab, use File, Reload Notebook from Disk.")
    return 0
