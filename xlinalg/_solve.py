"""Flattens the batch, runs the chosen route in chunks, and settles the failures."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xlinalg import _routes
from xlinalg._gpu.settle import settle
from xlinalg._problem import Array, Layout, Stack, Status, Task
from xlinalg._results import FallbackWarning, LinAlgError, failure_error
from xlinalg._routes import Device, Route

_SMALL_WORKSPACE = 240 * 10**6
_SMALL_ORDER = 32


class _Plan(NamedTuple):
    route: Route
    chunk: int
    """The most matrices solved at once."""


def solve(
    device: Device,
    layout: Layout,
    a: Array,
    b: Array | None,
    outputs: Sequence[Array] | None = None,
) -> tuple[Array, ...]:
    """Solve NumPy or CuPy operands that live on `device`, in any strides and supported dtype.

    `outputs`, C-contiguous and as the layout describes them, are allocated unless given.
    """
    xp: Any = np if device is None else device.xp
    task = layout.task
    if outputs is None:
        outputs = [xp.empty(shape, dtype) for shape, dtype in layout.outputs]
    must_copy = not _is_ready(a, task) or (b is not None and not _is_ready(b, task))
    plan = _plan(device, task, must_copy)
    if plan.route.waits and device is not None and device.is_capturing():
        plan = _plan(device, task, must_copy, may_wait=False)
    if task.batch == 0 or task.n == 0:
        return tuple(outputs)

    stack = _flatten(xp, layout, a, b, outputs)
    if device is not None and not plan.route.on_gpu:
        _announce_fallback(device, task)
        on_host = solve(None, layout, device.to_host(a), b if b is None else device.to_host(b))
        for output, result in zip(outputs, on_host, strict=True):
            output[...] = xp.asarray(result)
        return tuple(outputs)

    _solve_in_chunks(device, plan, task, stack)
    if _settle_on_host(task, stack) if device is None else settle(device, task, stack):
        raise _failure(layout, stack.status if device is None else device.to_host(stack.status))
    return tuple(outputs)


def _is_ready(operand: Array, task: Task) -> bool:
    return bool(operand.dtype == task.dtype and operand.flags.c_contiguous)


@functools.lru_cache(maxsize=1024)
def _plan(device: Device, task: Task, must_copy: bool, may_wait: bool = True) -> _Plan:
    route = _routes.choose(device, task, may_wait=may_wait)
    if task.batch == 0 or task.n == 0:
        return _Plan(route, 0)
    budget = _SMALL_WORKSPACE
    if device is not None and task.n > _SMALL_ORDER:
        budget = max(budget, device.facts.total_bytes // 4)
    copy_bytes = must_copy * (1 + task.problem.generalized) * task.matrix_bytes
    chunks, chunk = 1, task.batch
    while chunk > 1:
        needed = route.workspace(device, task._replace(batch=chunk)) + chunk * copy_bytes
        if needed <= budget:
            break
        chunks = max(chunks + 1, chunks * needed // budget)
        chunk = -(-task.batch // chunks)
    return _Plan(route, chunk)


def _flatten(xp: Any, layout: Layout, a: Array, b: Array | None, outputs: Sequence[Array]) -> Stack:
    task, batch_shape = layout.task, layout.batch_shape
    n = task.n
    if b is not None:
        a = xp.broadcast_to(a, (*batch_shape, n, n))
        b = (b if b.size == n * n else xp.broadcast_to(b, a.shape)).reshape(-1, n, n)
    if len(batch_shape) != 1:
        a = a.reshape(-1, n, n)
        outputs = [out.reshape(task.batch, *out.shape[len(batch_shape) :]) for out in outputs]
    left = outputs[1] if task.problem.left else None
    right = outputs[-1] if task.problem.right else None
    return Stack(a, b, outputs[0], left, right, xp.empty(task.batch, np.uint8))


def _solve_in_chunks(device: Device, plan: _Plan, task: Task, stack: Stack) -> None:
    start, chunk = 0, plan.chunk
    while start < task.batch:
        count = min(chunk, task.batch - start)
        part = task if count == task.batch else task._replace(batch=count)
        try:
            plan.route.solve(device, part, _ready_part(device, part, stack, start))
        except MemoryError:
            if count > 1:
                # Asking the allocator is the one test that also holds for capped or shared pools.
                chunk = count // 2
                continue
            if device is None:
                raise
            raise MemoryError(
                f"solving one {task.n} x {task.n} {task.dtype} matrix by route {plan.route.name!r} "
                f"needs {plan.route.workspace(device, part):,} bytes of workspace, and "
                f"{device.label} has {device.free_bytes():,} bytes free"
            ) from None
        start += count


def _ready_part(device: Device, part: Task, stack: Stack, start: int) -> Stack:
    """The chunk from `start`, with its operands contiguous and in the solving dtype."""
    xp: Any = np if device is None else device.xp
    if part.batch != len(stack.a):
        span = slice(start, start + part.batch)
        stack = Stack(*(x if x is None or len(x) == 1 else x[span] for x in stack))
    if not _is_ready(stack.a, part):
        stack = stack._replace(a=xp.ascontiguousarray(stack.a, part.dtype))
    if stack.b is not None and not _is_ready(stack.b, part):
        stack = stack._replace(b=xp.ascontiguousarray(stack.b, part.dtype))
    return stack


def _settle_on_host(task: Task, stack: Stack) -> bool:
    if not stack.status.any():
        return False
    failed = stack.status != Status.SOLVED
    for result in (stack.values, stack.left, stack.right):
        if result is not None:
            result.view(task.real_dtype)[failed] = np.nan
    return bool(((task.problem.raising_statuses >> stack.status) & 1).any())


def _failure(layout: Layout, status: Array) -> LinAlgError:
    status = status.reshape(layout.batch_shape)
    failures = {
        reason: [tuple(index) for index in np.argwhere(status == reason).tolist()]
        for reason in Status
        if layout.task.problem.raising_statuses >> reason & 1
    }
    return failure_error({reason: indices for reason, indices in failures.items() if indices})


def _announce_fallback(device: Device, task: Task) -> None:
    if task.problem.route is not None:
        return
    kind = "Hermitian" if task.problem.hermitian else "general"
    reasons = "; ".join(
        f"{route.name} {reason}"
        for route, reason in _routes.verdicts(device, task)
        if route.matrices == kind
    )
    message = f"no GPU route serves this call ({reasons})"
    if os.environ.get("XLINALG_STRICT") == "1":
        raise RuntimeError(f"{message}, and XLINALG_STRICT=1 forbids solving it on the host")
    warnings.warn(f"{message}, so it is solved on the host", FallbackWarning, stacklevel=2)
