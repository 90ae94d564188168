"""Hermitian matrices of any order above 32. docs/speed-hermitian.md describes the method."""

from __future__ import annotations

import functools

from xlinalg._gpu.device import DeviceFacts, Gpu
from xlinalg._gpu.large_hermitian import back_transform, reduction, tridiagonal
from xlinalg._gpu.large_hermitian.schedule import Program, Schedule
from xlinalg._problem import Stack, Task

_SMALLEST_ORDER = 33


def supports(device: Gpu, task: Task) -> str | None:
    return None if task.n >= _SMALLEST_ORDER else f"needs n >= {_SMALLEST_ORDER}"


def prefers(device: Gpu, task: Task) -> bool:
    return True


def workspace(device: Gpu, task: Task) -> int:
    return _schedule(device.facts, task).workspace_bytes


def solve(device: Gpu, task: Task, stack: Stack) -> None:
    _program(device, task).run(stack)


@functools.lru_cache(maxsize=256)
def _program(device: Gpu, task: Task) -> Program:
    return Program(device, _schedule(device.facts, task))


@functools.lru_cache(maxsize=256)
def _schedule(facts: DeviceFacts, task: Task) -> Schedule:
    schedule = Schedule(facts, task)
    reduced = reduction.reduce(schedule)
    if task.problem.right:
        with schedule.stage():
            tridiagonal.divide_and_conquer(schedule, reduced)
        back_transform.apply(schedule, reduced)
    else:
        tridiagonal.bisect(schedule, reduced)
    return schedule
