"""Sees operands of any batch shape and strides as a flat stack, a chunk at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from xlinalg._core.arrays import Array
from xlinalg._core.call import Layout, Stack, Task


def is_ready(operand: Array, task: Task) -> bool:
    """Whether a solver can read the operand where it lies."""
    return bool(operand.dtype == task.dtype and operand.flags.c_contiguous)


def broadcast(xp: Any, layout: Layout, operands: Sequence[Array]) -> tuple[Array, ...]:
    """Views of the whole batch shape, except that a shared operand gets a batch of one."""
    views = []
    for array, (shape, is_shared) in zip(operands, layout.task.operands, strict=True):
        whole = (*layout.batch_shape, *shape)
        if is_shared:
            views.append(array.reshape(1, *shape))
        else:
            views.append(array if array.shape == whole else xp.broadcast_to(array, whole))
    return tuple(views)


def flat_stack(
    layout: Layout, operands: tuple[Array, ...], outputs: Sequence[Array], status: Array
) -> Stack:
    """The outputs get one batch axis. The operands keep theirs: joining them might copy."""
    flat: list[Array] = []
    number = 0
    for spec in layout.per_matrix:
        output = None
        if spec is not None:
            output, number = outputs[number], number + 1
            if output.ndim != 1 + len(spec.shape):
                output = output.reshape(layout.task.batch, *spec.shape)
        flat.append(output)
    return Stack(operands, tuple(flat), status)


def chunk_of(xp: Any, part: Task, stack: Stack, start: int) -> Stack:
    """What a method is handed for `part.batch` matrices from `start`."""
    operands, outputs, status = stack
    if part.batch != len(status):
        span = slice(start, start + part.batch)
        outputs, status = tuple(x if x is None else x[span] for x in outputs), status[span]
    taken = [
        _take(xp, part, array, 0, 1)
        if operand.is_shared
        else _take(xp, part, array, start, part.batch)
        for array, operand in zip(operands, part.operands, strict=True)
    ]
    return Stack(tuple(taken), outputs, status)


def _take(xp: Any, task: Task, operand: Array, start: int, count: int) -> Array:
    if is_ready(operand, task):
        if operand.ndim != 3:
            operand = operand.reshape(-1, *operand.shape[-2:])
        return operand if count == len(operand) else operand[start : start + count]
    copy = xp.empty((count, *operand.shape[-2:]), task.dtype)
    copy_matrices(copy, operand, start)
    return copy


def copy_matrices(target: Array, source: Array, start: int) -> None:
    """Fill the contiguous stack `target` with the matrices from flat index `start` of `source`.

    A run of flat indices is a few rectangular blocks of the batch, so nothing else is touched.
    """
    if source.ndim <= 3:
        target[...] = source if source.ndim == 2 else source[start : start + len(target)]
        return
    per_row, done = math.prod(source.shape[1:-2]), 0
    while done < len(target):
        row, offset = divmod(start + done, per_row)
        rows = 0 if offset else (len(target) - done) // per_row
        if rows:
            count, block = rows * per_row, source[row : row + rows]
            target[done : done + count].reshape(block.shape)[...] = block
        else:
            count = min(per_row - offset, len(target) - done)
            copy_matrices(target[done : done + count], source[row], offset)
        done += count
