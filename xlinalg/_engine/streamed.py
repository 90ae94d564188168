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

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.link import Link
from xlinalg._core.arrays import Array
from xlinalg._core.call import Layout, OutputSpec, Stack, Task
from xlinalg._core.support import submit
from xlinalg._engine import failures, plans, routing
from xlinalg._engine.operands import copy_matrices
from xlinalg._engine.plans import Plan
from xlinalg._engine.progress import progress_bar
from xlinalg._engine.resident import solve_in_chunks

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
        on_gpu, pinned = (x.map(lambda x: x[: part.batch]) for x in (self.on_gpu, self.pinned))
        plan = plan._replace(method=routing.for_chunk(link.device, plan.method, part))
        with link.stream(self.number):
            for target, source in zip(on_gpu.operands, pinned.operands, strict=True):
                link.upload(target, source)
            solve_in_chunks(link.device, plan, part, on_gpu)
            for target, source in zip(pinned.results, on_gpu.results, strict=True):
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
                for target, source in zip(stack.results, self.pinned.results, strict=True)
            ]
            for target, _ in pairs:
                # Page faults cost more than the copy, so take them while the GPU is busy.
                target.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE] = 0
            wait()
            for target, source in pairs:
                target[...] = source[: len(target)]
        stop = min(rows.stop, len(stack.status) - following)
        for target, source in zip(self.pinned.operands, stack.operands, strict=True):
            if stop > rows.start and not _is_one_matrix(source):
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

    def __init__(self, link: Link, layout: Layout, plan: Plan) -> None:
        self.task = layout.task
        while (blocks := _reserve(link, plan, _specs(layout, plan.chunk))) is None:
            if (smaller := plans.shrunk(plan)) is None:
                needed = plans.streamed_bytes(link.device, layout, plan)
                what = f"solving {failures.one_matrix(self.task)} by route {plan.method.route!r}"
                raise failures.out_of_memory(link.device, what, needed)
            plan = smaller
        self.plan = plan
        specs = _specs(layout, plan.chunk)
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
            for target, source in zip(slot.pinned.operands, stack.operands, strict=True):
                if _is_one_matrix(source):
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


def _is_one_matrix(operand: Array) -> bool:
    return math.prod(operand.shape[:-2]) == 1


def _specs(layout: Layout, chunk: int) -> Stack:
    """An `OutputSpec` in the place of each of a chunk's arrays."""
    task = layout.task
    return Stack(
        tuple(
            OutputSpec((1 if x.is_shared else chunk, *x.shape), task.dtype) for x in task.operands
        ),
        tuple(x and OutputSpec((chunk, *x.shape), x.dtype) for x in layout.per_matrix),
        OutputSpec((chunk,), np.dtype(np.uint8)),
    )


def _reserve(link: Link, plan: Plan, specs: Stack) -> list[tuple[Array, Array]] | None:
    """Blocks of GPU memory and of pinned memory for each slot, or None if they do not fit."""
    size = sum(round_up(x.size, plans.ALIGNMENT) for x in (*specs.operands, *specs.results))
    blocks = []
    try:
        for number in range(plan.slots):
            with link.stream(number):
                blocks.append((link.device.xp.empty(size, np.uint8), link.pinned(size)))
    except MemoryError:
        return None
    return blocks


def _carve(block: Array, specs: Stack) -> Stack:
    end = 0

    def take(spec: OutputSpec) -> Array:
        nonlocal end
        start, end = end, end + round_up(spec.size, plans.ALIGNMENT)
        return block[start : start + spec.size].view(spec.dtype).reshape(spec.shape)

    return specs.map(take)
