"""Start a Jupyter server in a directory, for `lab` and `mark`."""

import os
import sys
from pathlib import Path
from typing import Any


def launch_jupyter(app: Any, directory: Path, options: list[str]) -> int:
    """Run the Jupyter application `app` until it is stopped. Token authentication stays on."""
    os.chdir(directory)
    # So that a terminal in JupyterLab finds `d2lmini`, however this process was started.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if hasattr(os, "geteuid") and os.geteuid() == 0 and "--allow-root" not in options:
        options = ["--allow-root", *options]
    app.launch_instance(options)
    return 0
