"""Run the benchmarks and their baselines: `python -m benchmarks [ROW...]`, on an idle machine."""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import checking, commands, grading, marking, studying, verdicts

ROWS = {
    "keras": grading.measure_keras_class,
    "course": grading.measure_course,
    "numpy": grading.measure_numpy_class,
    "scale": grading.measure_scaling,
    "loaders": studying.measure_loaders,
    "widget": studying.measure_widget,
    "check": checking.measure_course,
    "verdict": verdicts.measure_verdicts,
    "start": studying.measure_start_up,
    "marking": marking.measure_next_answer,
    "others": commands.measure_commands,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default all")
selected_rows = parser.parse_args().rows or list(ROWS)
if unknown := set(selected_rows) - set(ROWS):
    parser.error(f"unknown ROW {unknown.pop()!r}")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in selected_rows:
    with tempfile.TemporaryDirectory() as directory:
        for line in ROWS[name](Path(directory)):
            print(f"{name}: {line}", flush=True)
