"""Utilities that the grader and the commands share. `d2lmini.checks` must not import them."""
