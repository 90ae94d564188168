"""The CPU kernels for roots, logarithms and exponentials of small matrices."""

from __future__ import annotations

from xlinalg._backends.cpu.simd import Kernel
from xlinalg._core.call import Task
from xlinalg._decompositions.matrix_functions import host_exponential, host_roots

# The kernel's double precision has the digits to spare for these.
_MOST_SQUARINGS_IN_SINGLE = 20


def _cubes(task: Task, if_complex: int) -> int:
    return task.n**3 * (if_complex if task.dtype.kind == "c" else 1)


def _most_squarings(task: Task) -> int:
    is_single = task.dtype.char in "fF"
    return _MOST_SQUARINGS_IN_SINGLE if is_single else host_exponential.harmless_squarings(task.n)


FROM_SCHUR_FORM = Kernel(
    "schur_function",
    "small orders: the Schur form and its triangular factor's roots",
    lambda task: (task.call.name == "logm", task.n // task.options.copies, 0, 0),
    lambda task: None,
    lambda task: task.n**2 / 10 + _cubes(task, 2) / 150,
    crossover=lambda lanes: 32 + 8 * lanes,
    repair=lambda task, stack: host_roots.METHOD.solve(None, task, stack),
).methods()

EXPONENTIAL = Kernel(
    "exponential",
    "small orders: Taylor's series and squarings",
    lambda task: (_most_squarings(task), 0, 0, 0),
    lambda task: None,
    lambda task: task.n**2 / 100 + _cubes(task, 4) / 2000,
    crossover=lambda lanes: 64,
    repair=lambda task, stack: host_exponential.METHOD.solve(None, task, stack),
    is_one_by_one=True,
).methods()
