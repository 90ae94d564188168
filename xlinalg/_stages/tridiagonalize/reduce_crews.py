"""The start of the reduction of a matrix that one block cannot hold.

Panels stream the matrix through the chip. If the stack is short, a crew of blocks takes over as
soon as the rest fits their shared memory.
"""

from __future__ import annotations

import bisect

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.product import PACK_BYTES
from xlinalg._backends.gpu.schedule import Address, Argument, Module, Schedule
from xlinalg._stages.hermitian import Hermitian, Reduced
from xlinalg._stages.tridiagonalize import reduce_registers

_SURVEY_THREADS = 256

_TILE = 32
_PANEL_THREADS = 512
_PANEL_HEADER_BYTES = 2560
# What shared memory leaves of the L1 cache limits the loads in flight: with all of an H100's
# 227 KB, the panels of 16 x 2048 in complex128 take 8% longer.
_PANEL_SHARED_BYTES = 195 * 1024

_ROWS_THREADS = 512
_ROWS_HEADER_BYTES = 512
_FEWEST_ROWS = 8


def reduce(schedule: Schedule[Hermitian], reduced: Reduced) -> int:
    """Take the matrices down to an order that one block holds, and return that."""
    job = schedule.job
    n, batch = job.n, job.batch
    lone = reduce_registers.capacity(schedule)
    crew = schedule.largest_crew(batch)
    resident = _rows_capacity(schedule, crew)
    uses_rows = crew > 1 and resident > lone + _TILE
    # Panels take their steps four at a time.
    order = n - round_up(max(0, n - (resident if uses_rows else lone)), 4)

    shares = survey_shares(schedule)
    peaks = schedule.reserve(batch * shares * job.real_dtype.itemsize)
    panel_barriers = schedule.reserve_barriers(batch, crew)
    rows_barriers = schedule.reserve_barriers(batch, crew)
    survey(schedule, peaks, panel_barriers, schedule.words_since(panel_barriers))
    if order < n:
        head = (*reduced.arguments(job, n), order, peaks, shares)
        _reduce_panels(schedule, head, crew, panel_barriers)
    if not uses_rows:
        return order
    stop = reduce_registers.capacity(schedule, overflow=False)
    head = (*reduced.arguments(job, order), stop, peaks, shares)
    _reduce_rows(schedule, head, order, crew, rows_barriers)
    return stop


def survey_shares(schedule: Schedule[Hermitian]) -> int:
    """The peaks that `survey` finds for each matrix."""
    return max(1, min(schedule.job.n // 8, 4 * schedule.facts.processors // schedule.job.batch))


def survey(schedule: Schedule[Hermitian], peaks: Address, words: Address, word_count: int) -> None:
    job, shares = schedule.job, survey_shares(schedule)
    schedule.launch(
        Module("survey_hermitian", job.dtype, {"THREADS": _SURVEY_THREADS}),
        job.batch * shares,
        _SURVEY_THREADS,
        *(job.matrices, int(job.lower), job.n, peaks, shares, words, word_count),
        shared_bytes=_SURVEY_THREADS // 2,
    )


def _reduce_panels(
    schedule: Schedule[Hermitian], head: tuple[Argument, ...], crew: int, barriers: Address
) -> None:
    job, itemsize = schedule.job, schedule.job.dtype.itemsize
    side = blocks_for(job.n, _TILE)
    tiles, tile_bytes = side * (side + 1) // 2, _TILE**2 * itemsize
    crew = min(crew, blocks_for(tiles, 4))
    # A wider panel writes the matrix less often, and reads its own columns more.
    width = 32 if job.n > 2048 else 16 if job.n > 384 else 8
    room = min(schedule.facts.shared_bytes, _PANEL_SHARED_BYTES) - _PANEL_HEADER_BYTES
    cached = min(room // tile_bytes, blocks_for(tiles, crew))
    # The arrays of `Panel`: its vectors, its sums, and the tiles.
    scalars = (2 + 2 * width + side) * side * _TILE
    scalars += 512 + _TILE + round_up(2 * crew, _TILE) + tiles * _TILE**2
    defines = {"THREADS": _PANEL_THREADS, "HEADER_BYTES": _PANEL_HEADER_BYTES}
    schedule.launch(
        Module("reduce_panels", job.dtype, defines),
        job.batch * crew,
        _PANEL_THREADS,
        *(*head, crew, barriers, width, cached),
        *(schedule.reserve(job.batch * scalars * itemsize), scalars),
        shared_bytes=_PANEL_HEADER_BYTES + cached * tile_bytes,
        cooperative=crew > 1,
    )


def _rows_shared_bytes(order: int, crew: int, itemsize: int) -> int:
    rows = round_up(blocks_for(order - 1, crew), 2)
    return _ROWS_HEADER_BYTES + (rows + 3) * round_up((order - 1) * itemsize, PACK_BYTES)


def _rows_capacity(schedule: Schedule[Hermitian], crew: int) -> int:
    itemsize = schedule.job.dtype.itemsize
    return bisect.bisect(
        range(1, 2**13),
        schedule.facts.shared_bytes,
        key=lambda order: _rows_shared_bytes(order, crew, itemsize),
    )


def _reduce_rows(
    schedule: Schedule[Hermitian],
    head: tuple[Argument, ...],
    order: int,
    crew: int,
    barriers: Address,
) -> None:
    job, threads = schedule.job, _ROWS_THREADS
    useful = blocks_for(order - 1, _FEWEST_ROWS)
    if _rows_capacity(schedule, useful) >= order:
        crew = min(crew, useful)
    rows = blocks_for(order - 1, crew)
    defines = {
        "THREADS": threads,
        "ENTRIES": blocks_for(order - 1, threads),
        "ROW_LANES": 32 if rows <= threads // 16 else 16 if rows <= threads // 8 else 8,
        "ROWS_AT_ONCE": 1 if rows <= 8 else 2,
        "HEADER_BYTES": _ROWS_HEADER_BYTES,
    }
    schedule.launch(
        Module("reduce_rows", job.dtype, defines),
        job.batch * crew,
        threads,
        *(*head, crew, barriers, schedule.reserve(job.batch * 4 * order * job.dtype.itemsize)),
        shared_bytes=_rows_shared_bytes(order, crew, job.dtype.itemsize),
        cooperative=True,
    )
