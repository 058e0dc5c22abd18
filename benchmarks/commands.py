"""The remaining commands, and unusual inputs. These have no baseline."""

import re
import socket
import subprocess
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbformat import NotebookNode, v4

from benchmarks.workloads import ROOT, build_submission, time_command

LESSON = ROOT / "solutions/01_line_through_data.ipynb"


def measure_commands(directory: Path) -> Iterator[str]:
    source = nbformat.read(LESSON, 4)

    def time_grading(name: str, notebooks: list[NotebookNode]) -> float:
        path = directory / f"{name}.zip"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as download:
            for number, notebook in enumerate(notebooks, 1):
                download.writestr(f"student_{number}_{number}_a.ipynb", v4.writes(notebook))
        return time_command("d2lmini", "grade", path, "--class", directory / name, cwd=ROOT)

    def build_with_outputs(number: int) -> NotebookNode:
        notebook = build_submission(source, number)
        for student_cell, source_cell in zip(notebook.cells, source.cells, strict=True):
            if "outputs" in source_cell:
                student_cell.outputs = source_cell.outputs
        return notebook

    yield f"lesson 01, 1 submission: {time_grading('one', [build_with_outputs(1)]):.1f} s"
    notebooks = [build_with_outputs(number) for number in range(300)]
    yield f"lesson 01, Canvas zip of 300: {time_grading('many', notebooks):.1f} s"
    yield f"the same zip again: {time_grading('many', notebooks):.1f} s"
    for count in (400, 4000):
        notebook = build_submission(source, 1)
        notebook.cells[9:9] = [v4.new_code_cell(f"x{i} = {i}") for i in range(count)]
        for cell in notebook.cells:
            cell.metadata.clear()
        seconds = time_grading(f"cells{count}", [notebook])
        yield f"no metadata and {count} extra cells: {seconds:.1f} s"
    notebook = build_with_outputs(1)
    notebook.cells[1].outputs = [v4.new_output("stream", text="flood\n" * 3_000_000)]
    seconds = time_grading("flood", [notebook])
    yield f"a notebook with 3 million lines of saved output: {seconds:.1f} s"

    rows = "".join(f"Student,{number},A,\n" for number in range(1, 301))
    roster = directory / "in.csv"
    roster.write_text(f"Student,ID,Section,Lesson 1 (1)\nPoints Possible,,,9\n{rows}")
    export = ["export", roster, "--class", directory / "many", "--output", directory / "out.csv"]
    yield f"export, 300 students: {time_command('d2lmini', *export):.1f} s"
    yield f"release --check: {time_command('d2lmini', 'release', '--check', cwd=ROOT):.1f} s"
    yield f"lab, until it serves: {_time_until_serving('lab', directory / 'work'):.1f} s"
    seconds = _time_until_serving("mark", "--class", directory / "many")
    yield f"mark, until it serves: {seconds:.1f} s"


def _time_until_serving(*arguments: object) -> float:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["d2lmini", *map(str, arguments), "--no-browser", f"--port={port}"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        assert server.stderr
        next(line for line in server.stderr if re.search(rb"is running at", line))
        server.kill()
    return time.perf_counter() - start
