"""Hermitian matrices of any order above 32. docs/speed-hermitian.md describes the method."""

from __future__ import annotations

from xlinalg._gpu.device import Gpu
from xlinalg._gpu.large_hermitian import back_transform, reduction, tridiagonal
from xlinalg._gpu.large_hermitian.launching import Crews
from xlinalg._problem import Stack, Task

_SMALLEST_ORDER = 33


def supports(device: Gpu, task: Task) -> str | None:
    return None if task.n >= _SMALLEST_ORDER else f"needs n >= {_SMALLEST_ORDER}"


def prefers(device: Gpu, task: Task) -> bool:
    return True


def workspace(device: Gpu, task: Task) -> int:
    scratch = reduction.scratch_bytes(device.facts, task)
    if task.problem.right:
        scratch = max(scratch, tridiagonal.scratch_bytes(task), back_transform.scratch_bytes(task))
    return reduction.result_bytes(device.facts, task) + scratch


def solve(device: Gpu, task: Task, stack: Stack) -> None:
    crews = Crews(device)
    reduced = reduction.reduce(device, task, stack, crews)
    if task.problem.right:
        tridiagonal.divide_and_conquer(device, task, reduced, stack, crews)
        back_transform.apply(device, task, reduced, stack.right)
    else:
        tridiagonal.bisect(device, task, reduced, stack.values)
