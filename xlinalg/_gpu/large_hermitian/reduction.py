"""Reduction to real tridiagonal form: in panels until the rest fits on the chip, then there."""

from __future__ import annotations

import bisect
import functools
from typing import NamedTuple

import numpy as np

from xlinalg._gpu.device import DeviceFacts, Gpu, blocks_for
from xlinalg._gpu.large_hermitian.launching import PACK_BYTES, Crews, round_up
from xlinalg._problem import Array, Stack, Task

_TILE = 32
_LOAD_THREADS = 256
_PANEL_SHARED_BYTES = 4096
_RESIDENT_HEADER_BYTES = 32 + 16 * 32


class Tuning(NamedTuple):
    panel: int = 16
    panel_threads: int = 256
    panel_blocks: int = 2
    """Blocks on a processor. One can stream its tiles while another waits at a barrier."""
    crew_rows: int = 8
    """The fewest rows that are worth a block of a crew."""
    crew_threads: int = 512
    lone_rows: int = 2
    lone_threads: float = 1
    lone_bytes: int = 160 * 1024
    """A crew hands a matrix of this size to one block, whose barriers are cheaper."""


TUNING = Tuning()


class Reduced(NamedTuple):
    """Q^H (2^exponent A) Q is tridiagonal, and Q is the product of the reflectors."""

    reflectors: Array
    """Of shape (batch, columns, ld): reflector k is the first k entries of column k."""
    tau: Array
    d: Array
    e: Array
    exponents: Array


class _Resident(NamedTuple):
    """One launch of reduce_resident.cuh, which takes a matrix from `order` down to `stop`."""

    order: int
    stop: int
    crew: int
    threads: int
    row_lanes: int
    rows_at_once: int


class _Plan(NamedTuple):
    ld: int
    columns: int
    panel_crew: int
    """Zero where the matrices fit on the chip from the start."""
    launches: tuple[_Resident, ...]


def _resident_bytes(order: int, crew: int, itemsize: int, rows_at_once: int = 4) -> int:
    rows = round_up(blocks_for(order - 1, crew), rows_at_once) + (5 if crew == 1 else 3)
    return _RESIDENT_HEADER_BYTES + rows * round_up((order - 1) * itemsize, PACK_BYTES)


def _capacity(shared_bytes: int, crew: int, itemsize: int) -> int:
    """The largest order that a crew holds."""
    return bisect.bisect(
        range(1, 2**13), shared_bytes, key=lambda order: _resident_bytes(order, crew, itemsize)
    )


def _crew_launch(order: int, stop: int, crew: int) -> _Resident:
    rows = blocks_for(order - 1, crew)
    row_lanes = 32 if rows <= 32 else 16 if rows <= 64 else 8
    return _Resident(order, stop, crew, TUNING.crew_threads, row_lanes, 1 if rows <= 8 else 2)


def _lone_launches(facts: DeviceFacts, task: Task, order: int) -> list[_Resident]:
    if task.batch <= facts.processors:
        return [
            _Resident(
                order,
                1,
                1,
                int(TUNING.lone_threads * (512 if order > 65 else 256)),
                8,
                TUNING.lone_rows,
            )
        ]
    # A long stack starts afresh as its matrices shrink, so that more of them share a processor.
    launches = []
    while order > 1:
        stop = next((size for size in (161, 113, 65) if size < 0.8 * order), 1)
        size = _resident_bytes(order, 1, task.dtype.itemsize)
        threads = 512 if 2 * size > facts.shared_bytes else 256 if order > 81 else 64
        launches.append(
            _Resident(order, stop, 1, int(TUNING.lone_threads * threads), 8, TUNING.lone_rows)
        )
        order = stop
    return launches


@functools.lru_cache(maxsize=1024)
def _plan(facts: DeviceFacts, task: Task) -> _Plan:
    n, itemsize = task.n, task.dtype.itemsize
    crew = max(1, facts.processors // task.batch)
    order = min(n, _capacity(facts.shared_bytes, crew, itemsize))
    lone_order = _capacity(facts.shared_bytes, 1, itemsize)
    launches = []
    if order > lone_order:
        stop = min(lone_order, _capacity(TUNING.lone_bytes, 1, itemsize))
        needed = max(2, blocks_for(order, TUNING.crew_rows))
        if _capacity(facts.shared_bytes, needed, itemsize) >= order:
            crew = min(crew, needed)
        launches.append(_crew_launch(order, stop, crew))
    launches += _lone_launches(facts, task, launches[0].stop if launches else order)
    if order == n:
        return _Plan(round_up(n, PACK_BYTES // itemsize), n, 0, tuple(launches))
    ld = round_up(n, _TILE)
    useful_blocks = blocks_for(ld * ld // (2 * _TILE**2), TUNING.panel_threads // 32)
    panel_crew = min(useful_blocks, TUNING.panel_blocks * facts.processors // task.batch)
    return _Plan(ld, ld, max(1, panel_crew), tuple(launches))


def _scratch_scalars(plan: _Plan) -> int:
    """For each matrix. The launches use it one after another."""
    if plan.panel_crew:
        vectors = 1 + TUNING.panel + plan.ld // _TILE
        return round_up(vectors * plan.ld + 2 * TUNING.panel + 3 + plan.panel_crew, _TILE)
    return 4 * plan.ld if plan.launches[0].crew > 1 else 0


def result_bytes(facts: DeviceFacts, task: Task) -> int:
    plan = _plan(facts, task)
    scalars, reals = plan.ld * plan.columns + task.n, 2 * task.n
    return task.batch * (scalars * task.dtype.itemsize + reals * task.real_dtype.itemsize + 4)


def scratch_bytes(facts: DeviceFacts, task: Task) -> int:
    return task.batch * _scratch_scalars(_plan(facts, task)) * task.dtype.itemsize


def reduce(device: Gpu, task: Task, stack: Stack, crews: Crews) -> Reduced:
    """Also sets each matrix's status, and replaces one that is not finite by zeros."""
    xp, n, batch = device.xp, task.n, task.batch
    plan = _plan(device.facts, task)
    reduced = Reduced(
        xp.empty((batch, plan.columns, plan.ld), task.dtype),
        xp.empty((batch, n), task.dtype),
        xp.empty((batch, n), task.real_dtype),
        xp.empty((batch, n), task.real_dtype),
        xp.empty(batch, np.int32),
    )
    _load(device, task, plan, stack, reduced, crews)
    stride = _scratch_scalars(plan)
    scratch = xp.empty(batch * stride, task.dtype) if stride else None
    matrices = (reduced.reflectors, plan.ld * plan.columns, plan.ld, n)
    results = (reduced.d, reduced.e, reduced.tau)

    if crew := plan.panel_crew:
        kernel = device.kernel(
            "reduce_panels",
            "reduce_panels",
            task.dtype,
            cooperative=crew > 1,
            THREADS=TUNING.panel_threads,
            BLOCKS_PER_PROCESSOR=TUNING.panel_blocks,
            PANEL=TUNING.panel,
        )
        stop = plan.launches[0].order
        arguments = (*matrices, stop, *results, scratch, stride, *crews.arguments(crew))
        kernel(batch * crew, TUNING.panel_threads, *arguments, shared_bytes=_PANEL_SHARED_BYTES)

    for order, stop, crew, threads, row_lanes, rows_at_once in plan.launches:
        kernel = device.kernel(
            "reduce_resident",
            "reduce_resident",
            task.dtype,
            cooperative=crew > 1,
            ALONE=int(crew == 1),
            THREADS=threads,
            ENTRIES=blocks_for(order - 1, threads),
            ROW_LANES=row_lanes,
            ROWS_AT_ONCE=rows_at_once,
        )
        arguments = (*matrices, order, stop, *results, scratch, *crews.arguments(crew))
        shared_bytes = _resident_bytes(order, crew, task.dtype.itemsize, rows_at_once)
        kernel(batch * crew, threads, *arguments, shared_bytes=shared_bytes)
    return reduced


def _load(
    device: Gpu, task: Task, plan: _Plan, stack: Stack, reduced: Reduced, crews: Crews
) -> None:
    wanted = task.n // 8 if task.n > 64 else 1
    crew = max(1, min(wanted, 4 * device.facts.processors // task.batch))
    kernel = device.kernel(
        "load_hermitian", "load_hermitian", task.dtype, cooperative=crew > 1, THREADS=_LOAD_THREADS
    )
    source = (stack.a, task.n, int(task.problem.lower))
    copy = (reduced.reflectors, plan.ld, plan.columns, reduced.exponents, stack.status)
    peaks = reduced.d  # not yet in use
    arguments = (*source, *copy, peaks, *crews.arguments(crew))
    kernel(task.batch * crew, _LOAD_THREADS, *arguments, shared_bytes=_LOAD_THREADS // 2)
