"""`d2lmini publish`: send a lesson's final scores and feedback to the LMS that it came from."""

import sys
from argparse import Namespace

from tqdm import tqdm

from d2lmini.common.errors import InvalidInputError
from d2lmini.course.assignment_lookup import resolve_assignment_id
from d2lmini.grading.export.publication import GradeChange, Publication, PublicationPlan
from d2lmini.grading.ingestion.identity_mappings import LmsLink, read_lms_links
from d2lmini.grading.lms.api.connection import open_client, parse_assignment_url
from d2lmini.grading.models.grades import SubmissionGrade, format_points
from d2lmini.grading.reports.publisher import publish_reports
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.class_loader import open_class
from d2lmini.grading.storage.gradebook import Gradebook


def run_command(args: Namespace) -> int:
    class_directory = open_class(args.class_path)
    with class_directory.acquire_lock():
        with Gradebook(class_directory.database_path) as gradebook:
            grades = publish_reports(class_directory, gradebook)  # with the latest marks
        url, links = _select_links(class_directory, grades, args.lesson)
        with open_client(parse_assignment_url(url)) as client:
            publication = Publication(class_directory, grades, links, client)
            plan = publication.create_plan()
            _print_plan(publication, plan)
            if not plan.changes:
                print("Nothing to change.")
                return 0
            if args.yes:
                return _send_changes(publication, plan.changes, [])
            if not _confirm_changes(len(plan.changes)):
                print("Nothing was sent.")
                return 1
            # The prompt may have waited for hours, while markers and students went on working.
            with Gradebook(class_directory.database_path) as gradebook:
                grades = publish_reports(class_directory, gradebook)
            publication = Publication(class_directory, grades, links, client)
            current = {change.digest: change for change in publication.create_plan().changes}
            changes = [current[each.digest] for each in plan.changes if each.digest in current]
            outdated = [each.label for each in plan.changes if each.digest not in current]
            failures = [f"{label} changed after the preview (publish again)" for label in outdated]
            return _send_changes(publication, changes, failures)


def _select_links(
    class_directory: ClassDirectory, grades: list[SubmissionGrade], lesson: str
) -> tuple[str, dict[str, LmsLink]]:
    """Return the URL of `lesson`, and the link of each assignment that has that URL."""
    links = read_lms_links(class_directory.root)
    assignment_ids = {grade.assignment_id for grade in grades if grade.assignment_id} | set(links)
    assignment_id = resolve_assignment_id(lesson, assignment_ids) if assignment_ids else lesson
    if assignment_id not in links:
        raise InvalidInputError(
            f"{assignment_id} has no assignment in an LMS. Run `d2lmini grade URL` with the URL of"
            " its page, or write files to upload with `export` and `handback`."
        )
    url = links[assignment_id].url
    return url, {name: link for name, link in links.items() if link.url == url}


def _print_plan(publication: Publication, plan: PublicationPlan) -> None:
    assignment = publication.assignment
    print(
        f'{publication.sum_id} to "{assignment.title}" ({publication.client.assignment_url.url}),'
        f" out of {format_points(assignment.max_points or 0)}: {len(plan.changes)} to send,"
        f" {len(plan.unchanged)} unchanged, {len(plan.withheld_messages)} left out."
    )
    for change in plan.changes:
        old_grade, score = change.old_grade, change.update.score
        if old_grade.has_score(score):
            score += " (feedback only)"
        elif old_grade.score is not None:
            score += f" (was {format_points(old_grade.score)})"
        suffix = ", less any late penalty of the LMS" if old_grade.has_late_penalty else ""
        print(f"  {change.label}: {score}{suffix}")
    for message in plan.withheld_messages:
        print(f"  Left out: {message}.")
    if not assignment.accepts_comments:
        print("The assignment takes no feedback comments, so none are sent.")
    if not assignment.accepts_feedback_files:
        print("The assignment takes no feedback files, so no pages are sent.")
    elif count := sum(not each.update.files for each in plan.changes + plan.unchanged):
        print(
            f"The LMS hides the feedback files of {count} of these grades until they are released."
            " Publish again then, to bring their pages up to date."
        )


def _confirm_changes(change_count: int) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InvalidInputError("Nothing was sent, as there is no terminal to ask on. Give --yes.")
    try:
        return input(f"Send {change_count} to the LMS? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _send_changes(publication: Publication, changes: list[GradeChange], failures: list[str]) -> int:
    """Send `changes`, print the outcome with the earlier `failures`, and return the exit code."""
    results = publication.send_changes(changes)
    messages = list(tqdm(results, total=len(changes), unit="grade", disable=None, leave=False))
    sent_count, failures = messages.count(""), sorted(filter(None, messages + failures))
    print(f"Sent and read back {sent_count} of {sent_count + len(failures)}.")
    for message in failures:
        print(f"  Not sent: {message}.")
    for step in publication.assignment.release_steps if sent_count else ():
        print(step)
    return 1 if failures else 0
