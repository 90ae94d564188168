"""Solves a stack on the device where it lies, in chunks that bound the workspace."""

from __future__ import annotations

from typing import Any

import numpy as np

from xlinalg._problem import Stack, Task
from xlinalg._routes import Device
from xlinalg._solve import failures
from xlinalg._solve.operands import chunk_of, is_ready
from xlinalg._solve.plans import SMALL_ORDER, Plan, workspace
from xlinalg._solve.progress import Advance, progress_bar


def solve(device: Device, plan: Plan, task: Task, stack: Stack) -> None:
    """Fill the results and statuses. The operands may have any batch shape, strides and dtype."""
    if task.problem.progress:
        with progress_bar(task) as advance:
            solve_in_chunks(device, plan, task, stack, advance)
    elif plan.chunk < task.batch and task.n > SMALL_ORDER and task.problem.raising_statuses:
        # The call waits in the end anyway. Waiting for each long chunk gives Ctrl-C its chance.
        solve_in_chunks(device, plan, task, stack, lambda count: None)
    else:
        solve_in_chunks(device, plan, task, stack)


def solve_in_chunks(
    device: Device, plan: Plan, task: Task, stack: Stack, advance: Advance | None = None
) -> None:
    """With `advance`, waits for each chunk and then reports it."""
    xp: Any = np if device is None else device.xp
    start, chunk = 0, plan.chunk
    while start < task.batch:
        count = min(chunk, task.batch - start)
        part = task if count == task.batch else task._replace(batch=count)
        try:
            plan.route.solve(device, part, chunk_of(xp, part, stack, start))
        except MemoryError:
            if count > 1:
                # Asking the allocator is the one test that also holds for capped or shared pools.
                chunk = count // 2
                continue
            if device is None:
                raise
            break
        start += count
        if advance is not None:
            if device is not None and not device.is_capturing():
                device.to_host(stack.status[:1])
            advance(count)
    # Outside the handler, whose traceback keeps the failed attempt's memory from counting as free.
    if start < task.batch and device is not None:
        needed = workspace(device, plan.route, task._replace(batch=1), not is_ready(stack.a, task))
        what = f"the workspace of route {plan.route.name!r} for {failures.one_matrix(task)}"
        raise failures.out_of_memory(device, what, needed)
