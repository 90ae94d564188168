"""The eigenpairs of real symmetric tridiagonal matrices, by divide and conquer."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.product import product_shape
from xlinalg._backends.gpu.schedule import NULL, Address, Module, Schedule
from xlinalg._stages.divide_and_conquer import deflated
from xlinalg._stages.hermitian import Hermitian, Reduced, audit, lanes_per_value

_PIECE_ORDER = 64
_LARGE_PIECE_ORDERS = {4: 96, 8: 80}  # by the size of a real
_PIECE_THREADS = 256
# The threads that a processor should hold, by the size of a real. More would spill registers.
_PIECE_RESIDENTS = {4: 512, 8: 384}
_MERGE_THREADS = 512
_MERGE_BLOCKS = 2
_FACTOR_ROWS = 8


class _Vectors(NamedTuple):
    """The eigenvectors of one level: n rows of `width` entries, each of `parts` reals."""

    address: Address
    width: int
    parts: int = 1


def _merge_bytes(schedule: Schedule[Hermitian], eigenvalues: int) -> int:
    """The size of MergeArrays in merge.cuh."""
    return round_up(eigenvalues, 4) * (15 * schedule.job.real_dtype.itemsize + 12)


def _piece_bytes(schedule: Schedule[Hermitian], size: int, group: int) -> int:
    """The shared memory of solve_pieces.cuh, for `group` pieces of this size."""
    strides = round_up(blocks_for(size, 2), 4) + round_up(blocks_for(size, 4), 4)
    vectors = round_up(group * size, 4) * strides * schedule.job.real_dtype.itemsize
    return _merge_bytes(schedule, group * size) + vectors


def _piece_order(schedule: Schedule[Hermitian]) -> int:
    """Large pieces save passes through memory, but leave a short stack too few blocks."""
    job, facts = schedule.job, schedule.facts
    large = _LARGE_PIECE_ORDERS[job.real_dtype.itemsize]
    fits = _piece_bytes(schedule, large, 1) <= facts.shared_bytes
    is_long = job.batch * job.n >= 256 * facts.processors
    return large if fits and is_long else _PIECE_ORDER


def divide_and_conquer(
    schedule: Schedule[Hermitian], reduced: Reduced, *, on_unit: bool = False
) -> None:
    """Fill the stack's values, and its vectors with those of the tridiagonal matrices.

    `on_unit` gives the last merges to the matrix unit, which the device must then have.
    """
    job = schedule.job
    n, entries, real = job.n, job.batch * job.n, job.real_dtype.itemsize
    results = _Vectors(job.vectors, job.count, job.dtype.itemsize // real)
    depth = (blocks_for(n, _piece_order(schedule)) - 1).bit_length()
    if depth == 0:
        spectra = schedule.reserve(entries * real)
        _solve_pieces(schedule, reduced, 0, spectra, results, NULL, 0)
        audit(schedule, reduced, spectra, n)
        return

    # The levels below the results take turns between two buffers.
    buffers = [schedule.reserve(entries * blocks_for(n, pieces) * real) for pieces in (4, 2)]
    levels = [results]
    levels += [_Vectors(buffers[i % 2], blocks_for(n, 1 << i)) for i in range(1, depth + 1)]
    factors = schedule.reserve(entries * max(level.width for level in levels) * real)
    memory = schedule.reserve(_merge_bytes(schedule, entries))
    columns = schedule.reserve(entries * 6 * real)
    shapes = [_merge_shape(schedule, level) for level in range(depth)]
    barriers = [schedule.reserve_barriers(job.batch << i, s.crew) for i, s in enumerate(shapes)]
    words = schedule.words_since(barriers[0])
    _solve_pieces(schedule, reduced, depth, memory, levels[depth], barriers[0], words)

    for level in reversed(range(depth)):
        halves, merged, merges = levels[level + 1], levels[level], job.batch << level
        team, crew, threads = shapes[level]
        defines = {
            "THREADS": _MERGE_THREADS,
            "BLOCKS": _MERGE_BLOCKS,
            "TEAM": team,
            "FACTOR_ROWS": _FACTOR_ROWS,
        }
        module = Module("merge_values", job.real_dtype, defines)
        records = (memory, round_up(entries, 4), columns, n, level)
        schedule.launch(
            module,
            merges * crew,
            threads,
            *(*records, reduced.e, halves.address, job.values, job.first, job.count),
            *(reduced.exponents, job.status, crew, barriers[level]),
            cooperative=crew > 1,
        )

        if on_unit and deflated.takes(schedule, level):
            result = (merged.width, merged.address, merged.parts)
            deflated.merge_vectors(schedule, level, records, halves.address, factors, result)
            continue

        across = blocks_for(merged.width, 256)
        schedule.launch(
            module,
            merges * blocks_for(blocks_for(n, 1 << level), _FACTOR_ROWS) * across,
            round_up(blocks_for(merged.width, across), schedule.facts.lanes),
            *(*records, factors, merged.width),
            entry="merge_factors",
        )

        size = (halves.width, merged.width)
        shape = product_shape(schedule.facts, job.real_dtype, 2 * merges, *size)
        schedule.launch(
            Module("merge_vectors", job.real_dtype, shape.defines()),
            2 * merges * shape.tiles(*size),
            shape.threads,
            *(halves.address, n, level, factors, merged.width, merged.address, merged.parts),
            shared_bytes=shape.shared_bytes(job.real_dtype),
        )
    audit(schedule, reduced, memory, n)


class _MergeShape(NamedTuple):
    team: int
    crew: int
    threads: int


def _merge_shape(schedule: Schedule[Hermitian], level: int) -> _MergeShape:
    job = schedule.job
    size = blocks_for(job.n, 1 << level)
    most = schedule.largest_crew(job.batch << level, _MERGE_BLOCKS)
    team = lanes_per_value(schedule, job.batch * job.n, 2048, most * _MERGE_THREADS // size)
    crew = min(most, blocks_for(size * team, _MERGE_THREADS // 2))
    lanes = blocks_for(size * team, crew)
    threads = round_up(blocks_for(lanes, blocks_for(lanes, _MERGE_THREADS)), schedule.facts.lanes)
    return _MergeShape(team, crew, threads)


def _solve_pieces(
    schedule: Schedule[Hermitian],
    reduced: Reduced,
    level: int,
    values: Address,
    vectors: _Vectors,
    words: Address,
    word_count: int,
) -> None:
    job, facts = schedule.job, schedule.facts
    size, pieces = blocks_for(job.n, 1 << level), job.batch << level
    team = lanes_per_value(schedule, job.batch * job.n, 512, _PIECE_THREADS // size)

    def threads(group: int) -> int:
        return round_up(group * size * team, facts.lanes)

    half = max(32, round_up(size, 16) // 2)
    residents = _PIECE_RESIDENTS[job.real_dtype.itemsize]
    # Pieces share a block where that leaves fewer lanes idle, and room for a second block.
    most = min(residents // (2 * size * team), pieces // (2 * facts.processors))
    groups = [
        g for g in range(2, most + 1) if 2 * _piece_bytes(schedule, size, g) <= facts.shared_bytes
    ]
    group = min((1, *groups), key=lambda group: threads(group) / group)
    defines = {
        "THREADS": threads(group),
        "BLOCKS": residents // threads(group),
        "TEAM": team,
        "HALF": half,
    }
    schedule.launch(
        Module("solve_pieces", job.real_dtype, defines),
        blocks_for(pieces, group),
        threads(group),
        *(reduced.d, reduced.e, job.n, level, pieces, group, values, job.values),
        *(vectors.address, vectors.parts, job.first, vectors.width, reduced.exponents, job.status),
        *(words, word_count),
        shared_bytes=_piece_bytes(schedule, size, group),
    )
