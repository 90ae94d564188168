"""Deals with failed matrices on the GPU, in one launch."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from xlinalg._backends.gpu.device import Gpu, blocks_for
from xlinalg._backends.gpu.schedule import (
    NULL,
    Address,
    Argument,
    Module,
    Schedule,
    given,
    program_for,
)
from xlinalg._core.call import Stack, Task
from xlinalg._core.decomposition import decomposition_of

_THREADS = 256
_PER_THREAD = 16
_OUTPUTS = 3
_KINDS = "fdi"
"""`Kind` in settle.cuh."""


def settle(device: Gpu, task: Task, stack: Stack) -> bool:
    """Fill failed matrices' results with NaN, and say whether some failure must raise.

    Waits for the GPU only if the call lets failures raise.
    """
    launch = functools.partial(
        program_for(device, plan_settling, task).run, stack.status, *stack.outputs
    )
    if task.call.raising_statuses:
        return bool(device.read_words(launch)[0])
    launch(0)
    return False


def plan_settling(schedule: Schedule[Task]) -> None:
    task = schedule.job
    status, *places, flag = given(2 + len(decomposition_of(task.call).outputs(task)))
    launch_settling(schedule, status, places, flag)


def launch_settling(
    schedule: Schedule[Task], status: Address, places: Sequence[Address], flag: Address
) -> None:
    """`places` has one for each of the decomposition's outputs."""
    task = schedule.job
    specs = decomposition_of(task.call).outputs(task)
    outputs: list[tuple[Argument, ...]] = [
        (place, spec.size + _KINDS.index(spec.dtype.char.lower()))
        for place, spec in zip(places, specs, strict=True)
        if spec is not None
    ]
    outputs += [(NULL, 0)] * (-len(outputs) % _OUTPUTS)
    defines = {"THREADS": _THREADS, "PER_THREAD": _PER_THREAD}
    for first in range(0, len(outputs), _OUTPUTS):
        schedule.launch(
            Module("settle", np.dtype(np.float32), defines),
            blocks_for(task.batch, _THREADS * _PER_THREAD),
            _THREADS,
            *(status, task.batch, task.call.raising_statuses, flag),
            *(argument for output in outputs[first : first + _OUTPUTS] for argument in output),
        )
