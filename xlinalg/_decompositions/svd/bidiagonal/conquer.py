"""Launches divide and conquer on real bidiagonal matrices."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.product import PACK_BYTES, product_shape
from xlinalg._backends.gpu.schedule import NULL, Address, Module, Schedule
from xlinalg._decompositions.svd.job import Bidiagonal, Singular

_PIECE_ORDER = 32
_PIECE_THREADS = 64
_LEVEL_THREADS = 128
# As in singular_merge.cuh.
_MERGE_REALS, _COLUMN_REALS, _PHASES = 22, 8, 7


class Sides(NamedTuple):
    """Places for each matrix's real k x k vectors, or NULL."""

    left: Address = NULL
    right: Address = NULL


def divide_and_conquer(
    schedule: Schedule[Singular], form: Bidiagonal, vectors: Sides, spare: Sides
) -> None:
    """Fill the job's values and the `vectors`. The levels take turns between those and `spare`."""
    job = schedule.job
    k, real, indices = job.k, job.real_dtype.itemsize, job.batch * job.k
    depth, entries = (blocks_for(k, _PIECE_ORDER) - 1).bit_length(), round_up(indices, 4)
    merges = schedule.reserve(entries * _MERGE_REALS * real) if depth else NULL
    columns = schedule.reserve(entries * _COLUMN_REALS * real) if depth else NULL
    has_vectors = vectors.left != NULL
    levels = [spare if level % 2 else vectors for level in range(depth + 1)]
    problems = (form.d, form.e, form.exponents, job.batch, k)
    results = (form.squares, form.parts, job.rows, job.values, job.status)

    width = max(8, 1 << (blocks_for(k, 1 << depth) - 1).bit_length())
    lane_bytes = _MERGE_REALS * real + has_vectors * (width * real + 2 * PACK_BYTES)
    defines = {"THREADS": _PIECE_THREADS, "BLOCKS": 8 if real == 4 else 6, "WIDTH": width}
    schedule.launch(
        Module("singular_pieces", job.real_dtype, defines),
        blocks_for((job.batch << depth) * width, _PIECE_THREADS),
        _PIECE_THREADS,
        *(*problems, depth, merges, entries, *levels[depth], *results),
        shared_bytes=_PIECE_THREADS * lane_bytes,
    )

    # Several lanes for an index, where that fills an otherwise idle device.
    team = 16 if 16 * indices <= 2048 * schedule.facts.processors else 1
    module = Module("singular_level", job.real_dtype, {"THREADS": _LEVEL_THREADS, "TEAM": team})
    for level in reversed(range(depth)):
        for phase in range(1, _PHASES + 1):
            schedule.launch(
                module,
                blocks_for(indices * team, _LEVEL_THREADS),
                _LEVEL_THREADS,
                *(*problems, level, merges, entries, columns, *results, phase),
            )
        if not has_vectors:
            continue
        products, size = (
            4 * job.batch << level,
            (blocks_for(k, 2 << level), blocks_for(k, 1 << level)),
        )
        shape = product_shape(schedule.facts, job.real_dtype, products, *size)
        schedule.launch(
            Module("singular_vectors", job.real_dtype, shape.defines()),
            products * shape.tiles(*size),
            shape.threads,
            *(*levels[level + 1], k, level, merges, entries, columns, *levels[level]),
            shared_bytes=shape.shared_bytes(job.real_dtype),
        )
