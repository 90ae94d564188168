"""A whole call, solved and settled, as one recording. Adapters replay it on bare addresses."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.method import Planned
from xlinalg._backends.gpu.recording import Recording
from xlinalg._backends.gpu.schedule import NULL, Planner, Schedule, given, program_for
from xlinalg._core.arrays import Shape
from xlinalg._core.call import Layout, Task
from xlinalg._core.decomposition import decomposition_of
from xlinalg._engine import first_call, plans
from xlinalg._engine.settle import launch_settling

# A call that needs more is long enough to hide the engine, which copes when memory runs out.
_MOST_WORKSPACE = 2**28


def suits(layout: Layout, shapes: Sequence[Shape]) -> bool:
    """Whether operands of these shapes need no broadcasting, and are solved where they are."""
    task = layout.task
    return not (task.is_empty or task.call.progress or task.call.device) and all(
        operand.is_shared or math.prod(shape[:-2]) == task.batch
        for operand, shape in zip(task.operands, shapes, strict=True)
    )


def recording_for(device: Gpu, task: Task) -> Recording | None:
    """None unless our own kernels solve the stack at once. The device must be the current one.

    It takes contiguous operands in the task's dtype, the layout's outputs, and a flag. That is an
    int which is set if a failure must raise, and may be null if none can.
    """
    if not device.can_record():
        return None
    method, chunk, _ = plans.resident_plan(device, task, False)
    if method.waits or chunk < task.batch or not isinstance(method.solve, Planned):
        return None
    if method.workspace(device, task) > _MOST_WORKSPACE:
        return None
    first_call.prepare(device, task)
    return program_for(device, _whole(method.solve.planner), task).recording


@functools.cache
def _whole(plan_solve: Planner[Task]) -> Planner[Task]:
    def plan(schedule: Schedule[Task]) -> None:
        task = schedule.job
        specs = decomposition_of(task.call).outputs(task)
        places = iter(given(len(task.operands) + len(specs) + 1))
        operands = [next(places) for _ in task.operands]
        outputs = [NULL if spec is None else next(places) for spec in specs]
        status = schedule.reserve(task.batch)
        plan_solve(schedule)
        schedule.substitute([*operands, *outputs, status])
        launch_settling(schedule, status, outputs, next(places))

    return plan
