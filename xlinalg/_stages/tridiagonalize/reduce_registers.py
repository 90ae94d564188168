"""The end of every reduction, and the whole of a small one: a block holds a triangle on chip."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.schedule import Module, Schedule
from xlinalg._stages.held_matrix import team_bytes
from xlinalg._stages.hermitian import Hermitian, Reduced

# A team has `side` x `side` threads, and the matrix is cut into tiles of that shape. This is the
# side of the team that holds the most.
_WIDEST = 16
# Each of a processor's four schedulers has 512 registers for a lane.
_SCHEDULERS, _LANE_REGISTERS = 4, 512
_SPARE_REGISTERS = 40


class _Limits(NamedTuple):
    """On the columns of tiles that a team holds."""

    in_registers: int
    with_overflow: int
    """Where shared memory takes the last columns."""
    held_with_overflow: int
    """The vectors are longer then, and leave fewer registers."""


class _Team(NamedTuple):
    side: int
    tiles: int


# All by the size of a scalar. A stack that fills the device passes down a chain of teams as its
# matrices shrink: small teams repeat less work, and more of them share a processor.
_LIMITS = {
    4: _Limits(in_registers=16, with_overflow=16, held_with_overflow=16),
    8: _Limits(in_registers=12, with_overflow=16, held_with_overflow=11),
    16: _Limits(in_registers=8, with_overflow=11, held_with_overflow=6),
}
_CHAINS = {
    4: (_Team(side=8, tiles=16), _Team(side=8, tiles=8)),
    8: (_Team(side=8, tiles=12), _Team(side=8, tiles=6)),
    16: (_Team(side=8, tiles=8),),
}
_LONGEST_CHAINS = {
    4: (_Team(side=8, tiles=16), _Team(side=8, tiles=8), _Team(side=4, tiles=12)),
    8: (_Team(side=8, tiles=12), _Team(side=4, tiles=10)),
    16: _CHAINS[16],
}
# A shorter stack takes as long as one matrix, which the widest team shortens beyond this.
_SHORT_STACK_TEAM = _Team(side=8, tiles=6)


def capacity(schedule: Schedule[Hermitian], *, overflow: bool = True) -> int:
    """The largest order that one block holds."""
    itemsize = schedule.job.dtype.itemsize
    limits = _LIMITS[itemsize]
    tiles = limits.with_overflow if overflow else limits.in_registers
    while _shared_bytes(_WIDEST, tiles, itemsize) > schedule.facts.shared_bytes:
        tiles -= 1
    return _WIDEST * tiles + 1


def reduce(schedule: Schedule[Hermitian], reduced: Reduced, order: int) -> None:
    """Finish the reduction of leading blocks of this order."""
    chain = _chain(schedule)
    fitting = [team for team in (*chain, _SHORT_STACK_TEAM) if order - 1 <= team.side * team.tiles]
    side = min((team.side for team in fitting), default=_WIDEST)
    for team in chain:
        left = team.side * team.tiles
        # A fresh start in a team of the same side must be worth writing the matrix out.
        if left + 1 < order and (team.side < side or left < 0.6 * order):
            _launch(schedule, reduced, order, side, left // side)
            order, side = left + 1, team.side
    _launch(schedule, reduced, order, side, 0)


def _chain(schedule: Schedule[Hermitian]) -> tuple[_Team, ...]:
    job, processors = schedule.job, schedule.facts.processors
    if job.batch <= processors:
        return ()
    return (_LONGEST_CHAINS if job.batch > 12 * processors else _CHAINS)[job.dtype.itemsize]


def _held_tiles(tiles: int, itemsize: int) -> int:
    limits = _LIMITS[itemsize]
    return tiles if tiles <= limits.in_registers else limits.held_with_overflow


def _triangle(tiles: int) -> int:
    return tiles * (tiles + 1) // 2


def _shared_bytes(side: int, tiles: int, itemsize: int) -> int:
    """At least the size of `Shared` in reduce_registers.cuh."""
    overflow = _triangle(tiles) - _triangle(_held_tiles(tiles, itemsize))
    return team_bytes(side, tiles, itemsize, sums=2, overflow=overflow)


def _launch(
    schedule: Schedule[Hermitian], reduced: Reduced, order: int, side: int, tiles_left: int
) -> None:
    job, itemsize = schedule.job, schedule.job.dtype.itemsize
    tiles = blocks_for(order - 1, side)
    if tiles > 6 and side * (tiles + 1) < capacity(schedule):
        tiles = round_up(tiles, 2)  # Fewer kernels to compile.
    held, shared_bytes = _held_tiles(tiles, itemsize), _shared_bytes(side, tiles, itemsize)
    registers = (_triangle(held) + 2 * tiles + 4) * itemsize // 4 + _SPARE_REGISTERS
    warps = _SCHEDULERS * (_LANE_REGISTERS // round_up(registers, 8))
    threads = max(side * side, schedule.facts.lanes)
    teams = threads // (side * side)
    defines = {
        "SIDE": side,
        "TILES": tiles,
        "HELD_TILES": held,
        "TILES_LEFT": tiles_left,
        "BLOCKS": max(1, min(16, warps * 32 // threads)),
        "SHARED_BYTES": shared_bytes,
    }
    module = Module("reduce_registers", job.dtype, defines)
    arguments = (*reduced.arguments(job, order), job.batch)
    blocks = blocks_for(job.batch, teams)
    schedule.launch(module, blocks, threads, *arguments, shared_bytes=teams * shared_bytes)
