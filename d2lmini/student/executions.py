"""Record which notebooks the student has run. The course page checks only those automatically.

There is one record per path, and it holds a digest of the code. A notebook is therefore recognised
by its path after an edit, and by its code after a rename or a move.
"""

from contextlib import suppress
from pathlib import Path

from nbformat import NotebookNode
from platformdirs import user_cache_path

from d2lmini.common.errors import UserError
from d2lmini.common.filesystem import write_atomically
from d2lmini.common.hashing import compute_digest


def record_execution(path: Path, notebook: NotebookNode) -> None:
    with suppress(UserError):  # if the cache is read-only, the page asks before it checks
        write_atomically(_get_record_path(path), _digest_code(notebook))


def was_executed(path: Path, notebook: NotebookNode) -> bool:
    record_path, code_digest = _get_record_path(path), _digest_code(notebook)
    records = record_path.parent.glob("[!.]*")
    return record_path.exists() or any(each.read_bytes() == code_digest for each in records)


def _digest_code(notebook: NotebookNode) -> bytes:
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    return compute_digest({}, sources).encode()


def _get_record_path(path: Path) -> Path:
    return user_cache_path("d2lmini") / "executions" / compute_digest({}, str(path.resolve()))
