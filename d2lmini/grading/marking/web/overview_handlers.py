"""The read-only handlers: the class overview, a question's answers, a notebook, and files."""

from collections import defaultdict
from typing import Any

from tornado import web

from d2lmini.grading.marking.web.base_handler import MarkingHandler
from d2lmini.grading.reports.feedback_cells import build_marker_view
from d2lmini.grading.reports.grade_summary import read_grades
from d2lmini.grading.storage import leases, marking_queries
from d2lmini.grading.storage.graded_notebooks import read_graded_cells

ASSET_CONTENT_TYPES = {"marking.js": "text/javascript", "marking.css": "text/css"}


class ClassOverviewHandler(MarkingHandler):
    def get(self) -> None:
        assignments = defaultdict(list)
        for progress in marking_queries.count_entries(self.gradebook):
            questions = self.questions.get((progress.assignment_id, progress.notebook), {})
            if question := questions.get(progress.cell_name):
                assignments[progress.assignment_id].append((question, progress))
            elif progress.pending_count:  # the question exists only in an earlier edition
                entry = self.read_entries(cell_id=progress.cell_id)[0]
                assignments[progress.assignment_id].append((self.get_question(entry), progress))
        for assignment_questions in assignments.values():
            assignment_questions.sort(key=lambda each: (each[1].notebook, each[0].source_index))
        grades = read_grades(self.gradebook)
        self.render_page("overview.html", assignments=assignments, grades=grades)


class QuestionHandler(MarkingHandler):
    def get(self, cell_id: str) -> None:
        entries = self.read_entries(cell_id=cell_id)
        by_student = {entry.student_id: entry for entry in entries}
        groups = []
        for group in self.read_groups(entries[0]):
            if members := [by_student[each] for each in group["students"] if each in by_student]:
                representative = min(members, key=lambda entry: entry.is_marked)
                answer = None if group.get("reason") else self.read_answer(representative)
                excerpt = answer.text[:200] if answer else ""
                details = {"members": members, "representative": representative, "excerpt": excerpt}
                groups.append(group | details)
        self.render_page(
            "question.html",
            question=self.get_question(entries[0]),
            progress=marking_queries.count_entries(self.gradebook, cell_id=cell_id)[0],
            entries=entries if self.is_anonymous else sorted(entries, key=self.format_student),
            groups=groups,
            holders=leases.read_lease_holders(self.gradebook, self.tab_id),
        )


class NotebookHandler(MarkingHandler):
    def get(self, submitted_notebook_id: str) -> None:
        entries = self.read_entries(submitted_notebook_id=submitted_notebook_id)
        entry = entries[0]
        grade = self.read_grade(entry.student_id, entry.assignment_id)
        notebook_grade = grade.select_notebook(entry.notebook)
        cells = read_graded_cells(entry.get_notebook_path(self.class_directory))
        self.render_page(
            "notebook.html",
            entry=entry,
            grade=grade,
            entries={each.cell_name: each for each in entries},
            cells=[build_marker_view(cell, notebook_grade) for cell in cells],
        )


class AssetHandler(MarkingHandler):
    def get(self, name: str) -> None:
        self.set_header("Content-Type", f"{ASSET_CONTENT_TYPES[name]}; charset=utf-8")
        self.render_page(name)


class ClassFileHandler(MarkingHandler):
    """Serves the report and the feedback as pages, and students' files only as downloads."""

    @property
    def content_security_policy(self) -> str:
        return "default-src 'none'; img-src data:; style-src 'unsafe-inline'; form-action 'none'"

    def get(self, name: str) -> Any:
        root = self.class_directory.root
        path = (root / name.replace("\0", "")).resolve()
        is_class_file = path.is_relative_to(root) and path.is_file()
        top_level_name = path.relative_to(root).parts[0] if is_class_file else ""
        if top_level_name not in ("report.html", "feedback", "attempts", "submitted", "source"):
            raise web.HTTPError(404)
        if top_level_name not in ("report.html", "feedback") or path.suffix != ".html":
            self.set_header("Content-Type", "application/octet-stream")
            self.set_attachment_header(path.name)
        self.finish(path.read_bytes())
