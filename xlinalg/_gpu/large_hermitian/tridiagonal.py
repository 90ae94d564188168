"""The real symmetric tridiagonal problem: bisection for values, divide and conquer for vectors."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from xlinalg._gpu.device import DeviceFacts, Gpu, blocks_for
from xlinalg._gpu.large_hermitian.launching import Crews, ProductShape, product_shape, round_up
from xlinalg._gpu.large_hermitian.reduction import Reduced
from xlinalg._problem import Array, Stack, Task

_MERGE_THREADS = 512
_DEFLATION_CHUNK = 256
_LEAF_THREADS = 64
# Bytes for each eigenvalue, by the size of a real: RowRecord, ColumnRecord, and Merge's arrays.
_RECORD_BYTES = {4: (16, 20, 48), 8: (32, 32, 96)}


class Tuning(NamedTuple):
    leaf: int = 16
    merge_lanes: int = 768
    """Lanes share a root until a processor has this many."""
    bisection_lanes: int = 512


TUNING = Tuning()


class _Level(NamedTuple):
    level: int
    team: int
    crew: int
    threads: int
    width: int
    """The length of a row of merged vectors."""
    shape: ProductShape
    tiles: int


def _team(facts: DeviceFacts, eigenvalues: int, lanes_wanted: int, most: int = 16) -> int:
    """The lanes for each eigenvalue: several only where that fills an otherwise idle device."""
    spare = min(most, facts.processors * lanes_wanted // eigenvalues)
    return 16 if spare >= 16 else 4 if spare >= 4 else 1


def bisect(device: Gpu, task: Task, reduced: Reduced, values: Array) -> None:
    team = _team(device.facts, task.batch * task.count, TUNING.bisection_lanes)
    threads = 64 if task.count * team <= 512 else 128
    kernel = device.kernel("bisect", "bisect", task.real_dtype, THREADS=threads, TEAM=team)
    blocks = task.batch * blocks_for(task.count * team, threads)
    arguments = (reduced.d, reduced.e, task.n, reduced.exponents, values, task.first, task.count)
    kernel(blocks, threads, *arguments, shared_bytes=threads // 2)


def _depth(n: int) -> int:
    """How often the matrix is halved."""
    return (blocks_for(n, TUNING.leaf) - 1).bit_length()


@functools.lru_cache(maxsize=1024)
def _levels(facts: DeviceFacts, task: Task) -> tuple[_Level, ...]:
    levels = []
    for level in reversed(range(_depth(task.n))):
        size, merges = blocks_for(task.n, 1 << level), task.batch << level
        team = _team(facts, task.batch * task.n, TUNING.merge_lanes, most=size // 4)
        crew = max(1, min(size * team // 256, facts.processors // merges))
        lanes = blocks_for(size * team, crew)
        threads = round_up(blocks_for(lanes, blocks_for(lanes, _MERGE_THREADS)), facts.lanes)
        half, width = blocks_for(size, 2), size if level else task.count
        shape = product_shape(facts, task.real_dtype, 2 * merges, half, width)
        tiles = 2 * merges * shape.tiles(half, width)
        levels.append(_Level(level, team, crew, threads, width, shape, tiles))
    return tuple(levels)


def scratch_bytes(task: Task) -> int:
    real = task.real_dtype.itemsize
    vectors = (blocks_for(task.n, 2) + blocks_for(task.n, 4) + 1) * real
    return round_up(task.batch * task.n, 2) * (vectors + sum(_RECORD_BYTES[real]) + 4)


def divide_and_conquer(
    device: Gpu, task: Task, reduced: Reduced, stack: Stack, crews: Crews
) -> None:
    """Fill the stack's values, and its vectors with those of the tridiagonal matrices."""
    xp, n, real = device.xp, task.n, task.real_dtype
    entries = round_up(task.batch * n, 2)
    # Level 0 goes to the results, and the others alternate between two buffers.
    buffers = [xp.empty(entries * blocks_for(n, pieces), real) for pieces in (4, 2)]
    rows, columns, scratch = (xp.empty(entries * s, np.uint8) for s in _RECORD_BYTES[real.itemsize])
    values, order = xp.empty(entries, real), xp.empty(entries, np.int32)
    records = (rows, columns, order)
    results = (stack.status, reduced.exponents, stack.values, task.first, task.count)

    depth = _depth(n)
    vectors = buffers[depth % 2]
    leaf = TUNING.leaf
    device.kernel("solve_leaves", "solve_leaves", real, THREADS=_LEAF_THREADS, LEAF=leaf)(
        blocks_for((task.batch << depth) * leaf // 2, _LEAF_THREADS),
        _LEAF_THREADS,
        *(reduced.d, reduced.e, n, depth, task.batch, values, vectors, stack.status),
        shared_bytes=2 * leaf * _LEAF_THREADS * real.itemsize,
    )

    for level, team, crew, threads, width, shape, tiles in _levels(device.facts, task):
        kernel = device.kernel(
            "merge_values",
            "merge_values",
            real,
            cooperative=crew > 1,
            THREADS=_MERGE_THREADS,
            TEAM=team,
        )
        arguments = (values, reduced.e, vectors, n, level, *records, scratch, entries, *results)
        kernel(
            (task.batch << level) * crew,
            threads,
            *arguments,
            *crews.arguments(crew),
            shared_bytes=2 * real.itemsize * _DEFLATION_CHUNK,
        )

        merged = buffers[level % 2] if level else stack.right
        parts = merged.itemsize // real.itemsize
        kernel = device.kernel(
            "merge_vectors", "merge_vectors", real, cooperative=False, **shape.defines()
        )
        arguments = (vectors, n, level, *records, merged, width, parts)
        kernel(tiles, shape.threads, *arguments, shared_bytes=shape.shared_bytes(real))
        vectors = merged
