"""The CPU kernel for small Hermitian matrices and definite pencils."""

from __future__ import annotations

from xlinalg._backends.cpu.simd import Kernel, widest_build
from xlinalg._core.call import Task
from xlinalg._decompositions.eigh import host
from xlinalg._decompositions.eigh.options import EighTask


def _options(given: Task) -> tuple[int, int, int, int]:
    task, options = EighTask(*given), given.options
    return options.lower, options.generalized * options.pencil_type, task.first, task.count


def _microseconds(task: Task) -> float:
    cubic = (1 + 3 * task.options.vectors) * (2 if task.dtype.kind == "c" else 1)
    return float(task.n**2 * (0.04 + task.n * cubic / 2500))


def _crossover(task: Task, lanes: int) -> float:
    if not task.options.vectors:
        return 32 * lanes
    # From two groups on, the kernel gains by threads as LAPACK does.
    if task.batch >= 2 * lanes:
        return 8 * (3 * lanes + 4)
    # Eight lanes outgrow the cache sooner.
    if (build := widest_build()) is None or build.lanes > 4:
        return 23 + 9 * lanes
    return 7 * (3 * lanes + 4)


METHODS = Kernel(
    "eigh",
    "small orders: Householder reduction and implicit QL",
    _options,
    lambda task: "is not the driver asked for" if task.options.driver else None,
    _microseconds,
    crossover=_crossover,
    repair=lambda task, stack: host.BY_STEPS.solve(None, task, stack),
    largest_order=128,
).methods()
