"""The CPU kernels for roots, logarithms and exponentials of small matrices."""

from __future__ import annotations

import math

from xlinalg._backends.cpu.simd import Kernel
from xlinalg._core.call import Task
from xlinalg._decompositions.matrix_functions import host_exponential, host_roots

# The kernel's double precision has the digits to spare for these.
_MOST_SQUARINGS_IN_SINGLE = 20
_LARGEST_ORDER = 128
# For each lane, the sum of n^3 by which `expm`'s kernel is ahead when BLAS's route has started.
_HEAD_STARTS = {"f": 90_000, "d": 250_000, "F": 33_000, "D": 75_000}


def _cubes(task: Task, if_complex: int) -> int:
    return task.n**3 * (if_complex if task.dtype.kind == "c" else 1)


def _is_single(task: Task) -> bool:
    return task.dtype.char in "fF"


def _most_squarings(task: Task) -> int:
    if _is_single(task):
        return _MOST_SQUARINGS_IN_SINGLE
    return host_exponential.harmless_squarings(task.n)


def _last_schur_order(task: Task, lanes: int) -> float:
    if lanes > 1:
        return _LARGEST_ORDER
    if task.call.name == "sqrtm":
        return {"f": 24, "D": 60}.get(task.dtype.char, 40)
    return {"f": 40, "F": 48}.get(task.dtype.char, 64)


def _last_exponential_order(task: Task, lanes: int) -> float:
    """BLAS multiplies faster, most of all in single precision, but its route starts slowly."""
    in_long_stacks = 6 + lanes if _is_single(task) else 6 * lanes
    # For one matrix it starts in half the time.
    head_start = lanes * _HEAD_STARTS[task.dtype.char] / max(task.batch, 2)
    return math.cbrt(in_long_stacks**3 + head_start)


FROM_SCHUR_FORM = Kernel(
    "schur_function",
    "small orders: the Schur form and its triangular factor's roots",
    lambda task: (task.call.name == "logm", task.n // task.options.copies, 0, 0),
    lambda task: None,
    lambda task: task.n**2 / 10 + _cubes(task, 2) / 150,
    crossover=_last_schur_order,
    repair=lambda task, stack: host_roots.METHOD.solve(None, task, stack),
    largest_order=_LARGEST_ORDER,
).methods()

EXPONENTIAL = Kernel(
    "exponential",
    "small orders: Taylor's series and squarings",
    lambda task: (_most_squarings(task), 0, 0, 0),
    lambda task: None,
    lambda task: task.n**2 / 100 + _cubes(task, 4) / 2000,
    crossover=_last_exponential_order,
    repair=lambda task, stack: host_exponential.METHOD.solve(None, task, stack),
    is_one_by_one=True,
).methods()
