"""Solves a stack that stays on the host, by streaming it through a GPU.

Chunks take turns in a ring of slots. A slot has a stream, and a chunk's operands and results twice:
in pinned memory and on the GPU. The calling thread queues a slot's upload, solve and download.
Helper threads wait for those, copy the results out, and copy in the slot's next chunk. So the
host's copies, both transfers and the solves all overlap, and nothing grows with the stack.
"""

from __future__ import annotations

import functools
import math
import mmap
import traceback
from collections.abc import Callable
from concurrent import futures

import numpy as np

from xlinalg._gpu.device import Gpu, blocks_for, round_up
from xlinalg._gpu.link import Link
from xlinalg._problem import Array, Layout, OutputSpec, Stack, Task
from xlinalg._solve import failures, plans
from xlinalg._solve.operands import copy_matrices, is_shared
from xlinalg._solve.plans import Plan
from xlinalg._solve.progress import progress_bar
from xlinalg._solve.resident import solve_in_chunks
from xlinalg._support import submit

_PIECE_BYTES = 2**21  # Less is not worth another thread.
_MOST_THREADS = 16


@functools.cache
def _helpers() -> futures.ThreadPoolExecutor:
    return futures.ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="xlinalg-copy")


class _Slot:
    def __init__(self, link: Link, number: int, on_gpu: Stack, pinned: Stack) -> None:
        self.link, self.number, self.on_gpu, self.pinned = link, number, on_gpu, pinned
        self.copies: list[futures.Future[None]] = []

    def queue(self, plan: Plan, part: Task) -> Callable[[], None]:
        """Queue the chunk that lies in pinned memory, and return what waits for its results."""
        link = self.link
        on_gpu, pinned = (
            Stack(*(x if x is None else x[: part.batch] for x in stack))
            for stack in (self.on_gpu, self.pinned)
        )
        with link.stream(self.number):
            for target, source in zip(on_gpu[:2], pinned[:2], strict=True):
                if source is not None:
                    link.upload(target, source)
            solve_in_chunks(link.device, plan, part, on_gpu)
            for target, source in zip(pinned[2:], on_gpu[2:], strict=True):
                if source is not None:
                    link.download(target, source)
            return link.mark()

    def exchange(
        self,
        stack: Stack,
        rows: range,
        wait: Callable[[], None] | None,
        solved: int,
        following: int,
    ) -> None:
        """Empty these rows into the chunk that starts at `solved`, and refill from `following`.

        `wait` is None while the slot has no results yet.
        """
        if wait is not None:
            pairs = [
                (target[solved + rows.start : solved + rows.stop], source[rows.start :])
                for target, source in zip(stack[2:], self.pinned[2:], strict=True)
                if target is not None and source is not None
            ]
            for target, _ in pairs:
                # Page faults cost more than the copy, so take them while the GPU is busy.
                target.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE] = 0
            wait()
            for target, source in pairs:
                target[...] = source[: len(target)]
        stop = min(rows.stop, len(stack.status) - following)
        for target, source in zip(self.pinned[:2], stack[:2], strict=True):
            if target is not None and stop > rows.start and not is_shared(source):
                copy_matrices(target[rows.start : stop], source, following + rows.start)

    def finish_copies(self) -> None:
        for copy in self.copies:
            copy.result()

    def abandon(self) -> None:
        """Wait until neither a helper nor the GPU uses the buffers."""
        futures.wait([copy for copy in self.copies if not copy.cancel()])
        with self.link.stream(self.number):
            self.link.mark()()


class Pipeline:
    """Reserves its memory when it is made, so that a lack of it shows before any work."""

    def __init__(self, link: Link, layout: Layout, plan: Plan, b: Array | None) -> None:
        self.task = layout.task
        shares_b = b is not None and is_shared(b)
        while (blocks := _reserve(link, plan, _specs(layout, plan.chunk, shares_b))) is None:
            if (smaller := plans.shrunk(plan)) is None:
                needed = plans.streamed_bytes(link.device, layout, plan)
                what = f"solving {failures.one_matrix(self.task)} by route {plan.route.name!r}"
                raise failures.out_of_memory(link.device, what, needed)
            plan = smaller
        self.plan = plan
        specs = _specs(layout, plan.chunk, shares_b)
        self.slots = [
            _Slot(link, number, _carve(on_gpu, specs), _carve(pinned, specs))
            for number, (on_gpu, pinned) in enumerate(blocks)
        ]
        pieces = min(
            min(plans.usable_cores(), _MOST_THREADS) // plan.slots,
            len(blocks[0][0]) // _PIECE_BYTES,
        )
        step = blocks_for(plan.chunk, max(1, pieces))
        self.pieces = [
            range(row, min(row + step, plan.chunk)) for row in range(0, plan.chunk, step)
        ]

    def run(self, stack: Stack) -> None:
        """Fill the results and statuses of a stack on the host."""
        try:
            self._run(stack)
        except BaseException as error:
            for slot in self.slots:
                slot.abandon()
            # A notebook keeps the traceback of Ctrl-C, which must not keep the buffers.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            for slot in self.slots:
                del slot.on_gpu, slot.pinned

    def _run(self, stack: Stack) -> None:
        task, chunk = self.task, self.plan.chunk
        lap = chunk * len(self.slots)
        for number, slot in enumerate(self.slots):
            for target, source in zip(slot.pinned[:2], stack[:2], strict=True):
                if source is not None and is_shared(source):
                    copy_matrices(target, source, 0)
            self._start_copies(slot, stack, None, 0, number * chunk)
        with progress_bar(task) as advance:
            # One lap beyond the end collects the last results.
            for start in range(0, task.batch + lap, chunk):
                slot = self.slots[start // chunk % len(self.slots)]
                slot.finish_copies()
                if start >= lap:
                    advance(min(chunk, task.batch - (start - lap)))
                if start < task.batch:
                    part = task._replace(batch=min(chunk, task.batch - start))
                    self._start_copies(slot, stack, slot.queue(self.plan, part), start, start + lap)

    def _start_copies(
        self,
        slot: _Slot,
        stack: Stack,
        wait: Callable[[], None] | None,
        solved: int,
        following: int,
    ) -> None:
        if len(self.slots) == len(self.pieces) == 1:
            slot.exchange(stack, self.pieces[0], wait, solved, following)
            return
        slot.copies = []
        for rows in self.pieces:
            slot.copies.append(
                submit(_helpers(), slot.exchange, stack, rows, wait, solved, following)
            )


def _specs(layout: Layout, chunk: int, shares_b: bool) -> list[OutputSpec | None]:
    """The shape and dtype of each field of a chunk's `Stack`."""
    task, axes = layout.task, len(layout.batch_shape)
    results = [OutputSpec((chunk, *shape[axes:]), dtype) for shape, dtype in layout.outputs]
    b = OutputSpec((1 if shares_b else chunk, task.n, task.n), task.dtype)
    return [
        OutputSpec((chunk, task.n, task.n), task.dtype),
        b if task.problem.generalized else None,
        results[0],
        results[1] if task.problem.left else None,
        results[-1] if task.problem.right else None,
        OutputSpec((chunk,), np.dtype(np.uint8)),
    ]


def _size(spec: OutputSpec) -> int:
    return math.prod(spec.shape) * spec.dtype.itemsize


def _padded_size(spec: OutputSpec | None) -> int:
    return 0 if spec is None else round_up(_size(spec), plans.ALIGNMENT)


def _reserve(
    link: Link, plan: Plan, specs: list[OutputSpec | None]
) -> list[tuple[Array, Array]] | None:
    """Blocks of GPU memory and of pinned memory for each slot, or None if they do not fit."""
    device: Gpu = link.device
    blocks, size = [], sum(map(_padded_size, specs))
    try:
        for number in range(plan.slots):
            with link.stream(number):
                blocks.append((device.xp.empty(size, np.uint8), link.pinned(size)))
    except MemoryError:
        return None
    return blocks


def _carve(block: Array, specs: list[OutputSpec | None]) -> Stack:
    fields: list[Array] = []
    offset = 0
    for spec in specs:
        if spec is None:
            fields.append(None)
        else:
            fields.append(block[offset : offset + _size(spec)].view(spec.dtype).reshape(spec.shape))
        offset += _padded_size(spec)
    return Stack(*fields)
