"""Write an nbgrader course in the working directory, and load it."""

from pathlib import Path

from d2lmini.grading.course_reader import read_course
from tests.support.classes import (
    make_answer_cell,
    make_notebook,
    make_test_cell,
    text,
    to_bytes,
)


def write_file(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else to_bytes(content))


def write_config(*lines, directory="."):
    write_file(f"{directory}/nbgrader_config.py", "\n".join(["c = get_config()", *lines]))


def make_exercise(name, *more):
    return make_notebook(
        text(f"# All about {name}"),
        make_answer_cell(name, f"{name}(x)", "return 2 * x"),
        make_test_cell(name, 1, f"assert {name}(1) == 2", f"assert {name}(4321) == 8642"),
        *more,
    )


def load_only_spec(directory="source"):
    (assignment,) = read_course(Path(directory)).assignments.values()
    (found,) = assignment.load_specs(Path("cache")).values()
    return found


def copy_to_class(assignment, to="../elsewhere/source"):
    for name, content in assignment.files.items():
        write_file(f"{to}/{assignment.name}/{name}", content)
    return read_course(Path(to)).assignments[assignment.name]
