"""The end of every reduction, and the whole of a small one: a block holds a triangle on chip."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._gpu.device import blocks_for, round_up
from xlinalg._gpu.large_hermitian.reduced import Reduced
from xlinalg._gpu.large_hermitian.schedule import Module, Schedule
from xlinalg._gpu.product import PACK_BYTES

# A block has SIDE x SIDE threads, and the matrix is cut into tiles of that shape.
_WIDE, _NARROW = 16, 8
_PROCESSOR_REGISTERS = 2**16
_SPARE_REGISTERS = 44


class _Tiles(NamedTuple):
    """Limits on the columns of tiles."""

    in_registers: int
    with_overflow: int
    """Where shared memory takes the last columns."""
    held_with_overflow: int
    """The vectors are longer then, and leave fewer registers."""
    narrow: tuple[int, ...]
    """A long stack starts afresh at these, in narrow blocks of which more share a processor."""


# By the size of a scalar.
_TILES = {
    4: _Tiles(16, 16, 16, (16, 8)),
    8: _Tiles(12, 16, 11, (12, 6)),
    16: _Tiles(8, 11, 6, (8,)),
}
# A short stack counts only the time that one matrix takes, which wide blocks cut beyond this.
_SHORT_STACK_NARROW = 6


def capacity(schedule: Schedule, *, overflow: bool = True) -> int:
    """The largest order that one block holds."""
    itemsize = schedule.task.dtype.itemsize
    limits = _TILES[itemsize]
    tiles = limits.with_overflow if overflow else limits.in_registers
    while _shared_bytes(_WIDE, tiles, itemsize) > schedule.facts.shared_bytes:
        tiles -= 1
    return _WIDE * tiles + 1


def reduce(schedule: Schedule, reduced: Reduced, order: int) -> None:
    """Finish the reduction of leading blocks of this order."""
    task = schedule.task
    is_long = task.batch > schedule.facts.processors
    narrow = _TILES[task.dtype.itemsize].narrow if is_long else (_SHORT_STACK_NARROW,)
    side = _NARROW if order - 1 <= _NARROW * narrow[0] else _WIDE
    for tiles in narrow if is_long else ():
        left = _NARROW * tiles
        # A fresh start must be worth writing the matrix out.
        if left < (0.8 if side == _WIDE else 0.6) * order:
            _launch(schedule, reduced, order, side, left // side)
            order, side = left + 1, _NARROW
    _launch(schedule, reduced, order, side, 0)


def _held_tiles(tiles: int, itemsize: int) -> int:
    limits = _TILES[itemsize]
    return tiles if tiles <= limits.in_registers else limits.held_with_overflow


def _triangle(tiles: int) -> int:
    return tiles * (tiles + 1) // 2


def _shared_bytes(side: int, tiles: int, itemsize: int) -> int:
    """At least the size of `Shared` in reduce_registers.cuh."""
    vectors = 3 * side * (blocks_for(tiles * itemsize, PACK_BYTES) | 1) * PACK_BYTES
    sums = 2 * side * (round_up(side * tiles * itemsize, 128) + 64)
    overflow = (_triangle(tiles) - _triangle(_held_tiles(tiles, itemsize))) * side * side
    return 128 + vectors + sums + (side * tiles + overflow) * itemsize


def _launch(schedule: Schedule, reduced: Reduced, order: int, side: int, tiles_left: int) -> None:
    task, itemsize = schedule.task, schedule.task.dtype.itemsize
    tiles = blocks_for(order - 1, side)
    if tiles > 6 and side * (tiles + 1) < capacity(schedule):
        tiles = round_up(tiles, 2)  # Fewer kernels to compile.
    held, shared_bytes = _held_tiles(tiles, itemsize), _shared_bytes(side, tiles, itemsize)
    registers = (_triangle(held) + 2 * tiles + 4) * itemsize // 4 + _SPARE_REGISTERS
    defines = {
        "SIDE": side,
        "TILES": tiles,
        "HELD_TILES": held,
        "TILES_LEFT": tiles_left,
        "BLOCKS": max(1, _PROCESSOR_REGISTERS // (side * side * round_up(registers, 8))),
        "SHARED_BYTES": shared_bytes,
    }
    module = Module("reduce_registers", task.dtype, defines)
    arguments = reduced.arguments(task, order)
    schedule.launch(module, task.batch, side * side, *arguments, shared_bytes=shared_bytes)
