"""A fixture that checks an answer to the `spread` exercise."""

import textwrap

import numpy as np
import pytest

from d2lmini import checks
from d2lmini.checks import spec
from tests.support.cells import exec_cell, run_cell
from tests.unit.checks.spread_exercise import CHECK


@pytest.fixture
def get_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NBGRADER_EXECUTION", raising=False)
    (tmp_path / spec.CHECKS_DIRECTORY).mkdir()
    (tmp_path / CHECK.filename).write_text(CHECK.to_json())

    def get_verdict(body, **variables):
        namespace = {"checks": checks, "np": np, "table": np.ones((3, 2)), **variables}
        exec_cell(f"def spread(X, scale):\n{textwrap.indent(body, '    ')}", namespace)
        return " ".join(run_cell('checks.verdict("0.1", "spread")', namespace)[0].split())

    return get_verdict
