"""Decides where a call is solved, by which method, and in chunks of what size."""

from __future__ import annotations

import functools
from typing import NamedTuple

from xlinalg._backends.cpu.threads import core_count
from xlinalg._backends.gpu import link
from xlinalg._backends.gpu.device import Gpu, blocks_for, pinned_size
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Call, Layout, Task
from xlinalg._core.decomposition import Method
from xlinalg._engine import routing
from xlinalg._engine.routing import Device

_SMALL_WORKSPACE = 240 * 10**6
_PROGRESS_STEPS = 100
# Work is counted as n^3 a matrix, plus the fixed cost of one, in the same unit.
_MATRIX_WORK = 6**3
_CORE_WORK_PER_CHUNK = 2**27  # Keeps Ctrl-C waiting for about a second.
_CORE_WORK_PER_STEP = 2**21
_PROCESSOR_WORK_PER_STEP = 2**22

# Operands and results together. Chunks are small, so that copies and solves soon overlap,
# and grow when the matrices are so large that few of them would leave the GPU idle.
_STREAMED_CHUNK_BYTES = 2**25
_STREAMED_CHUNK_LIMIT = 2**29
_PINNED_LIMIT = 2**30
ALIGNMENT = 256
"""Of each array in a chunk."""
_PADDING = 8 * ALIGNMENT
_MOST_SLOTS = 8  # CUDA maps streams onto 8 hardware queues.


class Plan(NamedTuple):
    method: Method
    chunk: int
    """The most matrices solved at once."""
    slots: int = 1
    """The most chunks under way at once."""


@functools.cache
def usable_cores() -> int:
    return core_count()


def destination(home: Device, call: Call) -> tuple[Device, link.Link | None]:
    """The device that should solve arrays on `home`, with its link if it is another GPU."""
    if call.device is None:
        return home, None
    kind, _, number = call.device.partition(":")
    if kind == "cpu":
        return None, None
    if not any(method.on_gpu for method in routing.candidates(call)):
        raise ValueError(
            f"route {call.route!r} cannot serve this call: it runs on the host, "
            f"and device={call.device!r} asks for a GPU"
        )
    if home is not None and not number:
        return home, None
    found = link.link_to(int(number) if number else None)
    return (home, None) if found.device is home else (found.device, found)


@functools.lru_cache(maxsize=1024)
def resident_plan(device: Device, task: Task, must_copy: bool, may_wait: bool = True) -> Plan:
    """For arrays that are on `device` already. `must_copy` counts operands made contiguous."""
    method = routing.choose(device, task, may_wait=may_wait)
    if task.is_empty or (device is not None and not method.on_gpu):
        return Plan(method, 0)
    budget, chunk = _SMALL_WORKSPACE, task.batch
    work = task.m * task.n * min(task.m, task.n) + _MATRIX_WORK
    if device is None:
        least_step = usable_cores() * blocks_for(_CORE_WORK_PER_STEP, work)
        chunk = min(chunk, usable_cores() * blocks_for(_CORE_WORK_PER_CHUNK, work))
        if task.n > SMALL_ORDER:
            one_each = task._replace(batch=min(task.batch, usable_cores()))
            budget = max(budget, workspace(None, method, one_each, must_copy))
    else:
        least_step = device.facts.processors * blocks_for(_PROCESSOR_WORK_PER_STEP, work)
        if task.n > SMALL_ORDER:
            budget = max(budget, device.facts.total_bytes // 4)
    if task.call.progress:
        chunk = min(chunk, max(least_step, blocks_for(task.batch, _PROGRESS_STEPS)))

    chunks = blocks_for(task.batch, chunk)
    while chunk > 1:
        needed = workspace(device, method, task._replace(batch=chunk), must_copy)
        if needed <= budget:
            break
        chunks = max(chunks + 1, chunks * needed // budget)
        chunk = blocks_for(task.batch, chunks)
    return Plan(method, chunk)


def captured_plan(device: Gpu, task: Task, must_copy: bool) -> Plan:
    """For a stream that is being recorded into a graph, where nothing may wait for the GPU."""
    if task.call.raising_statuses:
        raise RuntimeError(
            'a CUDA graph cannot wait to learn whether a matrix failed: pass errors="nan"'
        )
    # Before any plan: merely asking a vendor's library for its workspace can ruin the capture.
    method = routing.choose(device, task, may_wait=False)
    if method.waits:
        raise RuntimeError(
            f"route {method.route!r} waits for the GPU, so a CUDA graph cannot capture it"
        )
    return resident_plan(device, task, must_copy, may_wait=False)


def workspace(device: Device, method: Method, part: Task, must_copy: bool) -> int:
    method = routing.for_chunk(device, method, part)
    return method.workspace(device, part) + must_copy * part.batch * part.operand_bytes


def staged_bytes(layout: Layout) -> int:
    """What one matrix takes on the way to the GPU and back: operands, results and status."""
    return layout.task.operand_bytes + sum(x.size for x in layout.per_matrix if x) + 1


def streamed_bytes(device: Gpu, layout: Layout, plan: Plan) -> int:
    """The GPU memory that streaming by this plan takes."""
    scratch = workspace(device, plan.method, layout.task._replace(batch=plan.chunk), False)
    return plan.slots * (plan.chunk * staged_bytes(layout) + scratch)


def streamed_plan(device: Gpu, layout: Layout, free_bytes: int) -> Plan:
    """For arrays on the host, and a GPU with so much memory free."""
    task = layout.task
    method = routing.choose(device, task)
    if task.is_empty or not method.on_gpu:
        return Plan(method, 0)
    each = staged_bytes(layout)
    busy = min(device.facts.processors, (_STREAMED_CHUNK_LIMIT - _PADDING) // each)
    chunk = min(task.batch, max(1, busy, max(0, _STREAMED_CHUNK_BYTES - _PADDING) // each))
    pinned = pinned_size(chunk * each + _PADDING)
    slots = min(max(2, _PINNED_LIMIT // pinned), max(3, usable_cores()), _MOST_SLOTS)
    plan = Plan(method, chunk, min(slots, blocks_for(task.batch, chunk)))
    # The other half is left to fragmentation and to whatever else runs on the GPU.
    while streamed_bytes(device, layout, plan) > free_bytes // 2 and (smaller := shrunk(plan)):
        plan = smaller
    return plan


def shrunk(plan: Plan) -> Plan | None:
    """A streamed plan that needs less memory. Three slots, which overlap fully, go last."""
    if plan.slots > 3:
        return plan._replace(slots=max(3, plan.slots // 2))
    if plan.chunk > 1:
        return plan._replace(chunk=plan.chunk // 2)
    return plan._replace(slots=plan.slots - 1) if plan.slots > 1 else None
