"""Compiles all that a new task needs at once, and in a loop over orders what the next ones will."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.method import Planned
from xlinalg._backends.gpu.schedule import schedule_for
from xlinalg._backends.gpu.source import ModuleSpec
from xlinalg._core.call import Operand, Task
from xlinalg._engine import plans, routing
from xlinalg._engine.settle import plan_settling

_ORDERS_AHEAD = 128


@functools.lru_cache(maxsize=1024)
def prepare(device: Gpu, task: Task) -> None:
    """The device must be the current one, and not capturing."""
    orders = _latest_orders(device, _at_order(task, 0))
    orders[:] = [*orders[-2:], task.n]
    is_loop = len(orders) == 3 and orders[2] - orders[1] == orders[1] - orders[0] > 0
    ahead = _modules_ahead(device, task, orders[2] - orders[1]) if is_loop else ()
    device.compile(list(dict.fromkeys(modules_of(device, task))), ahead=ahead)


def modules_of(device: Gpu, task: Task) -> Iterator[ModuleSpec]:
    """Those of our own kernels. A stack's last chunk is a shorter stack."""
    plan = plans.resident_plan(device, task, False)
    if not plan.method.on_gpu:
        return
    for length in {plan.chunk, task.batch % plan.chunk} - {0}:
        part = task._replace(batch=length)
        solve = routing.for_chunk(device, plan.method, part).solve
        if isinstance(solve, Planned):
            yield from schedule_for(device.facts, solve.planner, part).modules
    yield from schedule_for(device.facts, plan_settling, task).modules


@functools.lru_cache(maxsize=64)
def _latest_orders(device: Gpu, kind: Task) -> list[int]:
    return []


def _modules_ahead(device: Gpu, task: Task, step: int) -> Iterator[ModuleSpec]:
    # A forced route may not serve the next order.
    if task.call.route is None and all(x.shape == (task.n, task.n) for x in task.operands):
        for n in range(task.n + step, task.n + max(step, _ORDERS_AHEAD) + 1, step):
            yield from modules_of(device, _at_order(task, n))


def _at_order(task: Task, n: int) -> Task:
    operands = tuple(Operand((n, n), x.is_shared) for x in task.operands)
    return task._replace(m=n, n=n, operands=operands)
