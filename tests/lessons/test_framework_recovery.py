"""A lesson recovers from the errors that are particular to its framework, in a real kernel."""

import pytest

from tests.lessons.test_studying import load_lesson, student  # noqa: F401

pytestmark = pytest.mark.slow

# ruff: noqa: F811


def run_provided_cells(student, lesson, until):
    """Run the provided cells of `lesson`, up to the one that contains `until`."""
    cells, exercises = load_lesson(lesson)
    for cell in cells:
        if cell.cell_type == "code" and cell.id not in exercises:
            assert "RAISED" not in student.run(cell.source, cell.id)
            if until in cell.source:
                return cells, exercises


def find_exercise(cells, exercises, name):
    check = next(c for c in cells if c.id in exercises and f'"{name}"' in c.source)
    return check, *exercises[check.id]


def rerun_section(student, cells, first, last):
    """Return the output of each code cell from the heading `first` to the heading `last`."""
    start, stop = (
        next(i for i, cell in enumerate(cells) if heading in cell.source)
        for heading in (first, last)
    )
    return [student.run(c.source, c.id) for c in cells[start:stop] if c.cell_type == "code"]


def assert_result_needs_answers_and_repeats(student, cells, exercises, next_heading):
    """Run the Result section blank, and then twice solved. Return its last cell's output."""
    for stub, _ in exercises.values():
        student.run(stub.source, stub.id)
    blank = rerun_section(student, cells, "## Result", next_heading)[-1]
    assert blank.startswith("○ This cell needs") and "your model" not in blank
    for stub, solution in exercises.values():
        student.run(solution, stub.id)
    first, second = (rerun_section(student, cells, "## Result", next_heading)[-1] for _ in range(2))
    assert first == second
    return first


@pytest.mark.requires("mxnet")
def test_mxnet_error_does_not_affect_later_cells(student):
    lesson = run_provided_cells(student, "05_scratch_mxnet", until="np.random.permutation")
    check, stub, solution = find_exercise(*lesson, "data_iter")
    wrong = solution.replace("permutation(len(features))", "permutation(10000)")
    assert "does not exist" in student.check_answer(wrong, stub, check)
    assert student.check_answer(solution, stub, check).startswith("✓")
    # In a cell of the student's own too, the error belongs to its line.
    assert "RAISED IndexError" in student.run("unread = features[:5][np.arange(10)]")
    assert student.check_answer(solution, stub, check).startswith("✓")


@pytest.mark.requires("mxnet")
def test_gluon_recovers_from_a_wrong_loader_and_a_stale_gradient(student):
    cells, exercises = run_provided_cells(student, "07_concise_gluon", until="fare_trainer.step")
    check, stub, solution = find_exercise(cells, exercises, "build_loader")
    for arguments in ["(features, labels), batch_size", "features, labels, batch_size"]:
        output = student.check_answer(
            solution.replace("dataset, batch_size", arguments), stub, check
        )
        assert output.startswith("✗") and "Traceback" not in output
        assert student.check_answer(solution, stub, check).startswith("✓")

    check, stub, solution = find_exercise(cells, exercises, "train_net")
    identities = "print(id(features), id(fare), id(fare_trainer))"
    before = student.run(identities)
    stale = solution.replace("losses.backward()", "pass")
    assert "gradient stale" in student.check_answer(stale, stub, check)
    assert student.check_answer(solution, stub, check).startswith("✓")
    assert student.run(identities) == before

    assert "before any data: (5, 0)" in rerun_section(student, cells, "## Model", "Exercise 7.2")[0]
    result = assert_result_needs_answers_and_repeats(student, cells, exercises, "### Your")
    assert "your model 2.000 -3.400 4." in result


SLOW_TRAINING = """
class Slow(Callback):
    def on_train_step_end(self, run_context):
        if run_context.original_args().cur_step_num == 3:
            get_ipython().display_pub.publish({"text/plain": "training"})

line = nn.Dense(1, 1)
examples = list(zip(np.float32(features), np.float32(labels)))
batches = GeneratorDataset(examples, ["data", "label"]).batch(16)
Model(line, nn.MSELoss(), nn.Momentum(line.trainable_params(), 0.005, 0.9)).train(
    100_000, batches, callbacks=[Slow()]
)
"""


@pytest.mark.requires("mindspore")
def test_mindspore_survives_an_interrupt_and_trains_again(student):
    cells, exercises = run_provided_cells(student, "08_concise_mindspore", until="model.train(")
    assert "RAISED KeyboardInterrupt" in student.run(SLOW_TRAINING, interrupt_at="training")
    assert "step 8: £2.00" in rerun_section(student, cells, "## Training", "Exercise 8.4")[0]
    result = assert_result_needs_answers_and_repeats(student, cells, exercises, "### A wider")
    assert "your model w = 2.0" in result
