"""The messages between the grader and a kernel, and the limits that both enforce.

Requests are pickles. Replies are lines of JSON, because student code can forge them.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from d2lmini.common.cell_roles import Role
from d2lmini.common.filesystem import MB

# Resource limits per notebook.
MAX_MEMORY_BYTES = 2048 * MB  # on top of the imported framework
MAX_DISK_BYTES = 512 * MB
MAX_PROCESSES = 64
MAX_IMAGE_BYTES = 20 * MB
MAX_SHARED_BYTES = 25 * MB  # of the files that a notebook leaves for the next one
MAX_REPLY_VALUES = 1_000_000  # in one reply

KERNEL_REQUEST = b"-"  # to a fork server. Any other message lists the modules of a new server.
TEST_FAILED = "A test failed."
# The only exit reasons that a kernel may report. Each completes "The code ...".
OUT_OF_MEMORY = "ran out of memory"
OUT_OF_DISK = "wrote too much to disk"
OUT_OF_PROCESSES = "started too many processes or threads"
EXHAUSTION_REASONS = OUT_OF_MEMORY, OUT_OF_DISK, OUT_OF_PROCESSES


@dataclass(frozen=True)
class KernelSetup:
    """The first request: an existing working directory, or the files to create a new one with."""

    answer_names: frozenset[str]
    student_files: dict[str, bytes] = field(default_factory=dict)
    lesson_files: dict[str, bytes] = field(default_factory=dict)
    working_directory: Path | None = None
    tamper_protection: bool = False  # for tests that run in the student's process
    # The end of a new working directory's path. Code may read the student ID from it.
    directory_name: str = "source/lesson"
    tracks_files: bool = False  # each cell's reply says whether files have been written


@dataclass(frozen=True)
class CellRequest:
    """Execute one cell."""

    source: str
    role: Role
    first_hidden_line: int | None = None
    store_history: bool = True  # False for code that is not in the student's notebook
    # After a crash, the cell is replayed up to the statement that caused it.
    stop_at: int | None = None
    shows_figures: bool = True  # False saves the time of rendering them

    @property
    def is_student_code(self) -> bool:
        return self.role in ("answer", "own")


@dataclass(frozen=True)
class ObserveRequest:
    """Call an answer on `cases`. Hidden cases use the namespace of the first observation."""

    check: dict[str, Any]  # the fields of its public `Check`
    cases: list[Any]
    hidden: bool = False


@dataclass(frozen=True)
class VerdictRequest:
    """Display the verdict on the latest ObserveRequest, without calling the answer again."""

    pickled_check: bytes  # with its visible results and known mistakes


@dataclass(frozen=True)
class CompileRequest:
    """Compute an exercise's expected results. Never sent to a kernel that runs student code."""

    number: str
    name: str
    provided_names: list[str]
    include_mistakes: bool


@dataclass(frozen=True)
class CollectFilesRequest:
    """Return the files that were created or changed in the working directory, in base64."""


KernelRequest = CellRequest | ObserveRequest | VerdictRequest | CompileRequest | CollectFilesRequest


@dataclass(frozen=True)
class CellFailure:
    """Why a cell raised. Its field names are the keys of "error" in a reply."""

    name: str  # the nearest built-in exception class
    diagnosis: str  # for the student
    mistake: str  # identical for all mistakes of one kind
    detail: str = ""  # for the instructor
    missing_module: str = ""
    hidden: bool = False  # raised in the hidden part of a test
