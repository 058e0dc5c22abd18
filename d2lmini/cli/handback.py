"""`d2lmini handback`: write a lesson's feedback as a zip to upload to the LMS."""

from argparse import Namespace

from d2lmini.common.errors import UserError
from d2lmini.common.zip_writer import validate_output_path
from d2lmini.course.assignment_lookup import resolve_assignment_id
from d2lmini.grading.export.feedback_archive import FeedbackArchive, is_feedback_archive
from d2lmini.grading.reports.publisher import publish_reports
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.storage.gradebook import Gradebook


def run_command(args: Namespace) -> int:
    class_directory = open_class(args.class_path)
    validate_output_path(args.output, "feedback zip in its original state", is_feedback_archive)
    with class_directory.acquire_lock(), Gradebook(class_directory.database_path) as gradebook:
        # Publish first, so that the feedback has the latest marks.
        grades = publish_reports(class_directory, gradebook)
        graded_ids = {grade.assignment_id for grade in grades if grade.assignment_id}
        if not graded_ids:
            raise UserError("No lesson of this class has been graded, so there is no feedback.")
        assignment_id = resolve_assignment_id(args.lesson, graded_ids)
        selected = [grade for grade in grades if grade.assignment_id == assignment_id]
        archive = FeedbackArchive(class_directory, selected, args.partial)
        if archive.files:
            archive.write(args.output)
    total = archive.included_student_count + len(archive.withheld_messages)
    summary = f"{assignment_id}: feedback for {archive.included_student_count} of {total} students."
    print(summary, *archive.withheld_messages, sep="\n")
    if not archive.files:
        print(f"There is nothing to send, so {args.output} was not written.")
        return 1
    print(f"Wrote {args.output}. {archive.lms.feedback_upload_instructions}")
    return 0
