"""The CPU kernel for small Hermitian matrices and definite pencils."""

from __future__ import annotations

from xlinalg._backends.cpu.simd import Kernel
from xlinalg._core.call import Task
from xlinalg._decompositions.eigh import host
from xlinalg._decompositions.eigh.options import EighTask


def _options(given: Task) -> tuple[int, int, int, int]:
    task, options = EighTask(*given), given.options
    return options.lower, options.generalized * options.pencil_type, task.first, task.count


def _microseconds(task: Task) -> float:
    cubic = (1 + 3 * task.options.vectors) * (2 if task.dtype.kind == "c" else 1)
    return float(task.n**2 * (0.04 + task.n * cubic / 2500))


METHODS = Kernel(
    "eigh",
    "small orders: Householder reduction and implicit QL",
    _options,
    lambda task: "is not the driver asked for" if task.options.driver else None,
    _microseconds,
    crossover=lambda task, lanes: 23 + 9 * lanes if task.options.vectors else 32 * lanes,
    repair=lambda task, stack: host.BY_STEPS.solve(None, task, stack),
    largest_order=128,
).methods()
