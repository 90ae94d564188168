"""Makes a row of a decomposition's table from a planner of our own kernels."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.schedule import NULL, Planner, given, program_for, schedule_for
from xlinalg._core.call import Stack, Task
from xlinalg._core.decomposition import Method, decomposition_of


def places_of(task: Task) -> Stack:
    """The addresses of a task's arrays, for its planner. An output that is left out is NULL."""
    specs, count = decomposition_of(task.call).outputs(task), len(task.operands)
    *places, status = given(count + len(specs) + 1)
    outputs = (NULL if x is None else at for x, at in zip(specs, places[count:], strict=True))
    return Stack(tuple(places[:count]), tuple(outputs), status)


@dataclasses.dataclass(frozen=True)
class Planned:
    """A method's `solve` and `workspace`, by the schedule of this planner."""

    planner: Planner[Task]

    def __call__(self, device: Gpu, task: Task, stack: Stack) -> None:
        program_for(device, self.planner, task).run(*stack.operands, *stack.outputs, stack.status)

    def workspace(self, device: Gpu, task: Task) -> int:
        return schedule_for(device.facts, self.planner, task).workspace_bytes


def kernel_method(
    name: str,
    route: str,
    summary: str,
    planner: Planner[Task],
    supports: Callable[[Gpu, Task], str | None],
    prefers: Callable[[Gpu, Task], bool] = lambda device, task: True,
) -> Method:
    solve = Planned(planner)
    return Method(
        name, route, summary, solve, supports, prefers, solve.workspace, on_gpu=True, waits=False
    )


def for_orders(least: int, most: int | None = None) -> Callable[[Gpu, Task], str | None]:
    """A method's `supports`."""
    if most is None:
        return lambda device, task: None if task.n >= least else f"needs n >= {least}"
    refusal = f"needs {least} <= n <= {most:,}" if least > 1 else f"needs n <= {most}"
    return lambda device, task: None if task.n <= most and (task.n or 1) >= least else refusal
