"""Small weekly lessons, the downloads that LMSs make of them, and a class for a whole term."""

from d2lmini.cli.main import main
from d2lmini.course.student_version import create_student_version
from tests.support.classes import (
    CourseFixture,
    add_nbgrader_metadata,
    assign_cell_ids,
    get_cell,
    make_answer_cell,
    make_notebook,
    make_test_cell,
    make_zip,
    text,
    to_bytes,
)

TOPICS = {1: "bread", 2: "tides", 3: "comets"}
BLANK_ANSWER = "YOUR ANSWER HERE"
GRADEBOOK_CSV = """Student,ID,Section,week1 (1),week2 (2)
Points Possible,,,10,10
"King, Ada",101,A,Needs Grading,
"Lee, Bob",102,A,,
"""


def build_week_source(number, essay=False, points=(4, 6), topic=None):
    """Return a source notebook: two functions worth `points`, and any `essay` worth 10."""
    topic = topic or TOPICS[number]
    cells = [text(f"# Week {number}\n\nAll that there is to know of {TOPICS[number]}.")]
    for index, max_points in enumerate(points):
        name, offset = f"{topic}{index}", 10 * number + index
        cells.append(make_answer_cell(name, f"{name}(x)", f"return x + {offset}"))
        cells.append(
            make_test_cell(
                name, max_points, f"assert {name}(0) == {offset}", f"assert {name}(1) > {offset}"
            )
        )
    if essay:
        cells.append(text(f"Say what puzzles you about {TOPICS[number]}."))
        cells.append(
            add_nbgrader_metadata(text("Any puzzle will do."), "essay", points=10, solution=True)
        )
    return assign_cell_ids(make_notebook(*cells))


def build_week_submission(number, correct_count=2, essay=None, **options):
    """Return a student's notebook, with the first `correct_count` functions answered."""
    notebook = create_student_version(build_week_source(number, essay is not None, **options))
    for index in range(correct_count):
        name = f"{options.get('topic') or TOPICS[number]}{index}"
        get_cell(notebook, name).source = f"def {name}(x):\n    return {10 * number + index} + x"
    if essay is not None:
        get_cell(notebook, "essay").source = essay
    return notebook


def format_canvas_name(user, attachment, name="work.ipynb", late=False):
    return f"student{user}_{'LATE_' * late}{user}_{attachment}_{name}"


def format_blackboard_name(title, user, time, name="work.ipynb"):
    return f"{title}_{user}_attempt_2027-{time}-00_{name}"


def format_moodle_name(person, number, name="work.ipynb"):
    return f"{person}_{number}_assignsubmission_file/{name}"


class Term(CourseFixture):
    """solutions/ has week1, week2 and week3."""

    def __init__(self, directory, essay=False):
        self.directory, self.root = directory, directory / "class"
        self.solutions, self.submissions = directory / "solutions", directory / "handed"
        self.solutions.mkdir(parents=True)
        self.download_count = 0
        for number in TOPICS:
            self.set_lesson(build_week_source(number, essay), f"week{number}")

    def write_download(self, files):
        self.download_count += 1
        path = self.directory / f"submissions ({self.download_count}).zip"
        path.write_bytes(make_zip(files))
        return path

    def write_file(self, name, content):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(to_bytes(content))
        return path

    def grade_and_read_scores(self, *arguments):
        """Grade, and return each row's score and status. A dict in `arguments` is a download."""
        assert self.run_grade_command(*arguments) == 0
        return self.read_scores()

    def run_grade_command(self, *arguments):
        arguments = [
            self.write_download(argument) if isinstance(argument, dict) else argument
            for argument in arguments
        ]
        options = ["--class", self.root, "--solutions", self.solutions]
        return main([str(argument) for argument in ["grade", *arguments, *options]])

    def assert_refused(self, capsys, *arguments):
        """Assert that `grade` exits with 2 and changes no file. Return its error message."""
        before = self.take_snapshot()
        capsys.readouterr()
        assert self.run_grade_command(*arguments) == 2
        assert self.take_snapshot() == before
        [message] = capsys.readouterr().err.splitlines()
        return message

    def take_snapshot(self):
        paths = [self.root, *self.root.rglob("*")] if self.root.exists() else []
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def read_scores(self):
        return {
            (row["student"], row["lesson"]): (row["score"] and float(row["score"]), row["status"])
            for row in self.read_csv("grades.csv")
        }

    def read_row(self, student, lesson="week1"):
        rows = self.read_csv("grades.csv")
        return next(row for row in rows if (row["student"], row["lesson"]) == (student, lesson))

    def list_attempt_files(self, student, lesson):
        directory = self.root / "attempts" / student / lesson
        return sorted(path.name for path in directory.rglob("*") if path.is_file())

    def set_manual_score(self, student, lesson, name, score, notebook=None, extra=None):
        """Set a manual score, as the formgrader does."""
        with self.open_gradebook() as gradebook:
            grade = gradebook.find_grade(name, notebook or lesson, lesson, student)
            grade.manual_score, grade.extra_credit, grade.needs_manual_grade = score, extra, False
            gradebook.db.commit()

    def set_flag(self, student, lesson, is_flagged):
        with self.open_gradebook() as gradebook:
            gradebook.find_submission_notebook(lesson, lesson, student).flagged = is_flagged
            gradebook.db.commit()
