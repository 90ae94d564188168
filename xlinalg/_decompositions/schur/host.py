"""The Schur form by LAPACK."""

from __future__ import annotations

import functools

import numpy as np

from xlinalg._backends.cpu import lapack
from xlinalg._backends.cpu.lapack import scratch
from xlinalg._backends.cpu.pieces import (
    MIXED_ATTEMPTS,
    column_major,
    scale_to_one,
    solve_again,
    working_dtype,
)
from xlinalg._backends.cpu.spread import spread
from xlinalg._core.arrays import Array
from xlinalg._core.call import Stack, Task
from xlinalg._core.decomposition import Method
from xlinalg._core.status import Status
from xlinalg._decompositions.schur.options import REGIONS, eigenvalues_of
from xlinalg._stages.schur_form.host import COST, find_form, store


def _solve(task: Task, stack: Stack, attempt: int = 0) -> None:
    stack.status.fill(Status.SOLVED)
    find_form(task, stack, attempt)
    if not task.options.region:
        return
    _reorder(task, stack, REGIONS[task.options.region](eigenvalues_of(stack.outputs[0])))
    if attempt < MIXED_ATTEMPTS:
        # Which blocks must pass each other depends on the basis in which the iteration began.
        separated = stack.status != Status.NOT_SEPARATED
        solve_again(functools.partial(_solve, attempt=attempt + 1), task, stack, separated)


def _reorder(task: Task, stack: Stack, chosen: Array) -> None:
    """In place, in the outputs."""
    n, (form, basis, count) = task.n, stack.outputs
    t, z = (column_major(x, working_dtype(task)) for x in (form, basis))
    t[stack.status != Status.SOLVED] = 0
    scales = np.ldexp(t.real.dtype.type(1), scale_to_one(t))
    real, integer, is_real = t.real.dtype, lapack.integer(), t.dtype.kind == "f"
    found, values = np.empty(task.batch, integer), [scratch(n, t.dtype) for _ in range(1 + is_real)]
    info = lapack.run(
        "trsen", t.dtype, task.batch, "N", "V", chosen.astype(integer, order="C"), n, t, n, z, n,
        *values, found, scratch(1, real), scratch(1, real), scratch(n, t.dtype), n,
        *([scratch(1, integer), 1] if is_real else []),
    )  # fmt: skip
    store(form, t.mT, scales)
    basis[...], count[...] = z.mT, found
    stack.status[info != 0] = Status.NOT_SEPARATED


def _reorder_given(task: Task, stack: Stack) -> None:
    form, basis, flags = stack.operands
    stack.outputs[0][...], stack.outputs[1][...] = form, basis
    _reorder(task, stack, flags[:, 0] != 0)


METHOD = Method(
    "lapack_driver",
    "lapack",
    "xGEES and xTRSEN from SciPy's LAPACK",
    lambda device, task, stack: spread(_solve, task, stack, COST),
)
REORDERING = Method(
    "lapack_driver",
    "lapack",
    "xTRSEN from SciPy's LAPACK",
    lambda device, task, stack: spread(_reorder_given, task, stack, COST),
)
