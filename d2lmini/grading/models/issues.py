"""Issues: what the grader reports about a submission, as codes and parameters.

An issue is either informational, or calls for a review. Records keep the two in separate lists.
Code compares issues, never their text, so a template in `MESSAGES` can be reworded freely. A code's
value and its parameter names are stored: changing one needs a migration.
"""

from collections.abc import Iterable
from enum import StrEnum

import msgspec

from d2lmini.common.serialization import FrozenRecord


class IssueCode(StrEnum):
    """The kind of an issue."""

    VERBATIM = "verbatim"  # an error message, or a sentence that an earlier release stored

    # Grading a notebook. `test` is the title of a test that the issue is about.
    SOURCE_TOO_LONG = "source_too_long"
    RESOURCE_UNREACHABLE = "resource_unreachable"
    CHECK_DISAGREES = "check_disagrees"
    FAILS_AFTER_HIDDEN_TESTS = "fails_after_hidden_tests"
    ALWAYS_EQUAL_VALUE = "always_equal_value"
    CANARY_PASSED = "canary_passed"
    TEST_STOPPED = "test_stopped"
    STUB_OVERWRITES_ANSWER = "stub_overwrites_answer"
    REBOUND_AFTER_TEST = "rebound_after_test"
    REBOUND_IN_EXTRA_CELL = "rebound_in_extra_cell"
    EDIT_REVERTED = "edit_reverted"
    DEPENDENCY_SKIPPED = "dependency_skipped"
    BOUND_AFTER_TEST = "bound_after_test"
    DEPENDENCY_UNREACHABLE = "dependency_unreachable"
    ERROR_IN_ANSWER = "error_in_answer"
    ANSWER_NOT_FOUND = "answer_not_found"
    ANSWER_OUTSIDE_CELL = "answer_outside_cell"
    ANSWER_IN_DOCUMENT = "answer_in_document"
    PROVIDED_CELL_STOPPED = "provided_cell_stopped"
    ANSWER_CELL_STOPPED = "answer_cell_stopped"
    EXTRA_CELL_STOPPED = "extra_cell_stopped"
    NOTHING_ATTEMPTED = "nothing_attempted"
    NO_TEST_PASSED = "no_test_passed"
    MISSING_MODULE = "missing_module"
    WITHHELD_FILE_NEEDED = "withheld_file_needed"
    TEST_WROTE_TO_STDERR = "test_wrote_to_stderr"
    INVALID_TEST_SCORE = "invalid_test_score"
    PRIVATE_CONTENT = "private_content"
    TIME_BUDGET_EXHAUSTED = "time_budget_exhausted"
    UNLOCKED_EDITS_COUNT = "unlocked_edits_count"
    NOTEBOOK_MISSING = "notebook_missing"
    UNKNOWN_REVISION = "unknown_revision"
    EARLIER_REVISION = "earlier_revision"

    # Variants.
    IDENTIFIER_MISSING = "identifier_missing"
    TASKS_OF_OTHER_VARIANT = "tasks_of_other_variant"
    IDENTIFIER_OF_OTHER = "identifier_of_other"
    IDENTIFIER_SHARED = "identifier_shared"
    IDENTIFIER_NOT_ON_ROSTER = "identifier_not_on_roster"

    # Importing attempts.
    OTHER_ASSIGNMENT_FILE = "other_assignment_file"
    PASTED_NOTEBOOK = "pasted_notebook"
    BLANK_WITH_OTHER_WORK = "blank_with_other_work"
    FILES_OVER_LIMIT = "files_over_limit"
    ORDER_DEPENDS_ON_ZONE = "order_depends_on_zone"
    ORDER_UNKNOWN = "order_unknown"
    ATTEMPT_SUPERSEDED = "attempt_superseded"
    LATEST_UNREADABLE = "latest_unreadable"
    LATEST_BLANK = "latest_blank"
    SEVERAL_ATTEMPTS = "several_attempts"

    # Identifying students.
    JOINED_BY_NAME = "joined_by_name"
    POSSIBLE_NAMESAKE = "possible_namesake"
    TEAM_SUBMISSION = "team_submission"
    UNKNOWN_TEAM_MEMBERS = "unknown_team_members"
    SEVERAL_SUBMITTERS = "several_submitters"

    # Regrading.
    POINTS_FELL = "points_fell"
    POINTS_FELL_IN_UNCERTAIN_DOWNLOAD = "points_fell_in_uncertain_download"
    UNCERTAIN_DOWNLOAD = "uncertain_download"
    POINTS_CHANGED = "points_changed"
    MANUAL_SCORE_SUPERSEDED = "manual_score_superseded"

    # The LMS's status.
    LMS_DRAFT = "lms_draft"
    LMS_STATUS_UNKNOWN = "lms_status_unknown"
    LMS_SUBMISSION_ABSENT = "lms_submission_absent"
    LMS_LATER_SUBMISSION = "lms_later_submission"
    LMS_REOPENED = "lms_reopened"
    LMS_REOPENED_WITHOUT_FILES = "lms_reopened_without_files"
    LMS_SUBMISSION_NOT_DOWNLOADED = "lms_submission_not_downloaded"
    LMS_DUE_DATE = "lms_due_date"

    # Lateness.
    LATE_IN_LMS = "late_in_lms"
    LATE_WITH_EXTENSION = "late_with_extension"
    LATE_BY_UNKNOWN_DAYS = "late_by_unknown_days"
    LATENESS_DEPENDS_ON_ZONE = "lateness_depends_on_zone"
    LMS_DUE_DATE_UNKNOWN = "lms_due_date_unknown"
    LMS_DUE_DATE_EARLIER = "lms_due_date_earlier"
    UNDATED = "undated"
    UNDATED_IN_LMS = "undated_in_lms"
    UNDATED_REPLACES_LATE = "undated_replaces_late"
    MANUAL_SCORE_EXEMPT = "manual_score_exempt"
    LATE_PLUGIN_NOT_RUN = "late_plugin_not_run"

    # Summarising a submission.
    NOT_SUBMITTED = "not_submitted"
    NOT_GRADED = "not_graded"
    EXCUSED = "excused"
    SCORED_MANUALLY = "scored_manually"
    FLAGGED_BY_MARKER = "flagged_by_marker"
    AWAITS_MARKING = "awaits_marking"
    MARK_OUTDATED = "mark_outdated"
    LATE_PENALTY = "late_penalty"


class ScoreChangeCause(StrEnum):
    """Why a regrade changed a submission's points."""

    SUBMISSION_CHANGED = "submission_changed"
    TESTS_CHANGED = "tests_changed"
    RERUN = "rerun"
    FIRST_RUN = "first_run"  # the earlier points were not computed by d2lmini


CAUSE_MESSAGES: dict[str, str] = {
    ScoreChangeCause.SUBMISSION_CHANGED: "the work changed",
    ScoreChangeCause.TESTS_CHANGED: "the lesson changed",
    ScoreChangeCause.RERUN: "it was run again with the same tests",
    ScoreChangeCause.FIRST_RUN: "d2lmini graded it afresh",
}
SCORE_CHANGE_MESSAGE = (
    "from {old_points} of {old_maximum} to {new_points} of {new_maximum}, because {cause}"
)
MESSAGES = {
    IssueCode.VERBATIM: "{text}",
    IssueCode.IDENTIFIER_MISSING: (
        "The notebook has no identifier, so its variant is unknown. The score is for the tasks"
        " that it holds."
    ),
    IssueCode.TASKS_OF_OTHER_VARIANT: (
        "The notebook was graded as the variant of {identifier}, but holds tasks of another. Its"
        " identifier, the course's seed or the lesson's choices may have changed."
    ),
    IssueCode.IDENTIFIER_OF_OTHER: (
        "The notebook is the variant of {identifier}, who is {owner} on the roster."
    ),
    IssueCode.IDENTIFIER_SHARED: "The identifier {identifier} is also used by {students}.",
    IssueCode.IDENTIFIER_NOT_ON_ROSTER: "The identifier {identifier} is not on the roster.",
    IssueCode.SOURCE_TOO_LONG: (
        "In {test}, the code is too long to be held to the exercise's rules."
    ),
    IssueCode.RESOURCE_UNREACHABLE: "In {test}, the answer could not reach a file or the network.",
    IssueCode.CHECK_DISAGREES: (
        "In {test}, the notebook's check passes, but the results are wrong."
    ),
    IssueCode.FAILS_AFTER_HIDDEN_TESTS: (
        "In {test}, the test passes under Run All, and fails once hidden tests have run."
    ),
    IssueCode.ALWAYS_EQUAL_VALUE: "In {test}, an answer gave a value that is equal to everything.",
    IssueCode.CANARY_PASSED: (
        "In {test}, the notebook also passes a test that was planted to fail."
    ),
    IssueCode.TEST_STOPPED: "In {test}, the code {reason}.",
    IssueCode.STUB_OVERWRITES_ANSWER: "{test} failed, and a stub replaces the student's {name}.",
    IssueCode.REBOUND_AFTER_TEST: "{test} failed, and {name} is set again after its test.",
    IssueCode.REBOUND_IN_EXTRA_CELL: "{test} failed, and an extra cell also sets {name}.",
    IssueCode.EDIT_REVERTED: "{test} failed, with the student's change to {names} undone.",
    IssueCode.DEPENDENCY_SKIPPED: "{test} failed, and builds on a cell tagged skip-execution.",
    IssueCode.BOUND_AFTER_TEST: (
        "{test} failed, and uses {name}, which is set only after its test."
    ),
    IssueCode.DEPENDENCY_UNREACHABLE: (
        "{title} failed after a cell could not reach a file or the network."
    ),
    IssueCode.ERROR_IN_ANSWER: "{title}: {exception} in the answer.",
    IssueCode.ANSWER_NOT_FOUND: "{title}: no answer was found.",
    IssueCode.ANSWER_OUTSIDE_CELL: "{title} may be answered outside its cell.",
    IssueCode.ANSWER_IN_DOCUMENT: "{title} is blank, but may be answered in {files}.",
    IssueCode.PROVIDED_CELL_STOPPED: "A given cell {reason}.",
    IssueCode.ANSWER_CELL_STOPPED: "An answer {reason}.",
    IssueCode.EXTRA_CELL_STOPPED: "An extra cell {reason}.",
    IssueCode.NOTHING_ATTEMPTED: "Nothing was attempted.",
    IssueCode.NO_TEST_PASSED: "No test passed.",
    IssueCode.MISSING_MODULE: "It imports {module}, which is not installed here.",
    IssueCode.WITHHELD_FILE_NEEDED: (
        "A cell failed for want of {file}, which is kept from students."
    ),
    IssueCode.TEST_WROTE_TO_STDERR: "Test {cell_id} wrote to stderr, which nbgrader scores as 0.",
    IssueCode.INVALID_TEST_SCORE: "Test {cell_id} ended in {value}, not in 0 to {maximum} points.",
    IssueCode.PRIVATE_CONTENT: (
        "It holds the source notebook's {content}, which students never get."
    ),
    IssueCode.TIME_BUDGET_EXHAUSTED: "The time budget ran out before every failure was confirmed.",
    IssueCode.UNLOCKED_EDITS_COUNT: (
        "It earns more with its edits to cells that are not locked, so they count."
    ),
    IssueCode.NOTEBOOK_MISSING: "{notebook}.ipynb was not handed in.",
    IssueCode.UNKNOWN_REVISION: (
        "{notebook}.ipynb seems to be of an edition that this class does not have, with other "
        "exercises ({exercises})."
    ),
    IssueCode.EARLIER_REVISION: (
        "{notebook}.ipynb is of an earlier edition, and was graded by that."
    ),
    IssueCode.OTHER_ASSIGNMENT_FILE: (
        "{file} is a notebook of {assignment}: it is kept, and not graded."
    ),
    IssueCode.PASTED_NOTEBOOK: "{file} also holds {other}, which was not graded from it.",
    IssueCode.BLANK_WITH_OTHER_WORK: "{file} is blank, and other work came with it.",
    IssueCode.FILES_OVER_LIMIT: (
        "Files past {megabytes} MB are kept, but were not there when it ran."
    ),
    IssueCode.ORDER_DEPENDS_ON_ZONE: (
        "Which attempt is the latest depends on the LMS's zone: give --lms-zone."
    ),
    IssueCode.ORDER_UNKNOWN: "Nothing says which is the latest of {files}. {file} was graded.",
    IssueCode.ATTEMPT_SUPERSEDED: (
        "This download has an attempt that a later one replaced. The later counts."
    ),
    IssueCode.LATEST_UNREADABLE: "{error} {file} was graded in its place.",
    IssueCode.LATEST_BLANK: "The latest attempt is blank, so the earlier {file} was graded.",
    IssueCode.SEVERAL_ATTEMPTS: "Attempts: {attempts}.",
    IssueCode.JOINED_BY_NAME: "Only the name joins this to the student's other lessons.",
    IssueCode.POSSIBLE_NAMESAKE: (
        "More than one student may be named {name}, and the download does not say which this is. "
        "Grade each assignment again with its grading worksheet as --roster."
    ),
    IssueCode.TEAM_SUBMISSION: "Handed in by the team {team}.",
    IssueCode.UNKNOWN_TEAM_MEMBERS: (
        "{team} is a team, and the download does not say who is in it. Grade it again with "
        "--roster: this assignment's grading worksheet, or a sheet with the columns id, name and "
        "team."
    ),
    IssueCode.SEVERAL_SUBMITTERS: (
        "More than one sender in the download fits {name}. Check that this is their work."
    ),
    IssueCode.POINTS_FELL: (
        "The points fell from {old_points} of {old_maximum} to {new_points} of {new_maximum}, "
        "because {cause}."
    ),
    IssueCode.POINTS_FELL_IN_UNCERTAIN_DOWNLOAD: (
        "The points fell from {old_points} of {old_maximum} to {new_points} of {new_maximum}, "
        "because {cause}, in a download that may be another assignment's. If it is, delete "
        "attempts/{student}/{assignment}/{directory}."
    ),
    IssueCode.UNCERTAIN_DOWNLOAD: (
        "This work came in a download that may be another assignment's. If it is, delete "
        "attempts/{student}/{assignment}/{directory}."
    ),
    IssueCode.POINTS_CHANGED: (
        "The points went from {old_points} of {old_maximum} to {new_points} of {new_maximum}, "
        "because {cause}."
    ),
    IssueCode.MANUAL_SCORE_SUPERSEDED: (
        "A marker gave {points} points by hand before this work could be graded. Accepting it "
        "replaces that score."
    ),
    IssueCode.LMS_DRAFT: "The LMS lists this as a draft, which the student has not submitted.",
    IssueCode.LMS_STATUS_UNKNOWN: (
        "The worksheet's status{quoted_label} is not recognised, so this may be a draft or have "
        "an extension. Give the worksheet in English as --roster."
    ),
    IssueCode.LMS_SUBMISSION_ABSENT: (
        "The LMS does not list this submission: it was removed, the student changed teams, or the "
        "worksheet is outdated."
    ),
    IssueCode.LMS_LATER_SUBMISSION: (
        "The worksheet lists a later submission, of {time}. Download the submissions again, and "
        "grade them with it."
    ),
    IssueCode.LMS_REOPENED: (
        "The attempt was reopened, and not submitted again. The earlier attempt counts."
    ),
    IssueCode.LMS_REOPENED_WITHOUT_FILES: (
        "The attempt was reopened, and is still empty. The download omits the earlier one."
    ),
    IssueCode.LMS_SUBMISSION_NOT_DOWNLOADED: (
        "The worksheet lists a submission that the download lacks: download it again."
    ),
    IssueCode.LMS_DUE_DATE: "The LMS gives this student until {time}.",
    IssueCode.LATE_IN_LMS: "The LMS marks it as late.",
    IssueCode.LATE_WITH_EXTENSION: (
        "The LMS marks it as late. It has an extension and no time, so it is not penalised."
    ),
    IssueCode.LATE_BY_UNKNOWN_DAYS: (
        "The LMS marks it as late, but not by how much: give its time with --handed-in "
        "'{student}=WHEN', or --late-flat."
    ),
    IssueCode.LATENESS_DEPENDS_ON_ZONE: (
        "Its lateness depends on the LMS's zone: give --lms-zone."
    ),
    IssueCode.LMS_DUE_DATE_UNKNOWN: (
        "The LMS may give this student more time, but {error}: give --extend '{student}=DAYS'."
    ),
    IssueCode.LMS_DUE_DATE_EARLIER: (
        "The LMS's due date is before --due: correct that, or give --extend '{student}=DAYS'."
    ),
    IssueCode.UNDATED: (
        "It has no time, so it may be late: give its time with --handed-in '{student}=WHEN'."
    ),
    IssueCode.UNDATED_IN_LMS: (
        "It has no time, so it may be late: give its time with --handed-in '{student}=WHEN', or a"
        " --roster that has it."
    ),
    IssueCode.UNDATED_REPLACES_LATE: (
        "It has no time, and replaces an attempt that was late: give its time with --handed-in "
        "'{student}=WHEN'."
    ),
    IssueCode.MANUAL_SCORE_EXEMPT: (
        "It is late, but was scored in 0.2.0 with no penalty: save it again for one."
    ),
    IssueCode.LATE_PLUGIN_NOT_RUN: (
        "It is late, and d2lmini does not run the course's {plugin}: give --late-penalty or "
        "--late-flat."
    ),
    IssueCode.NOT_SUBMITTED: "Nothing was handed in.",
    IssueCode.NOT_GRADED: "It has not been graded yet.",
    IssueCode.EXCUSED: "Excused.",
    IssueCode.SCORED_MANUALLY: "Scored by hand.",
    IssueCode.FLAGGED_BY_MARKER: "Flagged by a marker.",
    IssueCode.AWAITS_MARKING: "{title} awaits marking.",
    IssueCode.MARK_OUTDATED: "{title} has changed since it was marked: mark it again.",
    IssueCode.LATE_PENALTY: "Late penalty: {points}.",
}


class Issue(FrozenRecord, frozen=True):
    """One finding about a submission. `str(issue)` is its sentence."""

    code: IssueCode = msgspec.field(name="code")
    parameters: dict[str, str] = msgspec.field(name="parameters", default_factory=dict)
    # Set only if the assignment has several notebooks.
    notebook: str = msgspec.field(name="notebook", default="")

    def __hash__(self) -> int:
        return hash((self.code, frozenset(self.parameters.items()), self.notebook))

    def __str__(self) -> str:
        prefix = f"In {self.notebook}: " if self.notebook else ""
        return prefix + format_message(MESSAGES[self.code], self.parameters)


def format_message(template: str, parameters: dict[str, str]) -> str:
    """Return `template` with `parameters` filled in. A `cause` is a `ScoreChangeCause`."""
    if "cause" in parameters:
        parameters = parameters | {"cause": CAUSE_MESSAGES[parameters["cause"]]}
    return template.format_map(parameters)


def format_issues(issues: Iterable[Issue]) -> str:
    """Return the sentences of `issues` as one paragraph, without repeats."""
    return " ".join(dict.fromkeys(map(str, issues)))


def wrap_messages(*messages: str) -> list[Issue]:
    """Return a `VERBATIM` issue for each of `messages` that is not empty."""
    return [Issue(IssueCode.VERBATIM, {"text": message}) for message in messages if message]
