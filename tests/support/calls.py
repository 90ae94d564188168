"""The engine's descriptions of public calls, for tests of what is planned rather than solved."""

import inspect

import numpy as np

import xlinalg
from xlinalg import _engine
from xlinalg._adapters import numpy as numpy_adapter
from xlinalg._backends.gpu.schedule import schedule_for
from xlinalg._core.call import DECOMPOSITIONS, describe
from xlinalg._reports.explanation import parse_call


def layout_of(function, dtype, n, batch, *, with_b=False, **options):
    call, operands = parse_call(function, *[()] * (1 + with_b), **options)
    return describe(call, ((batch, n, n),) * len(operands), (np.dtype(dtype).name,) * len(operands))


def task_of(*call, **options):
    return layout_of(*call, **options).task


def method_named(decomposition, name):
    return next(m for m in DECOMPOSITIONS[decomposition].methods if m.name == name)


def hermitian_schedule(facts, dtype, n, batch):
    planner = method_named("eigh", "divide_and_conquer").solve.planner
    return schedule_for(facts, planner, task_of(xlinalg.eigh, dtype, n, batch))


def watch_chunks(monkeypatch, before, after=lambda route, batch: None):
    """Calls these around each chunk that any method solves."""

    def watched(method, solve):
        def solve_between(device, task, stack):
            before(task)
            solve(device, task, stack)
            after(method.route, task.batch)

        return solve_between

    # A short call would otherwise pass by the methods' `solve`.
    monkeypatch.setattr(_engine, "shortcut", lambda layout: None)
    monkeypatch.setattr(numpy_adapter, "_prepared", inspect.unwrap(numpy_adapter._prepared))
    for decomposition in DECOMPOSITIONS.values():
        for method in decomposition.methods:
            monkeypatch.setitem(vars(method), "solve", watched(method, method.solve))
