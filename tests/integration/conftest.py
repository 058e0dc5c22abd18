"""Fixtures that the integration tests share."""

import pytest

from tests.support.terms import Term


@pytest.fixture
def term(tmp_path):
    return Term(tmp_path)
