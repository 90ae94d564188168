"""The CPU kernels for roots, logarithms and exponentials of small matrices."""

from __future__ import annotations

import math

from xlinalg._backends.cpu.simd import Kernel
from xlinalg._core.call import Task
from xlinalg._decompositions.matrix_functions import host_exponential, host_roots

# The kernel's double precision has the digits to spare for these.
_MOST_SQUARINGS_IN_SINGLE = 20
_LARGEST_ORDER = 128


def _cubes(task: Task, if_complex: int) -> int:
    return task.n**3 * (if_complex if task.dtype.kind == "c" else 1)


def _is_single(task: Task) -> bool:
    return task.dtype.char in "fF"


def _most_squarings(task: Task) -> int:
    if _is_single(task):
        return _MOST_SQUARINGS_IN_SINGLE
    return host_exponential.harmless_squarings(task.n)


def _last_schur_order(task: Task, lanes: int) -> float:
    return _LARGEST_ORDER if lanes > 1 else {"f": 40, "F": 48}.get(task.dtype.char, 64)


def _last_exponential_order(task: Task, lanes: int) -> float:
    """BLAS multiplies faster, most of all in single precision, but its route starts slowly."""
    in_long_stacks = 6 + lanes if _is_single(task) else 6 * lanes
    cubes_before_it_starts = 800_000 * min(lanes, 4) / (4 if task.dtype.kind == "c" else 1)
    in_short_stacks = math.cbrt(cubes_before_it_starts / max(task.batch, 1))
    return max(in_long_stacks, min(in_short_stacks, 6 * lanes if _is_single(task) else 8 * lanes))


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
