"""Launches the reduction to bidiagonal form."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.product import PACK_BYTES
from xlinalg._backends.gpu.schedule import NULL, Address, Argument, Module, Schedule
from xlinalg._decompositions.svd.job import Bidiagonal, Reflectors, Singular
from xlinalg._stages.held_matrix import tiling_for

# Columns of so many packs are read in whole cache lines.
_LONG_PACKS = 128
_LEAST_THREADS = 64
_SPREAD_THREADS = 512
# The packs of the matrix for each thread of a team that holds it in shared memory.
_PACKS_PER_THREAD = 16
# A crew gets a block for so many bytes, and for no fewer columns than this.
_CREW_BYTES = 64 * 1024
_FEWEST_COLUMNS = 4
# On an H100, shared memory and the L2 cache hold so much for each block. Crews take the matrices
# of a stack in rounds, if these sizes of crew then keep them on the chip.
_ON_CHIP_BYTES = 350 * 1024
_CREWS_IN_ROUNDS = range(3, 13)
# Columns in global memory are read twice, in runs of this size.
_RUN_BYTES = 128 * 1024
_SPREAD_SHARED_BYTES = 195 * 1024


class _Shape(NamedTuple):
    """Of a launch, as bidiagonalize.cuh describes it. Sizes count packs."""

    team: int
    crew: int
    dot_lanes: int
    aligned_packs: int
    column_packs: int
    header_packs: int
    array_packs: int
    columns: int
    is_spread: bool = False

    @property
    def threads(self) -> int:
        return max(self.team, _LEAST_THREADS)


def _shape(job: Singular, team: int, crew: int) -> _Shape:
    itemsize, columns = job.dtype.itemsize, blocks_for(job.k, crew)
    packs = blocks_for(job.rows * itemsize, PACK_BYTES)
    aligned = 8 if packs >= _LONG_PACKS and team >= 32 else 1
    dot_lanes = 32 if packs > 256 and team >= 32 else 8 if packs >= 48 and team >= 8 else 1
    # Lanes that take a column each find those in different banks, if the stride is odd.
    packs = packs | 1 if dot_lanes == 1 else round_up(packs, aligned)
    header = blocks_for((3 + 3 * blocks_for(team, 32)) * itemsize, PACK_BYTES)
    arrays = 2 * packs + max(packs, team) + columns * blocks_for(3 * itemsize, PACK_BYTES)
    arrays += blocks_for(max(columns, team // dot_lanes) * itemsize, PACK_BYTES)
    return _Shape(team, crew, dot_lanes, aligned, packs, header, arrays, columns)


def _resident_packs(shape: _Shape) -> int:
    return (shape.header_packs + shape.array_packs + shape.columns * shape.column_packs) | 1


def _resident_shape(schedule: Schedule[Singular]) -> _Shape | None:
    """That of a team which holds the whole matrix in shared memory, if one can."""
    job, facts = schedule.job, schedule.facts
    packs = job.k * blocks_for(job.rows * job.dtype.itemsize, PACK_BYTES)
    # A short stack leaves threads to spare.
    wanted = max(packs // _PACKS_PER_THREAD, min(packs // 2, 256 * facts.processors // job.batch))
    team = min(_SPREAD_THREADS, 1 << max(2, wanted.bit_length() - 1))
    shape = _shape(job, team, 1)
    fits = _resident_packs(shape) * PACK_BYTES * (shape.threads // team) <= facts.shared_bytes
    return shape if fits else None


def _spread_shape(schedule: Schedule[Singular]) -> _Shape:
    job = schedule.job
    size, crew = job.m * job.n * job.dtype.itemsize, schedule.largest_crew(job.batch)
    on_chip = blocks_for(size, _ON_CHIP_BYTES)
    if on_chip in _CREWS_IN_ROUNDS and crew < on_chip <= schedule.largest_crew(1):
        rounds = blocks_for(job.batch, schedule.largest_crew(1) // on_chip)
        crew = schedule.largest_crew(blocks_for(job.batch, rounds))
    crew = min(crew, blocks_for(size, _CREW_BYTES), max(1, job.k // _FEWEST_COLUMNS))
    return _shape(job, _SPREAD_THREADS, crew)._replace(is_spread=True)


def _reserve_reflectors(schedule: Schedule[Singular], rows: int, packs: int) -> Reflectors:
    job = schedule.job
    entries = schedule.reserve(job.batch * job.k * packs * PACK_BYTES)
    taus = schedule.reserve(job.batch * job.k * job.dtype.itemsize)
    return Reflectors(entries, taus, packs * PACK_BYTES // job.dtype.itemsize, rows)


def bidiagonalize(schedule: Schedule[Singular]) -> Bidiagonal:
    """Columns are swept in memory until the rest of the matrix fits a team's registers."""
    job, facts = schedule.job, schedule.facts
    tiling = tiling_for(facts, job.dtype, job.rows)
    shape = _resident_shape(schedule) or _spread_shape(schedule)
    swept = max(0, job.rows - tiling.order)
    # The registers hold a square, and lose their lead if most of it is padding.
    if job.k - swept <= (job.rows - swept) // 2 or (swept and not shape.is_spread):
        swept = job.k
    parts = shape.crew if swept else 1
    d, e, exponents, squares = (
        schedule.reserve(job.batch * count * job.real_dtype.itemsize)
        for count in (job.k, job.k, 2, parts)
    )
    left = _reserve_reflectors(schedule, job.rows, shape.column_packs)
    right = _reserve_reflectors(schedule, job.k, blocks_for(job.k * job.dtype.itemsize, PACK_BYTES))
    form = Bidiagonal(d, e, exponents, squares, parts, left, right)
    if swept:
        with schedule.stage():
            _launch(schedule, form, shape, swept)
    if swept < job.k:
        schedule.launch(
            tiling.module("bidiagonalize_held", job.dtype),
            blocks_for(job.batch, tiling.teams(facts)),
            tiling.threads(facts),
            *(*_arguments(job, form), swept),
            shared_bytes=tiling.shared_bytes(facts, job.dtype),
        )
    return form


def _arguments(job: Singular, form: Bidiagonal) -> tuple[Argument, ...]:
    """What both kernels take first."""
    return (
        *(job.matrices, job.batch, job.m, job.n, form.left.ld, form.d, form.e),
        *(*form.left[:2], *form.right[:2], form.exponents, form.squares, job.status),
    )


def triangularize(schedule: Schedule[Singular], triangles: Address) -> Reflectors:
    """The QR factorization of tall matrices that are finite and scaled."""
    shape = _resident_shape(schedule) or _spread_shape(schedule)
    left = _reserve_reflectors(schedule, schedule.job.rows, shape.column_packs)
    form = Bidiagonal(NULL, NULL, NULL, NULL, 0, left, Reflectors(triangles, NULL, 0, 0))
    with schedule.stage():
        _launch(schedule, form, shape, schedule.job.k)
    return left


def _launch(schedule: Schedule[Singular], form: Bidiagonal, shape: _Shape, steps: int) -> None:
    job, crew, threads, is_spread = schedule.job, shape.crew, shape.threads, shape.is_spread
    near_packs, cached, far_arrays = _resident_packs(shape), shape.columns, False
    if is_spread:
        room = min(schedule.facts.shared_bytes, _SPREAD_SHARED_BYTES) // PACK_BYTES
        far_arrays = shape.header_packs + shape.array_packs > room
        fixed = shape.header_packs + (0 if far_arrays else shape.array_packs)
        cached = min(cached, (room - fixed) // shape.column_packs)
        near_packs = fixed + cached * shape.column_packs
    defines = {
        "THREADS": threads,
        "BLOCKS": 1 if is_spread else 512 // threads,
        "TEAM": shape.team,
        "DOT_LANES": shape.dot_lanes,
        "DOT_PACKS": 8 if is_spread else 4,
        "ALIGNED_PACKS": shape.aligned_packs,
        "TWO_SIDED": form.d != NULL,
        "SPREAD": is_spread,
        "FAR_ARRAYS": far_arrays,
    }
    module = Module("bidiagonalize", job.dtype, defines)
    crews = blocks_for(job.batch, threads // shape.team)
    at_once = min(crews, schedule.largest_crew(1) // crew) if crew > 1 else crews
    barriers = schedule.reserve_barriers(at_once, crew)
    words, lines = schedule.words_since(barriers), at_once * 2 * (crew + 2) * (crew > 1)
    far = schedule.reserve(far_arrays * at_once * crew * shape.array_packs * PACK_BYTES)
    exchange = schedule.reserve(lines * (shape.column_packs + 1) * PACK_BYTES)
    for first in range(0, crews, at_once):
        if crew > 1:
            schedule.launch(module, 1, threads, barriers, words, entry="clear_barriers")
        schedule.launch(
            module,
            min(at_once, crews - first) * crew,
            threads,
            *(*_arguments(job, form), steps, first),
            *(near_packs, shape.array_packs, cached, _RUN_BYTES // PACK_BYTES),
            *(far, crew, barriers, exchange),
            shared_bytes=threads // shape.team * near_packs * PACK_BYTES,
            cooperative=crew > 1,
        )
