"""Parsing arbitrary JSON as a notebook."""

import json
from contextlib import suppress

import nbformat
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.course import notebook_parser

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
KEYS = st.sampled_from(
    "cells worksheets source input id metadata nbgrader outputs data text cell_type".split()
)
LEAVES = st.none() | st.integers() | st.text(max_size=5) | st.just("code")
JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner)
)


@seeded
@given(JSON | st.fixed_dictionaries({"cells": st.lists(st.dictionaries(KEYS, JSON), max_size=4)}))
def test_json_is_parsed_to_a_valid_notebook_or_rejected(value):
    with suppress(notebook_parser.NotANotebookError):
        nbformat.validate(notebook_parser.parse_notebook(json.dumps(value).encode()))
