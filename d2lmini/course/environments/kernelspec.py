"""Make Jupyter's `python3` kernel start in a lesson's interpreter, with no change to a notebook."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from d2lmini.common.filesystem import write_atomically


@contextmanager
def override_python_kernel(interpreter: Path) -> Iterator[None]:
    """Within the block, `python3` is `interpreter` for this whole process and its children."""
    if interpreter == Path(sys.executable):
        yield
        return
    kernelspec = {
        "argv": [str(interpreter), "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "env": {"PATH": os.pathsep.join([str(interpreter.parent), *os.get_exec_path()])},
        "display_name": "Python 3",
        "language": "python",
    }
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "kernels", "python3", "kernel.json")
        write_atomically(path, json.dumps(kernelspec).encode())
        previous = os.environ.get("JUPYTER_PATH", "")
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, [directory, previous]))
        try:
            yield
        finally:
            os.environ["JUPYTER_PATH"] = previous  # Jupyter takes "" for unset
