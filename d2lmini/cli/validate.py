"""`d2lmini validate`: test a course's checks, and name each fault."""

import textwrap
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path

from d2lmini.common.errors import UserError
from d2lmini.course.manifest import read_manifest
from d2lmini.course.release import get_release_directory
from d2lmini.course.source_notebook import SourceNotebook
from d2lmini.grading.autograder.check_files import describe_stale_release
from d2lmini.grading.course_reader import read_course
from d2lmini.grading.pipeline.executors import count_cores
from d2lmini.grading.validation.notebook_validator import NotebookValidator


@dataclass
class NotebookReport:
    summary: str = "not tested"
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def run_command(args: Namespace) -> int:
    release_directory = get_release_directory(args.solutions)
    course = read_course(args.solutions, [release_directory])
    names = [course.find_assignment(text).name for text in args.lessons] or list(course.assignments)
    names = read_manifest(args.solutions).sort_lessons(list(dict.fromkeys(names)))
    sources = [source for name in names for source in course.assignments[name].sources.values()]
    fault_count = 0
    with ThreadPoolExecutor(min(count_cores(), 4)) as executor:
        reports = executor.map(_validate_source, sources, repeat(release_directory))
        for source, report in zip(sources, reports, strict=True):
            print(f"{source.name}: {report.summary}", flush=True)
            for label, messages in ("Fault", report.faults), ("Warning", report.warnings):
                for message in messages:
                    first_line, _, details = message.partition("\n")
                    print(f"  {label}: {first_line}\n{textwrap.indent(details, '    ')}".rstrip())
            fault_count += len(report.faults)
    print(f"Faults: {fault_count}." if fault_count else "No faults.")
    return 1 if fault_count else 0


def _validate_source(source: SourceNotebook, release_directory: Path) -> NotebookReport:
    if source.error_message:
        return NotebookReport(faults=[source.error_message])
    report, test_count, mutant_count = NotebookReport(), 0, 0
    try:
        for validator in map(NotebookValidator, source.variant_sources):
            for finding in validator.list_findings():
                messages = report.faults if finding.is_fault else report.warnings
                messages.append(validator.format_finding(finding))
            test_count += len(validator.tests)
            mutant_count += validator.mutant_count
        if message := describe_stale_release(source, release_directory):
            report.warnings.append(message)
        report.summary = f"tests: {test_count}, mutants: {mutant_count}"
    except UserError as error:
        report.faults.append(str(error))
    return report
