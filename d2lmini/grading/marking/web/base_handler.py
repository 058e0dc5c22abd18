"""The base of the marking handlers: authentication, security headers, rendering and errors."""

from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote, urlencode

from jupyter_server.base.handlers import JupyterHandler
from tornado import web

from d2lmini.common.errors import UserError
from d2lmini.common.hashing import compute_digest
from d2lmini.grading.logs import report_internal_error
from d2lmini.grading.marking.web.publisher_process import PublisherProcess
from d2lmini.grading.models.grades import SubmissionGrade
from d2lmini.grading.models.questions import Question
from d2lmini.grading.models.rubrics import Rubric
from d2lmini.grading.reports import html_rendering
from d2lmini.grading.reports.grade_summary import read_grades
from d2lmini.grading.reports.similar_answers import read_answer_groups
from d2lmini.grading.storage import marking_queries
from d2lmini.grading.storage.assignment_store import read_questions
from d2lmini.grading.storage.class_directory import ClassDirectory
from d2lmini.grading.storage.gradebook import DATABASE_ERRORS, Gradebook, describe_database_error
from d2lmini.grading.storage.graded_notebooks import (
    StudentAnswer,
    read_answers,
    read_graded_questions,
    read_student_question,
)
from d2lmini.grading.storage.marking_records import MarkingEntry

NOT_FOUND_MESSAGE = "This is no longer in the class: its lesson or its submission has changed."


class MarkingHandler(JupyterHandler):
    """Jupyter checks the token, and the XSRF cookie of each POST. A `UserError` becomes a 400."""

    internal_error_message = ""  # set by `log_exception`, which runs before `write_error`

    def initialize(
        self, class_directory: ClassDirectory, gradebook: Gradebook, publisher: PublisherProcess
    ) -> None:
        self.class_directory, self.gradebook, self.publisher = class_directory, gradebook, publisher

    async def prepare(self, **options: Any) -> None:
        await super().prepare(**options)
        if not self._finished:
            web.authenticated(lambda _: None)(self)

    def on_finish(self) -> None:
        if hasattr(self, "gradebook"):
            self.gradebook.reset_session()

    @property
    def content_security_policy(self) -> str:
        return (
            "default-src 'none'; img-src data:; style-src 'self'; connect-src 'self'; "
            f"script-src {self.request.host}{self.build_url('marking.js')}; "
            "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        )

    def set_default_headers(self) -> None:
        super().set_default_headers()
        self.set_header("Cache-Control", "no-store")
        self.set_header("Referrer-Policy", "same-origin")

    def build_url(self, *parts: str, **query: str) -> str:
        path = "/".join([f"{self.base_url}mark", *map(quote, parts)])
        return f"{path}?{urlencode(query)}" if query else path

    @property
    def marker(self) -> str:
        return unquote(self.get_cookie("d2lmini-marker", "") or "").strip()[:60]

    @property
    def required_marker(self) -> str:
        """The marker's name. Raises `UserError` if the browser has not sent one."""
        if not self.marker:
            raise UserError("Your name is not known: reload the page, and give it.")
        return self.marker

    @property
    def tab_id(self) -> str:
        """The id that marking.js sends for its browser tab. It is empty on a full page load."""
        return self.request.headers.get("X-Tab", "")[:40]

    @property
    def class_id(self) -> str:
        """The localStorage namespace, which separates classes that use one port in turn."""
        return compute_digest({}, str(self.class_directory.root))

    @cached_property
    def is_anonymous(self) -> bool:
        return self.get_cookie("d2lmini-names") == "hidden"

    def format_student(self, entry: MarkingEntry) -> str:
        if self.is_anonymous:
            return f"Student {entry.submitted_notebook_id[:5]}"
        return entry.student_name or entry.student_id

    @cached_property
    def questions(self) -> dict[tuple[str, str], dict[str, Question]]:
        return read_questions(self.class_directory)

    def get_question(self, entry: MarkingEntry) -> Question:
        """Return the question of `entry`, from its graded notebook if the source lacks it."""
        questions = self.questions.get((entry.assignment_id, entry.notebook), {})
        path = entry.get_notebook_path(self.class_directory)
        if entry.cell_name not in questions:
            questions = read_graded_questions(path, entry.assignment_id)
        if entry.cell_name not in questions:
            raise UserError(NOT_FOUND_MESSAGE)
        return read_student_question(questions[entry.cell_name], path)

    def read_entry(self, entry_id: str) -> MarkingEntry:
        return self.read_entries(entry_ids=[entry_id])[0]

    def read_entries(self, **filters: Any) -> list[MarkingEntry]:
        """Return the entries that match the `filters` of `read_entries`. Raise if none does."""
        if entries := marking_queries.read_entries(self.gradebook, **filters):
            return entries
        raise UserError(NOT_FOUND_MESSAGE)

    def read_answer(self, entry: MarkingEntry) -> StudentAnswer | None:
        return read_answers(entry.get_notebook_path(self.class_directory)).get(entry.cell_name)

    def read_rubric(self, entry: MarkingEntry) -> Rubric:
        """Return the stored rubric of `entry`'s question, or else that of its marking scheme."""
        stored = marking_queries.read_rubric(self.gradebook, entry.cell_id)
        return stored or self.get_question(entry).rubric

    def read_groups(self, entry: MarkingEntry) -> list[dict[str, Any]]:
        """Return the groups of similar answers to `entry`'s question."""
        question_key = entry.assignment_id, entry.notebook, entry.cell_name
        return read_answer_groups(self.class_directory, *question_key)

    def read_grade(self, student_id: str, assignment_id: str) -> SubmissionGrade:
        for grade in read_grades(self.gradebook, student_id):
            if grade.assignment_id == assignment_id:
                return grade
        raise UserError(NOT_FOUND_MESSAGE)

    def get_form_field(self, field: str) -> str:
        return self.get_body_argument(field, "").replace("\r\n", "\n")

    def render_page(self, template: str, **values: Any) -> None:
        environment = html_rendering.create_environment("d2lmini.grading.marking.web")
        html = environment.get_template(template).render(
            values, build_url=self.build_url, format_student=self.format_student, handler=self
        )
        self.finish(html.encode(errors="replace"))

    def finish_form(self, message: str, next_url: str) -> None:
        """Respond to a saved form with `message` and `next_url`, where "" reloads the page."""
        self.finish({"message": message, "nextUrl": next_url})

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details.get("exc_info", (None, None))[1]
        if isinstance(error, UserError):
            self.set_status(400)
            message = str(error)
        elif isinstance(error, DATABASE_ERRORS):
            self.set_status(503)
            message = f"The gradebook cannot be used just now: {describe_database_error(error)}."
        elif status_code == 403:
            message = "You are signed out. Open the address that `d2lmini mark` printed."
        elif self.internal_error_message and self.current_user:
            message = self.internal_error_message
        else:
            message = f"The server failed ({status_code}). Its terminal says why."
        if self.tab_id or not self.current_user or self.request.method != "GET":
            self.set_header("Content-Type", "text/plain; charset=utf-8")
            self.finish(message)
        else:
            self.render_page("error.html", message=message)

    def log_exception(self, error_type: Any, error: Any, traceback: Any) -> None:
        if isinstance(error, web.HTTPError):
            super().log_exception(error_type, error, traceback)
        elif not isinstance(error, UserError):
            tokens = [self.token or ""]
            self.internal_error_message = report_internal_error(error, "the marking server", tokens)
