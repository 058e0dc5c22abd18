"""`d2lmini gradescope`: write an autograder bundle, and print the setup instructions."""

from argparse import Namespace

from d2lmini.common.errors import InvalidInputError
from d2lmini.common.filesystem import write_atomically
from d2lmini.common.zip_writer import validate_output_path
from d2lmini.course.data_files import format_file_list
from d2lmini.course.notebook_spec import get_max_points, is_manually_graded
from d2lmini.grading.course_reader import read_course
from d2lmini.grading.gradescope.bundle import BundleOptions, build_bundle


def run_command(args: Namespace) -> int:
    if args.output.suffix.lower() != ".zip":
        raise InvalidInputError(
            f"Gradescope takes a zip, so --output {args.output} must end in .zip."
        )
    validate_output_path(args.output, "bundle", lambda file: "run_autograder" in file.namelist())
    assignment = read_course(args.solutions, [args.output]).find_assignment(args.lesson)
    is_exam = any(source.settings.is_exam for source in assignment.sources.values())
    visibility = args.visibility or ("after_published" if is_exam else "visible")
    options = BundleOptions(assignment.name, args.timeout, args.notebook_timeout, visibility)
    write_atomically(args.output, build_bundle(assignment, options, args.package))
    print(f"Wrote {args.output}, for {assignment.name}. It holds the answers: keep it private.")
    if assignment.provided_paths:
        print(f"Submissions can read: {format_file_list(assignment.provided_paths)}.")
    specs = [source.outline for source in assignment.sources.values()]
    cells = [(each.titles[key], cell) for each in specs for key, cell in each.graded_cells.items()]
    total = sum(get_max_points(cell) for _, cell in cells if not is_manually_graded(cell))
    print(f"In Gradescope, set Autograder Points to {total:g}, and allow 3 GB of memory or more.")
    for title, cell in cells:
        if is_manually_graded(cell):
            points = get_max_points(cell)
            print(f"Enable manual grading, and add a question of {points:g} for {title}.")
    return 0
