"""`d2lmini export`: write the class's final scores as a file that its LMS imports."""

import logging
from argparse import Namespace

from d2lmini.common.errors import InvalidInputError
from d2lmini.grading.export.scores import ExportRequest, export_scores
from d2lmini.grading.ingestion.identity_resolution import IdentityResolver
from d2lmini.grading.reports import deadlines
from d2lmini.grading.reports.csv_reports import CSV_FILES
from d2lmini.grading.reports.grade_summary import read_grades
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.storage.gradebook import Gradebook

logger = logging.getLogger(__name__)


def run_command(args: Namespace) -> int:
    class_directory = open_class(args.class_path)
    reserved_paths = [class_directory.root / name for name in ("students.json", *CSV_FILES)]
    reserved_paths.append(class_directory.database_path)
    if args.output.resolve() in reserved_paths:
        raise InvalidInputError(f"--output {args.output} is the class's own file.")
    with class_directory.acquire_lock(), Gradebook(class_directory.database_path) as gradebook:
        # Read the gradebook, since grades.csv may lack the latest marks.
        deadlines.apply_late_penalties(gradebook)
        grades = read_grades(gradebook)
        downloads = [download.assignment_ids for download in gradebook.read_downloads()]
        logger.debug("Read %d grades from %s", len(grades), class_directory.database_path)
        logger.debug("Mapping them to %s, for %s", args.gradebook, args.output)
        request = ExportRequest(args.gradebook, args.output, args.lesson, args.column, args.partial)
        resolver = IdentityResolver(class_directory.root)
        print(*export_scores(request, grades, resolver, downloads), sep="\n")
    return 0
