"""Sees operands of any batch shape and strides as a flat stack, a chunk at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from xlinalg._problem import Array, Layout, Stack, Task


def is_ready(operand: Array, task: Task) -> bool:
    """Whether a solver can read the operand where it lies."""
    return bool(operand.dtype == task.dtype and operand.flags.c_contiguous)


def broadcast(xp: Any, layout: Layout, a: Array, b: Array) -> tuple[Array, Array]:
    """Views of the whole batch shape, except that a `b` shared by all gets shape (1, n, n)."""
    n = layout.task.n
    shape = (*layout.batch_shape, n, n)
    a = a if a.shape == shape else xp.broadcast_to(a, shape)
    if b.size == n * n:
        return a, b.reshape(1, n, n)
    return a, b if b.shape == shape else xp.broadcast_to(b, shape)


def flat_stack(
    layout: Layout, a: Array, b: Array | None, outputs: Sequence[Array], status: Array
) -> Stack:
    """The results get one batch axis. The operands keep theirs: joining them might copy."""
    task, axes = layout.task, len(layout.batch_shape)
    if outputs[0].ndim != 2 + task.problem.homogeneous:
        outputs = [out.reshape(task.batch, *out.shape[axes:]) for out in outputs]
    left = outputs[1] if task.problem.left else None
    right = outputs[-1] if task.problem.right else None
    return Stack(a, b, outputs[0], left, right, status)


def is_shared(operand: Array) -> bool:
    return bool(operand.size == operand.shape[-1] ** 2)


def chunk_of(xp: Any, part: Task, stack: Stack, start: int) -> Stack:
    """What a solver is handed for `part.batch` matrices from `start`."""
    a, b, *results = stack
    if part.batch != len(stack.status):
        results = [x if x is None else x[start : start + part.batch] for x in results]
    if b is not None:
        b = _take(xp, part, b, 0, 1) if is_shared(b) else _take(xp, part, b, start, part.batch)
    return Stack(_take(xp, part, a, start, part.batch), b, *results)


def _take(xp: Any, task: Task, operand: Array, start: int, count: int) -> Array:
    if is_ready(operand, task):
        if operand.ndim != 3:
            operand = operand.reshape(-1, task.n, task.n)
        return operand if count == len(operand) else operand[start : start + count]
    copy = xp.empty((count, task.n, task.n), task.dtype)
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
