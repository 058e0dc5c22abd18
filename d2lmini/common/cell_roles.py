"""The roles of a notebook's cells. Kernels import this module, so it must not import nbformat."""

from typing import Literal

# Stored in graded notebooks. "given" is a provided cell, and "own" one that the student added.
Role = Literal["given", "test", "answer", "own"]
