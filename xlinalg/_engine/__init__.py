"""Carries out a call: picks the device and the method, solves in chunks, settles the failures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.link import Link
from xlinalg._core.arrays import Array
from xlinalg._core.call import Layout
from xlinalg._core.decomposition import Shortcut
from xlinalg._engine import failures, first_call, operands, plans, resident, streamed
from xlinalg._engine.routing import Device
from xlinalg._engine.settle import settle

_UPLOAD_BYTES = 2**26


def solve(
    device: Device,
    layout: Layout,
    arrays: tuple[Array, ...],
    outputs: Sequence[Array] | None = None,
) -> tuple[Array, ...]:
    """Solve NumPy or CuPy operands that live on `device`, in any strides and supported dtype.

    The work is done where the call's `device` says, and the results come back to `device`.
    `outputs`, C-contiguous and as the layout describes them, are allocated unless given. Given
    ones may have their batch axes joined into one, and be followed by room for the statuses.
    """
    if layout.task.call.device is not None:
        target, link = plans.destination(device, layout.task.call)
        if device is not None and target is not device:
            return _solve_through_host(device, link, layout, arrays, outputs)
        if link is not None:
            return _solve_streamed(link, layout, arrays, outputs)
    return _solve_resident(device, layout, arrays, outputs)


def shortcut(layout: Layout) -> Shortcut | None:
    """The short way for one operand on the host, if the method has one. It reports no failure."""
    task = layout.task
    if task.is_empty or task.call.progress or task.call.device not in (None, "cpu"):
        return None
    return plans.resident_plan(None, task, False).method.shortcut(layout)


def _solve_resident(
    device: Device, layout: Layout, arrays: tuple[Array, ...], outputs: Sequence[Array] | None
) -> tuple[Array, ...]:
    xp: Any = np if device is None else device.xp
    task = layout.task
    if len(arrays) == 1:
        whole, must_copy = arrays, not operands.is_ready(arrays[0], task)
    else:
        whole = operands.broadcast(xp, layout, arrays)
        must_copy = not all(operands.is_ready(array, task) for array in whole)
    is_captured = device is not None and device.is_capturing()
    if device is not None and is_captured:
        plan = plans.captured_plan(device, task, must_copy)
    else:
        plan = plans.resident_plan(device, task, must_copy)
    if task.is_empty:
        return _results_of_nothing(device, layout, outputs)
    if device is not None and not plan.method.on_gpu:
        failures.announce_fallback(device, task)
        return _solve_through_host(device, None, layout, arrays, outputs)

    outputs, status = _allocate(device, layout, outputs)
    if device is not None and not is_captured:
        first_call.prepare(device, task)
    stack = operands.flat_stack(layout, whole, outputs, status)
    if must_copy or not resident.solve_at_once(device, plan, task, stack):
        resident.solve(device, plan, task, stack)
    if device is None:
        if failures.settle_on_host(task, stack):
            raise failures.failure(layout, status)
    elif settle(device, task, stack):
        raise failures.failure(layout, device.to_host(status))
    return tuple(outputs)


def _solve_streamed(
    link: Link, layout: Layout, arrays: tuple[Array, ...], outputs: Sequence[Array] | None
) -> tuple[Array, ...]:
    task = layout.task
    with link.selected():
        plan = plans.streamed_plan(link.device, layout, link.device.free_bytes())
        if task.is_empty:
            return _results_of_nothing(None, layout, outputs)
        if not plan.method.on_gpu:
            failures.announce_fallback(link.device, task)
            return _solve_resident(None, layout, arrays, outputs)
        arrays = operands.broadcast(np, layout, arrays)
        pipeline = streamed.Pipeline(link, layout, plan)
        outputs, status = _allocate(None, layout, outputs)
        stack = operands.flat_stack(layout, arrays, outputs, status)
        pipeline.run(stack)
    if failures.settle_on_host(task, stack):
        raise failures.failure(layout, status)
    return tuple(outputs)


def _solve_through_host(
    home: Gpu,
    link: Link | None,
    layout: Layout,
    arrays: tuple[Array, ...],
    outputs: Sequence[Array] | None,
) -> tuple[Array, ...]:
    """Solve a GPU's arrays on the host, or on the other GPU behind `link`."""
    outputs, _ = _allocate(home, layout, outputs)
    arrays = tuple(map(home.to_host, arrays))
    if link is None:
        results = _solve_resident(None, layout, arrays, None)
    else:
        results = _solve_streamed(link, layout, arrays, None)
    for output, result in zip(outputs, results, strict=True):
        # In pieces, since each passes through a temporary array on the GPU.
        target, source = output.reshape(-1), result.reshape(-1)
        step = _UPLOAD_BYTES // source.itemsize
        for start in range(0, len(source), step):
            target[start : start + step] = home.xp.asarray(source[start : start + step])
    return tuple(outputs)


def _results_of_nothing(
    device: Device, layout: Layout, outputs: Sequence[Array] | None
) -> tuple[Array, ...]:
    """A count of an empty matrix's eigenvalues, say, is not itself empty."""
    outputs, _ = _allocate(device, layout, outputs)
    for output in outputs:
        if output.size:
            output.fill(0)
    return tuple(outputs)


def _allocate(
    device: Device, layout: Layout, outputs: Sequence[Array] | None = None
) -> tuple[Sequence[Array], Array]:
    """The outputs, unless they are given, and a status for each matrix."""
    empty: Any = np.empty if device is None else device.xp.empty
    task = layout.task
    if outputs and len(outputs) > len(layout.outputs):
        return outputs[:-1], outputs[-1]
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
        f"the result for shape {(*layout.batch_shape, task.m, task.n)}",
        task.batch + sum(spec.size for spec in missing),
        '. A NumPy array passed with device="cuda" is solved a chunk at a time.',
    )
