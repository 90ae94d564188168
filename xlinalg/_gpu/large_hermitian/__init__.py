"""Hermitian matrices of any order above 32. docs/speed-hermitian.md describes the method."""

from __future__ import annotations

import functools

from xlinalg._gpu.device import DeviceFacts, Gpu
from xlinalg._gpu.large_hermitian import back_transform, reduce_crews, reduce_registers, tridiagonal
from xlinalg._gpu.large_hermitian.reduced import Reduced
from xlinalg._gpu.large_hermitian.schedule import Program, Schedule
from xlinalg._problem import Stack, Task

_SMALLEST_ORDER = 33


def supports(device: Gpu, task: Task) -> str | None:
    return None if task.n >= _SMALLEST_ORDER else f"needs n >= {_SMALLEST_ORDER}"


def prefers(device: Gpu, task: Task) -> bool:
    # On an H100 no shape was found at which cuSOLVER is faster. On ROCm a matrix gets only one
    # processor, so a few large ones would leave the device idle.
    facts = device.facts
    return facts.platform == "cuda" or task.n <= 256 or 8 * task.batch >= facts.processors


def workspace(device: Gpu, task: Task) -> int:
    return schedule_for(device.facts, task).workspace_bytes


def solve(device: Gpu, task: Task, stack: Stack) -> None:
    _program(device, task).run(stack)


@functools.lru_cache(maxsize=256)
def _program(device: Gpu, task: Task) -> Program:
    return Program(device, schedule_for(device.facts, task))


@functools.lru_cache(maxsize=256)
def schedule_for(facts: DeviceFacts, task: Task) -> Schedule:
    schedule = Schedule(facts, task)
    reduced, order = Reduced.reserve(schedule), task.n
    if order > reduce_registers.capacity(schedule):
        with schedule.stage():
            order = reduce_crews.reduce(schedule, reduced)
    reduce_registers.reduce(schedule, reduced, order)
    if task.problem.right:
        with schedule.stage():
            tridiagonal.divide_and_conquer(schedule, reduced)
        back_transform.apply(schedule, reduced)
    else:
        tridiagonal.bisect(schedule, reduced)
    return schedule
