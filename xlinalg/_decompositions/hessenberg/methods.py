"""The methods for the Hessenberg form."""

from __future__ import annotations

import numpy as np

from xlinalg._backends.cpu import lapack
from xlinalg._backends.cpu.lapack import Work
from xlinalg._backends.cpu.pieces import (
    Cost,
    column_major,
    scale_to_one,
)
from xlinalg._backends.cpu.spread import spread
from xlinalg._backends.gpu.method import kernel_method, places_of
from xlinalg._backends.gpu.schedule import (
    NULL,
    Schedule,
)
from xlinalg._core.call import Stack, Task
from xlinalg._core.decomposition import Method
from xlinalg._stages import general
from xlinalg._stages.balance import Balancing, balance
from xlinalg._stages.general.small import supports_small, write_small_form
from xlinalg._stages.hessenberg import reduce_to_hessenberg


def _plan_small(schedule: Schedule[Task]) -> None:
    write_small_form(schedule, *places_of(schedule.job).outputs, iterate=False)


def _plan_large(schedule: Schedule[Task]) -> None:
    (matrices,), (form, basis), status = places_of(schedule.job)
    stages = general.start(schedule, matrices, status, with_basis=basis != NULL)
    balance(stages, Balancing.NONE)
    reduce_to_hessenberg(stages)
    general.write_form(stages, form, basis)


def _solve_piece(task: Task, stack: Stack) -> None:
    n, (form, basis) = task.n, stack.outputs
    a = column_major(stack.operands[0], task.dtype)
    scales = np.ldexp(task.real_dtype.type(1), scale_to_one(a))
    arguments = (task.batch, n, 1, n, a, n, np.empty((task.batch, n), a.dtype), Work(a.dtype))
    lapack.run("gehrd", a.dtype, *arguments)
    form[...] = np.triu(a.mT, -1) * scales[:, None, None]
    if basis is not None:
        lapack.run("orghr", a.dtype, *arguments)
        basis[...] = a.mT


def _solve_on_host(device: None, task: Task, stack: Stack) -> None:
    spread(_solve_piece, task, stack, Cost(factor=1, blas_order=400, has_matrices=True))


METHODS = (
    kernel_method(
        "shared_householder",
        "small_general",
        "n <= 32: reflectors in shared memory",
        _plan_small,
        supports_small,
    ),
    kernel_method(
        "blocked_householder",
        "large_general",
        "n > 32: reflectors in registers or in panels",
        _plan_large,
        general.supports_large,
    ),
    Method("lapack_driver", "lapack", "xGEHRD from SciPy's LAPACK", _solve_on_host),
)
