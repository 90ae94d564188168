"""Solves a stack on the device where it lies, in chunks that bound the workspace."""

from __future__ import annotations

from typing import Any

import numpy as np

from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Stack, Task
from xlinalg._engine import failures, routing
from xlinalg._engine.operands import chunk_of, is_ready
from xlinalg._engine.plans import Plan, workspace
from xlinalg._engine.progress import Advance, progress_bar
from xlinalg._engine.routing import Device


def solve_at_once(device: Device, plan: Plan, task: Task, stack: Stack) -> bool:
    """The short way for contiguous operands, which a small call notices. False if it cannot."""
    if plan.chunk < task.batch or task.call.progress:
        return False
    operands = [x if x.ndim == 3 else x.reshape(-1, *x.shape[-2:]) for x in stack.operands]
    try:
        plan.method.solve(device, task, Stack(tuple(operands), stack.outputs, stack.status))
    except MemoryError:
        return False
    return True


def solve(device: Device, plan: Plan, task: Task, stack: Stack) -> None:
    """Fill the results and statuses. The operands may have any batch shape, strides and dtype."""
    if task.call.progress:
        with progress_bar(task) as advance:
            solve_in_chunks(device, plan, task, stack, advance)
    elif plan.chunk < task.batch and task.n > SMALL_ORDER and task.call.raising_statuses:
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
        part, method = task, plan.method
        if count < task.batch:
            part = task._replace(batch=count)
            method = routing.for_chunk(device, method, part)
        try:
            method.solve(device, part, chunk_of(xp, part, stack, start))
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
        needed = workspace(
            device, plan.method, task._replace(batch=1), not is_ready(stack.operands[0], task)
        )
        what = f"the workspace of route {plan.method.route!r} for {failures.one_matrix(task)}"
        raise failures.out_of_memory(device, what, needed)
