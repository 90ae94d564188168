"""The real symmetric tridiagonal problem: bisection for values, divide and conquer for vectors."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._gpu.device import blocks_for, round_up
from xlinalg._gpu.large_hermitian.reduced import Reduced
from xlinalg._gpu.large_hermitian.schedule import (
    MATRICES,
    NULL,
    STATUS,
    VALUES,
    VECTORS,
    Address,
    Module,
    Schedule,
)
from xlinalg._gpu.product import product_shape

_AUDIT_THREADS = 128
_BISECTION_THREADS = 128
_PIECE_ORDER = 64
_LARGE_PIECE_ORDERS = {4: 96, 8: 80}  # by the size of a real
_PIECE_THREADS = 256
# The threads that a processor should hold, by the size of a real. More would spill registers.
_PIECE_RESIDENTS = {4: 512, 8: 384}
_MERGE_THREADS = 512
_MERGE_BLOCKS = 2
_FACTOR_ROWS = 8


def _team(schedule: Schedule, eigenvalues: int, lanes_wanted: int, most: int = 16) -> int:
    """The lanes for each eigenvalue: several only where that fills an otherwise idle device."""
    spare = min(most, schedule.facts.processors * lanes_wanted // eigenvalues)
    return 16 if spare >= 16 else 4 if spare >= 4 else 1


def bisect(schedule: Schedule, reduced: Reduced) -> None:
    task, threads = schedule.task, _BISECTION_THREADS
    n, batch = task.n, task.batch
    team = _team(schedule, batch * task.count, 1024)
    # In double precision loading a row costs the most, so on a full device values share it.
    is_full = batch * task.count >= 900 * schedule.facts.processors
    values = 3 if is_full and team == 1 and task.real_dtype.itemsize == 8 else 1
    module = Module("bisect", task.real_dtype, {"THREADS": threads, "TEAM": team, "VALUES": values})
    rows = schedule.reserve(batch * (1 + n) * 2 * task.real_dtype.itemsize)
    scaled = schedule.reserve(batch * task.count * task.real_dtype.itemsize)
    schedule.launch(
        module,
        blocks_for(32 * batch, threads),
        threads,
        *(reduced.d, reduced.e, n, batch, rows),
        entry="bound_spectra",
    )
    schedule.launch(
        module,
        blocks_for(batch * blocks_for(task.count, values) * team, threads),
        threads,
        *(rows, n, batch, reduced.exponents, scaled, VALUES, task.first, task.count),
    )
    _audit(schedule, reduced, scaled, task.count)


def _audit(schedule: Schedule, reduced: Reduced, spectra: Address, count: int) -> None:
    """Check `count` eigenvalues of each tridiagonal matrix against the invariants."""
    task = schedule.task
    schedule.launch(
        Module("audit_hermitian", task.dtype, {"THREADS": _AUDIT_THREADS}),
        blocks_for(32 * task.batch, _AUDIT_THREADS),
        _AUDIT_THREADS,
        *(MATRICES, task.n, task.batch, reduced.d, reduced.e, reduced.exponents),
        *(spectra, count, STATUS),
    )


class _Vectors(NamedTuple):
    """The eigenvectors of one level: n rows of `width` entries, each of `parts` reals."""

    address: Address
    width: int
    parts: int = 1


def _merge_bytes(schedule: Schedule, eigenvalues: int) -> int:
    """The size of MergeArrays in merge.cuh."""
    return round_up(eigenvalues, 4) * (15 * schedule.task.real_dtype.itemsize + 12)


def _piece_bytes(schedule: Schedule, size: int, group: int) -> int:
    """The shared memory of solve_pieces.cuh, for `group` pieces of this size."""
    strides = round_up(blocks_for(size, 2), 4) + round_up(blocks_for(size, 4), 4)
    vectors = round_up(group * size, 4) * strides * schedule.task.real_dtype.itemsize
    return _merge_bytes(schedule, group * size) + vectors


def _piece_order(schedule: Schedule) -> int:
    """Large pieces save passes through memory, but leave a short stack too few blocks."""
    task, facts = schedule.task, schedule.facts
    large = _LARGE_PIECE_ORDERS[task.real_dtype.itemsize]
    fits = _piece_bytes(schedule, large, 1) <= facts.shared_bytes
    is_long = task.batch * task.n >= 256 * facts.processors
    return large if fits and is_long else _PIECE_ORDER


def divide_and_conquer(schedule: Schedule, reduced: Reduced) -> None:
    """Fill the stack's values, and its vectors with those of the tridiagonal matrices."""
    task = schedule.task
    n, entries, real = task.n, task.batch * task.n, task.real_dtype.itemsize
    results = _Vectors(VECTORS, task.count, task.dtype.itemsize // real)
    depth = (blocks_for(n, _piece_order(schedule)) - 1).bit_length()
    if depth == 0:
        spectra = schedule.reserve(entries * real)
        _solve_pieces(schedule, reduced, 0, spectra, results, NULL, 0)
        _audit(schedule, reduced, spectra, n)
        return

    # The levels below the results take turns between two buffers.
    buffers = [schedule.reserve(entries * blocks_for(n, pieces) * real) for pieces in (4, 2)]
    levels = [results]
    levels += [_Vectors(buffers[i % 2], blocks_for(n, 1 << i)) for i in range(1, depth + 1)]
    factors = schedule.reserve(entries * max(level.width for level in levels) * real)
    memory = schedule.reserve(_merge_bytes(schedule, entries))
    columns = schedule.reserve(entries * 6 * real)
    shapes = [_merge_shape(schedule, level) for level in range(depth)]
    barriers = [schedule.reserve_barriers(task.batch << i, s.crew) for i, s in enumerate(shapes)]
    words = schedule.words_since(barriers[0])
    _solve_pieces(schedule, reduced, depth, memory, levels[depth], barriers[0], words)

    for level in reversed(range(depth)):
        halves, merged, merges = levels[level + 1], levels[level], task.batch << level
        team, crew, threads = shapes[level]
        defines = {
            "THREADS": _MERGE_THREADS,
            "BLOCKS": _MERGE_BLOCKS,
            "TEAM": team,
            "FACTOR_ROWS": _FACTOR_ROWS,
        }
        module = Module("merge_values", task.real_dtype, defines)
        records = (memory, round_up(entries, 4), columns, n, level)
        schedule.launch(
            module,
            merges * crew,
            threads,
            *(*records, reduced.e, halves.address, VALUES, task.first, task.count),
            *(reduced.exponents, STATUS, crew, barriers[level]),
            cooperative=crew > 1,
        )

        across = blocks_for(merged.width, 256)
        schedule.launch(
            module,
            merges * blocks_for(blocks_for(n, 1 << level), _FACTOR_ROWS) * across,
            round_up(blocks_for(merged.width, across), schedule.facts.lanes),
            *(*records, factors, merged.width),
            entry="merge_factors",
        )

        size = (halves.width, merged.width)
        shape = product_shape(schedule.facts, task.real_dtype, 2 * merges, *size)
        schedule.launch(
            Module("merge_vectors", task.real_dtype, shape.defines()),
            2 * merges * shape.tiles(*size),
            shape.threads,
            *(halves.address, n, level, factors, merged.width, merged.address, merged.parts),
            shared_bytes=shape.shared_bytes(task.real_dtype),
        )
    _audit(schedule, reduced, memory, n)


class _MergeShape(NamedTuple):
    team: int
    crew: int
    threads: int


def _merge_shape(schedule: Schedule, level: int) -> _MergeShape:
    task = schedule.task
    size = blocks_for(task.n, 1 << level)
    most = schedule.largest_crew(task.batch << level, _MERGE_BLOCKS)
    team = _team(schedule, task.batch * task.n, 2048, most * _MERGE_THREADS // size)
    crew = min(most, blocks_for(size * team, _MERGE_THREADS // 2))
    lanes = blocks_for(size * team, crew)
    threads = round_up(blocks_for(lanes, blocks_for(lanes, _MERGE_THREADS)), schedule.facts.lanes)
    return _MergeShape(team, crew, threads)


def _solve_pieces(
    schedule: Schedule,
    reduced: Reduced,
    level: int,
    values: Address,
    vectors: _Vectors,
    words: Address,
    word_count: int,
) -> None:
    task, facts = schedule.task, schedule.facts
    size, pieces = blocks_for(task.n, 1 << level), task.batch << level
    team = _team(schedule, task.batch * task.n, 512, _PIECE_THREADS // size)

    def threads(group: int) -> int:
        return round_up(group * size * team, facts.lanes)

    half = max(32, round_up(size, 16) // 2)
    residents = _PIECE_RESIDENTS[task.real_dtype.itemsize]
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
        Module("solve_pieces", task.real_dtype, defines),
        blocks_for(pieces, group),
        threads(group),
        *(reduced.d, reduced.e, task.n, level, pieces, group, values, VALUES),
        *(vectors.address, vectors.parts, task.first, vectors.width, reduced.exponents, STATUS),
        *(words, word_count),
        shared_bytes=_piece_bytes(schedule, size, group),
    )
