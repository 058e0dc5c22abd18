"""Simulate a kill just before a given rename or database commit."""

import os
from contextlib import contextmanager, suppress
from itertools import count

import pytest
from sqlalchemy import Engine, event


class SimulatedKill(BaseException):
    """No handler catches this, so it leaves the same state as a kill."""


@contextmanager
def kill_at_step(step):
    """Yield a list that becomes non-empty when the block reaches write number `step`."""
    step_counter, reached = count(), []

    def count_step():
        if reached or next(step_counter) == step:
            reached.append(step)
            raise SimulatedKill

    def wrap_with_counter(function):
        def wrapped(*arguments, **options):
            if "class" in str(arguments[-1]):
                count_step()
            return function(*arguments, **options)

        return wrapped

    def on_commit(connection):
        if connection.connection.dbapi_connection.in_transaction:
            count_step()

    event.listen(Engine, "commit", on_commit)
    try:
        with pytest.MonkeyPatch.context() as patch, suppress(SimulatedKill):
            for name in ("rename", "replace"):
                patch.setattr(os, name, wrap_with_counter(getattr(os, name)))
            yield reached
    finally:
        event.remove(Engine, "commit", on_commit)
