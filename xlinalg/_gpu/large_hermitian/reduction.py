"""Reduction to real tridiagonal form, by a chain of kernels that each leave a smaller matrix.

Panels stream a matrix that is too large for the chip. A crew of blocks then holds its rows in
shared memory, if the stack is short. In the end one block holds a triangle in registers.
"""

from __future__ import annotations

import bisect
from typing import NamedTuple

from xlinalg._gpu.device import blocks_for
from xlinalg._gpu.large_hermitian.launching import PACK_BYTES, round_up
from xlinalg._gpu.large_hermitian.schedule import (
    MATRICES,
    NULL,
    STATUS,
    Address,
    Argument,
    Module,
    Schedule,
)

_TILE = 32
_SURVEY_THREADS = 256
_ROWS_HEADER_BYTES = 384
_PANEL_HEADER_BYTES = 2560
_REGISTERS = 2**16


class Tuning(NamedTuple):
    panel: int = 0
    panel_threads: int = 512
    panel_blocks: int = 1
    panel_shared_bytes: int = 195 * 1024
    crew_rows: int = 8
    """The fewest rows that are worth a block of a crew."""
    crew_threads: int = 512
    crew_stop: int = 0
    mode: int = 1
    use_rows: bool = True
    chain: tuple[tuple[int, int], ...] = ()
    spare_registers: int = 44
    most_tiles: int = 0


TUNING = Tuning()

# By the size of a scalar: the tile columns that a block's registers hold, with and without more
# in shared memory.
_HELD_TILES = {4: (16, 16), 8: (11, 12), 16: (6, 8)}
_MOST_TILES = {4: 16, 8: 16, 16: 11}
# A long stack starts afresh at these sizes, in smaller blocks of which more share a processor.
# Each pair is an order less one, and the side of the block that takes over there.
_CHAINS = {4: ((128, 8), (64, 8)), 8: ((96, 8), (48, 8)), 16: ((64, 8), (32, 8))}


class Reduced(NamedTuple):
    """Q^H (2^exponent A) Q is tridiagonal, and Q is the product of the reflectors."""

    reflectors: Address
    """For each matrix n columns of `ld`: reflector k is the first k entries of column k."""
    ld: int
    d: Address
    e: Address
    tau: Address
    exponents: Address


def reduce(schedule: Schedule) -> Reduced:
    """Also sets each matrix's status, and replaces one that is not finite by zeros."""
    task = schedule.task
    n, itemsize = task.n, task.dtype.itemsize
    ld, entries = round_up(n, PACK_BYTES // itemsize), task.batch * n
    reduced = Reduced(
        schedule.reserve(entries * ld * itemsize),
        ld,
        schedule.reserve(entries * task.real_dtype.itemsize),
        schedule.reserve(entries * task.real_dtype.itemsize),
        schedule.reserve(entries * itemsize) if task.problem.right else NULL,
        schedule.reserve(4 * task.batch),
    )
    order, capacity = n, _register_capacity(schedule)
    if order > capacity:
        with schedule.stage():
            order = _reduce_by_crews(schedule, reduced, capacity)
    _reduce_in_registers(schedule, reduced, order)
    return reduced


def _arguments(schedule: Schedule, reduced: Reduced, order: int) -> tuple[Argument, ...]:
    """REDUCTION_PARAMETERS of reduction.cuh."""
    return (MATRICES, int(schedule.task.problem.lower), schedule.task.n, *reduced, STATUS, order)


def _held_tiles(tiles: int, itemsize: int) -> int:
    with_overflow, alone = _HELD_TILES[itemsize]
    return tiles if tiles <= alone else with_overflow


def _register_shared_bytes(side: int, tiles: int, itemsize: int) -> int:
    """At least the size of `Shared` in reduce_registers.cuh."""
    held = _held_tiles(tiles, itemsize)
    vectors = 3 * side * (blocks_for(tiles * itemsize, PACK_BYTES) | 1) * PACK_BYTES
    sums = 2 * side * (round_up(side * tiles * itemsize, 128) + 64)
    overflow = (tiles * (tiles + 1) - held * (held + 1)) // 2 * side * side
    return 128 + vectors + sums + (side * tiles + overflow) * itemsize


def _register_capacity(schedule: Schedule) -> int:
    itemsize = schedule.task.dtype.itemsize
    return 1 + 16 * max(
        tiles
        for tiles in range(1, (TUNING.most_tiles or _MOST_TILES[itemsize]) + 1)
        if _register_shared_bytes(16, tiles, itemsize) <= schedule.facts.shared_bytes
    )


def _reduce_in_registers(schedule: Schedule, reduced: Reduced, order: int) -> None:
    task, itemsize = schedule.task, schedule.task.dtype.itemsize
    long_stack = task.batch > 2 * schedule.facts.processors
    chain = (TUNING.chain or _CHAINS[itemsize]) if long_stack or TUNING.chain else ((48, 8),)
    side = next((side for size, side in reversed(chain) if order - 1 <= size), 16)
    # A fresh start must be worth writing the matrix out.
    links = [link for link in chain if link[0] < 0.8 * order and (long_stack or TUNING.chain)]
    for left, next_side in (*links, (0, 0)):
        tiles = blocks_for(order - 1, side)
        if tiles > 6 and side * (tiles + 1) < _register_capacity(schedule):
            tiles = round_up(tiles, 2)  # Fewer kernels to compile.
        held = _held_tiles(tiles, itemsize)
        registers = (
            held * (held + 1) // 2 + 2 * tiles + 4
        ) * itemsize // 4 + TUNING.spare_registers
        shared_bytes = _register_shared_bytes(side, tiles, itemsize)
        defines = {
            "SIDE": side,
            "TILES": tiles,
            "HELD_TILES": held,
            "TILES_LEFT": left // side,
            "BLOCKS": max(1, _REGISTERS // (side * side * round_up(registers, 8))),
            "SHARED_BYTES": shared_bytes,
        }
        module = Module("reduce_registers", task.dtype, defines)
        arguments = _arguments(schedule, reduced, order)
        schedule.launch(module, task.batch, side * side, *arguments, shared_bytes=shared_bytes)
        order, side = left + 1, next_side


def _rows_shared_bytes(order: int, crew: int, itemsize: int) -> int:
    rows = round_up(blocks_for(order - 1, crew), 2)
    return _ROWS_HEADER_BYTES + (rows + 3) * round_up((order - 1) * itemsize, PACK_BYTES)


def _rows_capacity(schedule: Schedule, crew: int) -> int:
    itemsize = schedule.task.dtype.itemsize
    return bisect.bisect(
        range(1, 2**13),
        schedule.facts.shared_bytes,
        key=lambda order: _rows_shared_bytes(order, crew, itemsize),
    )


def _reduce_by_crews(schedule: Schedule, reduced: Reduced, capacity: int) -> int:
    """Take the matrices down to an order of at most `capacity`, and return that."""
    task = schedule.task
    n, batch, itemsize = task.n, task.batch, task.dtype.itemsize
    stop = min(capacity, TUNING.crew_stop or 16 * _HELD_TILES[itemsize][1] + 1)
    crew = min(schedule.largest_crew(batch), stop)
    resident = _rows_capacity(schedule, crew)
    uses_rows = resident > capacity + _TILE and TUNING.use_rows
    # Panels take steps four at a time.
    order = n - round_up(max(0, n - (resident if uses_rows else capacity)), 4)

    shares = max(1, min(n // 8, 4 * schedule.facts.processors // batch))
    peaks = schedule.reserve(batch * shares * task.real_dtype.itemsize)
    panel_crew = _panel_crew(schedule)
    barriers = schedule.reserve_barriers(batch, panel_crew)
    boxes = schedule.reserve(uses_rows * batch * (4 * order * itemsize + 256))
    schedule.launch(
        Module("survey_hermitian", task.dtype, {"THREADS": _SURVEY_THREADS}),
        batch * shares,
        _SURVEY_THREADS,
        *(MATRICES, int(task.problem.lower), n, peaks, shares),
        *(barriers, schedule.words_since(barriers)),
        shared_bytes=_SURVEY_THREADS // 2,
    )
    if order < n:
        head = (*_arguments(schedule, reduced, n), order, peaks, shares)
        _reduce_panels(schedule, head, panel_crew, barriers)
    if not uses_rows:
        return order
    needed = blocks_for(order - 1, TUNING.crew_rows)
    if _rows_capacity(schedule, needed) >= order:
        crew = min(crew, needed)
    head = (*_arguments(schedule, reduced, order), stop, peaks, shares)
    _reduce_rows(schedule, head, order, crew, boxes)
    return stop


def _reduce_rows(
    schedule: Schedule, head: tuple[Argument, ...], order: int, crew: int, boxes: Address
) -> None:
    task, threads, rows = schedule.task, TUNING.crew_threads, blocks_for(order - 1, crew)
    defines = {
        "THREADS": threads,
        "ENTRIES": blocks_for(order - 1, threads),
        "ROW_LANES": 32 if rows <= threads // 16 else 16 if rows <= threads // 8 else 8,
        "ROWS_AT_ONCE": 1 if rows <= 8 else 2,
        "HEADER_BYTES": _ROWS_HEADER_BYTES,
    }
    schedule.launch(
        Module("reduce_rows", task.dtype, defines),
        task.batch * crew,
        threads,
        *(*head, crew, boxes, TUNING.mode),
        shared_bytes=_rows_shared_bytes(order, crew, task.dtype.itemsize),
        cooperative=True,
    )


def _tiles(order: int) -> int:
    side = blocks_for(order, _TILE)
    return side * (side + 1) // 2


def _panel_crew(schedule: Schedule) -> int:
    useful = blocks_for(_tiles(schedule.task.n), 4)
    return min(useful, schedule.largest_crew(schedule.task.batch, TUNING.panel_blocks))


def _reduce_panels(
    schedule: Schedule, head: tuple[Argument, ...], crew: int, barriers: Address
) -> None:
    task, itemsize = schedule.task, schedule.task.dtype.itemsize
    ld, tile_bytes = round_up(task.n, _TILE), _TILE**2 * itemsize
    width = TUNING.panel or (32 if task.n > 2048 else 16 if task.n > 384 else 8)
    shared_bytes = min(schedule.facts.shared_bytes, TUNING.panel_shared_bytes)
    room = shared_bytes // TUNING.panel_blocks - _PANEL_HEADER_BYTES
    cached = min(room // tile_bytes, blocks_for(_tiles(task.n), crew))
    # The arrays of `Panel`.
    scalars = (2 + 2 * width + ld // _TILE) * ld + 512 + _TILE + round_up(2 * crew, _TILE)
    scalars += _tiles(task.n) * _TILE**2
    scratch = schedule.reserve(task.batch * scalars * itemsize)
    defines = {
        "THREADS": TUNING.panel_threads,
        "BLOCKS": TUNING.panel_blocks,
        "HEADER_BYTES": _PANEL_HEADER_BYTES,
    }
    schedule.launch(
        Module("reduce_panels", task.dtype, defines),
        task.batch * crew,
        TUNING.panel_threads,
        *(*head, crew, barriers, width, cached, scratch, scalars),
        shared_bytes=_PANEL_HEADER_BYTES + cached * tile_bytes,
        cooperative=crew > 1,
    )
