"""The server's settings under `d2lmini lab`."""

import os
from pathlib import Path
from typing import Any

from jupyter_core.paths import jupyter_config_dir

c: Any  # Jupyter provides it
# Load `custom.css` from this directory, unless the user has their own.
paths = [Path(jupyter_config_dir(), "custom"), Path(__file__).parent]
c.LabApp.custom_css = True  # noqa: F821
c.ServerApp.tornado_settings.update({"static_custom_path": list(map(str, paths))})  # noqa: F821
if os.name == "posix":
    # By default a terminal may get a login shell, which resets PATH and so loses `d2lmini`.
    shell = {"shell_command": [os.environ.get("SHELL", "sh")]}
    c.ServerApp.terminado_settings.update(shell)  # noqa: F821
# Load the course page, and serve the workspace even if the user's settings name another root.
c.LabApp.extra_labextensions_path = [str(Path(__file__).with_name("extensions"))]  # noqa: F821
c.ServerApp.root_dir = os.getcwd()  # noqa: F821
