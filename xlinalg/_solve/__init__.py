"""Carries out a call: picks the device and the route, solves in chunks, settles the failures."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlinalg._gpu.device import Gpu
from xlinalg._gpu.link import Link
from xlinalg._gpu.settle import settle
from xlinalg._problem import Array, Layout
from xlinalg._routes import Device
from xlinalg._solve import failures, operands, plans, resident, streamed

_UPLOAD_BYTES = 2**26


def solve(
    device: Device,
    layout: Layout,
    a: Array,
    b: Array | None,
    outputs: Sequence[Array] | None = None,
) -> tuple[Array, ...]:
    """Solve NumPy or CuPy operands that live on `device`, in any strides and supported dtype.

    The work is done where the problem's `device` says, and the results come back to `device`.
    `outputs`, C-contiguous and as the layout describes them, are allocated unless given. Given
    ones may have their batch axes joined into one.
    """
    if layout.task.problem.device is not None:
        target, link = plans.destination(device, layout.task.problem)
        if device is not None and target is not device:
            return _solve_through_host(device, link, layout, a, b, outputs)
        if link is not None:
            return _solve_streamed(link, layout, a, b, outputs)
    return _solve_resident(device, layout, a, b, outputs)


def _solve_resident(
    device: Device, layout: Layout, a: Array, b: Array | None, outputs: Sequence[Array] | None
) -> tuple[Array, ...]:
    xp: Any = np if device is None else device.xp
    task = layout.task
    if b is None:
        must_copy = not operands.is_ready(a, task)
        whole_a, whole_b = a, b
    else:
        whole_a, whole_b = operands.broadcast(xp, layout, a, b)
        must_copy = not (operands.is_ready(whole_a, task) and operands.is_ready(whole_b, task))
    if device is not None and device.is_capturing():
        plan = plans.captured_plan(device, task, must_copy)
    else:
        plan = plans.resident_plan(device, task, must_copy)
    if task.batch == 0 or task.n == 0:
        return tuple(outputs or _allocate(device, layout)[0])
    if device is not None and not plan.route.on_gpu:
        failures.announce_fallback(device, task)
        return _solve_through_host(device, None, layout, a, b, outputs)

    outputs, status = _allocate(device, layout, outputs)
    stack = operands.flat_stack(layout, whole_a, whole_b, outputs, status)
    resident.solve(device, plan, task, stack)
    if device is None:
        if failures.settle_on_host(task, stack):
            raise failures.failure(layout, status)
    elif settle(device, task, stack):
        raise failures.failure(layout, device.to_host(status))
    return tuple(outputs)


def _solve_streamed(
    link: Link, layout: Layout, a: Array, b: Array | None, outputs: Sequence[Array] | None
) -> tuple[Array, ...]:
    task = layout.task
    with link.selected():
        plan = plans.streamed_plan(link.device, layout, link.device.free_bytes())
        if task.batch == 0 or task.n == 0:
            return tuple(outputs or _allocate(None, layout)[0])
        if not plan.route.on_gpu:
            failures.announce_fallback(link.device, task)
            return _solve_resident(None, layout, a, b, outputs)
        if b is not None:
            a, b = operands.broadcast(np, layout, a, b)
        pipeline = streamed.Pipeline(link, layout, plan, b)
        outputs, status = _allocate(None, layout, outputs)
        stack = operands.flat_stack(layout, a, b, outputs, status)
        pipeline.run(stack)
    if failures.settle_on_host(task, stack):
        raise failures.failure(layout, status)
    return tuple(outputs)


def _solve_through_host(
    home: Gpu,
    link: Link | None,
    layout: Layout,
    a: Array,
    b: Array | None,
    outputs: Sequence[Array] | None,
) -> tuple[Array, ...]:
    """Solve a GPU's arrays on the host, or on the other GPU behind `link`."""
    outputs, _ = _allocate(home, layout, outputs)
    a, b = home.to_host(a), None if b is None else home.to_host(b)
    if link is None:
        results = _solve_resident(None, layout, a, b, None)
    else:
        results = _solve_streamed(link, layout, a, b, None)
    for output, result in zip(outputs, results, strict=True):
        # In pieces, since each passes through a temporary array on the GPU.
        target, source = output.reshape(-1), result.reshape(-1)
        step = _UPLOAD_BYTES // source.itemsize
        for start in range(0, len(source), step):
            target[start : start + step] = home.xp.asarray(source[start : start + step])
    return tuple(outputs)


def _allocate(
    device: Device, layout: Layout, outputs: Sequence[Array] | None = None
) -> tuple[Sequence[Array], Array]:
    """The outputs, unless they are given, and a status for each matrix."""
    empty: Any = np.empty if device is None else device.xp.empty
    task = layout.task
    try:
        return (
            outputs or [empty(shape, dtype) for shape, dtype in layout.outputs],
            empty(task.batch, np.uint8),
        )
    except MemoryError:
        if device is None:
            raise
    # Outside the handler, so that the outputs which did fit count as free again.
    missing = () if outputs else layout.outputs
    raise failures.out_of_memory(
        device,
        f"the result for shape {(*layout.batch_shape, task.n, task.n)}",
        task.batch + sum(math.prod(shape) * dtype.itemsize for shape, dtype in missing),
        '. A NumPy array passed with device="cuda" is solved a chunk at a time.',
    )
