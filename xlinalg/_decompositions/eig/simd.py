"""The CPU kernel for small general matrices."""

from __future__ import annotations

from xlinalg._backends.cpu.simd import Kernel
from xlinalg._core.call import Stack, Task
from xlinalg._decompositions.eig import host
from xlinalg._decompositions.eig.options import refusal_of_pencils


def _has_vectors(task: Task) -> bool:
    return bool(task.options.left or task.options.right)


def _microseconds(task: Task) -> float:
    cubic = (1 + 2 * _has_vectors(task)) * (2 if task.dtype.kind == "c" else 1)
    return task.n**2 * (0.1 + task.n * cubic / 500)


def _repair(task: Task, stack: Stack) -> None:
    """Uneven scaling can ruin the vectors, and that is by far the commonest reason."""
    if task.options.balance and _has_vectors(task):
        same_build = next(method for method in METHODS if method.name == task.call.route)
        same_build.solve(None, task.with_options(balance=False), stack)
    else:
        host.BY_DRIVER.solve(None, task, stack)


METHODS = Kernel(
    "eig",
    "small orders: the whole QR algorithm",
    lambda task: (task.options.balance, 0, 0, 0),
    refusal_of_pencils,
    _microseconds,
    crossover=lambda task, lanes: 8 + 32 * lanes,
    repair=_repair,
    largest_order=128,
).methods()
