"""Start one of d2lmini's servers, and open it in Chromium."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import sync_playwright

# Options for `d2lmini lab` that stop JupyterLab from fetching news, updates or extensions.
OFFLINE_OPTIONS = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
CHROMIUM_OPTIONS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def run_server(*args, cwd=None, port=0, kill=False):
    """Run `d2lmini ARGS` on a free loopback port. Yields `http://127.0.0.1:PORT/?token=...`.

    The token is the one that the server makes and prints. The user's Jupyter settings are
    neither read nor changed. `port` reuses a port, and `kill` ends the server with SIGKILL.
    """
    if not port:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
    command = [sys.executable, "-m", "d2lmini", *map(str, args), "--no-browser"]
    command += ["--ip=127.0.0.1", f"--port={port}", "--ServerApp.port_retries=0"]
    with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "wb") as log:
        env = {k: v for k, v in os.environ.items() if not k.startswith(("JUPYTER", "MPLBACKEND"))}
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"):
            env[name] = str(Path(home, name.lower()))
        process = psutil.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            yield f"http://127.0.0.1:{port}/?token={_wait_for_token(process, Path(log.name), port)}"
        finally:
            _stop_server(process, kill)


@contextmanager
def open_browser_page(width=1280, height=900):
    """Yield a page in the Chromium on PATH. Without one, skip the test, except in CI."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_OPTIONS)
        try:
            tab = browser.new_page(viewport={"width": width, "height": height})
            tab.set_default_timeout(60_000)
            yield tab
        finally:
            browser.close()


def _wait_for_token(process, log, port):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        if match := re.search(r"\?token=(\w+)\s", log.read_text(errors="replace")):
            # Jupyter prints the token before it listens.
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                return match[1]
        time.sleep(0.1)
    pytest.fail(f"The server did not start:\n{log.read_text(errors='replace')}")


def _stop_server(process, kill):
    """Stop the server `process`, and kill any of its kernels that remain."""
    processes = [process]
    with suppress(psutil.NoSuchProcess):
        processes += process.children(recursive=True)
        (process.kill if kill else process.terminate)()
    with suppress(psutil.TimeoutExpired):
        process.wait(10)
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            each.kill()
