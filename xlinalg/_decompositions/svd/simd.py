"""The CPU kernel for the SVD of small matrices."""

from __future__ import annotations

from xlinalg._backends.cpu.simd import Kernel
from xlinalg._core.call import Task
from xlinalg._decompositions.svd import host


def _microseconds(task: Task) -> float:
    short, long = sorted((task.m, task.n))
    cubic = (2 + task.options.vectors) * (2 if task.dtype.kind == "c" else 1)
    return float(short**2 * (0.1 + long * cubic / 400))


METHODS = Kernel(
    "svd",
    "small matrices: Jacobi's one-sided method",
    lambda task: (task.options.full, 0, 0, 0),
    lambda task: "is not the driver asked for" if task.options.driver else None,
    _microseconds,
    crossover=lambda task, lanes: 20 + 3 * lanes,
    repair=lambda task, stack: host.BY_DRIVER.solve(None, task, stack),
).methods()
