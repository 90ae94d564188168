"""The methods for the host. A pencil is reduced by Cholesky's method around each."""

from __future__ import annotations

from typing import Any

from xlinalg._backends.cpu.pieces import (
    PieceSolver,
)
from xlinalg._backends.cpu.spread import spread
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Stack, Task
from xlinalg._core.decomposition import Method
from xlinalg._decompositions.eigh.host import drivers, pencil
from xlinalg._decompositions.eigh.host.operands import (
    cost_of,
    part_read,
)
from xlinalg._decompositions.eigh.options import EighStack, EighTask


def _method(name: str, summary: str, standard: PieceSolver, **rules: Any) -> Method:
    def solve(device: None, given: Task, arrays: Stack) -> None:
        task, stack = EighTask(*given), EighStack(*arrays)
        solver = pencil.solver(task, stack.b, standard) if task.options.generalized else standard
        spread(solver, task, stack, cost_of(task), part_read)

    return Method(name, "lapack", summary, solve, **rules)


def _refusal_of_gufunc(device: None, task: Task) -> str | None:
    if task.n > SMALL_ORDER or pencil.as_standard(task).options.driver not in (None, "evd"):
        return f"needs n <= {SMALL_ORDER}, and no other driver than divide and conquer"
    return None


BY_STEPS = _method(
    "lapack_steps",
    "subsets, and values alone: LAPACK's separate steps, each checked",
    drivers.solve_by_steps,
    prefers=lambda device, task: drivers.needs_steps(pencil.as_standard(task)),
)
METHODS = (
    _method(
        "numpy_gufunc",
        "n <= 32: xSYEVD in double precision, in NumPy's loop",
        drivers.solve_by_gufunc,
        supports=_refusal_of_gufunc,
        prefers=lambda device, task: cost_of(task).suits_gufunc(task),
    ),
    BY_STEPS,
    _method(
        "lapack_driver",
        "xSYEVD from SciPy's LAPACK, or the driver asked for",
        drivers.solve_by_driver,
        supports=lambda device, task: (
            "does not check values alone"
            if not task.options.vectors and not task.options.subset
            else None
        ),
    ),
)
