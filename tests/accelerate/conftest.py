import contextlib

import pytest

import xlinalg


@pytest.fixture
def forced(monkeypatch):
    """`accelerate`, serving every call that it can. What is left in force is undone."""
    with contextlib.ExitStack() as undoing:

        def accelerate(**options):
            with monkeypatch.context() as patch:
                patch.setenv("XLINALG_ACCELERATE_ALL", "1")
                return undoing.enter_context(xlinalg.accelerate(**options))

        yield accelerate
