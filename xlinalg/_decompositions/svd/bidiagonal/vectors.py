"""Launches the product of one side's reflectors with the bidiagonal matrices' vectors."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.product import PACK_BYTES, ProductShape
from xlinalg._backends.gpu.schedule import Address, Argument, Module, Schedule, defines_of
from xlinalg._decompositions.svd.job import Reflectors, Singular
from xlinalg._stages.matrix_unit import has_matrix_unit

_SHORT_THREADS = 128
_LANE_PACKS = 8
_HELD_PACKS = 16
_WIDEST_BLOCK = 128
# Vectors up to these lengths stay in registers.
SHORT_ROWS = {"f": 512, "d": 192, "F": 256, "D": 128}
# So do all that a warp can hold, if each processor has at most so many. Products wait longer.
_FEW_VECTORS = 8
# By the size of a scalar. These leave room in the registers for compensated sums.
_TILES = {
    4: ProductShape(warps_down=2, warps_across=2, lane_rows=4, depth=16, resident_blocks=4),
    8: ProductShape(warps_down=2, warps_across=2, lane_rows=4, depth=16, resident_blocks=3),
    16: ProductShape(warps_down=2, warps_across=2, lane_rows=2, depth=8, resident_blocks=3),
}


class Strips(NamedTuple):
    """As grouped_vectors.cuh describes it."""

    tiles: int
    parts: int
    strips: int
    blocks: int


# For real and complex scalars. Each holds more rows than the one before.
STRIPS = {
    "f": (
        Strips(4, 1, 2, 10),
        Strips(8, 1, 4, 4),
        Strips(16, 1, 4, 2),
        Strips(16, 2, 4, 1),
        Strips(16, 4, 2, 1),
    ),
    "c": (Strips(8, 1, 4, 2), Strips(8, 2, 2, 2), Strips(8, 4, 2, 1)),
}
# Fewer reflectors gain little by groups, or would take `pinv` past its bound on memory.
FEWEST_GROUPED = {"f": 34, "d": 28, "F": 65, "D": 33}


class Side(NamedTuple):
    reflectors: Reflectors
    vectors: Address
    """Row-major, and k x k."""
    are_real: bool
    count: int  # type: ignore[assignment]
    """The columns of the result. Those beyond k start as the identity's."""
    is_transposed: bool
    result: Address


def transform(schedule: Schedule[Singular], side: Side) -> None:
    job, rows = schedule.job, side.reflectors.rows
    are_few = job.batch * side.count <= _FEW_VECTORS * schedule.facts.processors
    fits_warp = rows * job.dtype.itemsize <= 32 * _LANE_PACKS * PACK_BYTES
    is_short = rows <= SHORT_ROWS[job.dtype.char] or (are_few and fits_warp)
    with schedule.stage():
        if strips := _strips_for(schedule, side):
            _in_groups(schedule, side, strips)
        else:
            (_in_registers if is_short else _by_products)(schedule, side)


def _strips_for(schedule: Schedule[Singular], side: Side) -> Strips | None:
    job, rows = schedule.job, side.reflectors.rows
    if not has_matrix_unit(schedule.facts) or job.k < FEWEST_GROUPED[job.dtype.char]:
        return None
    return next((s for s in STRIPS[job.dtype.kind] if rows <= 8 * s.tiles * s.parts), None)


def _in_groups(schedule: Schedule[Singular], side: Side, shape: Strips) -> None:
    job, (entries, taus, ld, rows) = schedule.job, side.reflectors
    is_complex, itemsize = job.dtype.kind == "c", job.dtype.itemsize
    warps, count = shape.strips * shape.parts, blocks_for(job.k, 8)
    groups = schedule.reserve(
        job.batch * count * (2 * blocks_for(rows, 8) + 1 - count) * 64 * itemsize
    )
    shadows = 8 * (32 * warps if shape.parts > 1 else 1) * (16 if is_complex else 8)
    shared_bytes = 4 * shape.tiles * shape.parts * 64 * itemsize + shadows
    defines = defines_of(shape) | {
        "SHARED_BYTES": shared_bytes,
        "REAL_PRODUCTS": 3 if is_complex else 1,
    }
    module = Module("grouped_vectors", job.dtype, defines)
    schedule.launch(
        module,
        blocks_for(job.batch * count, warps),
        32 * warps,
        *(entries, taus, ld, job.batch, job.k, rows, groups),
        entry="form_groups",
    )
    schedule.launch(
        module,
        job.batch * blocks_for(side.count, 16 * shape.strips),
        32 * warps,
        *(groups, side.vectors, int(side.are_real), job.k, rows),
        *(side.count, int(side.is_transposed), side.result),
        shared_bytes=shared_bytes,
    )


def _in_registers(schedule: Schedule[Singular], side: Side) -> None:
    job, (entries, taus, ld, rows) = schedule.job, side.reflectors
    column_packs = blocks_for(rows * job.dtype.itemsize, PACK_BYTES)
    team = 1 << (blocks_for(column_packs, _LANE_PACKS) - 1).bit_length()
    packs = round_up(blocks_for(column_packs, team), 2)
    columns = 2 if 4 * packs > _HELD_PACKS or side.count < 16 else 4
    defines = {
        "THREADS": _SHORT_THREADS,
        "BLOCKS": 3,
        "TEAM": team,
        "PACKS": packs,
        "COLUMNS": columns,
    }
    schedule.launch(
        Module("short_vectors", job.dtype, defines),
        blocks_for(job.batch * blocks_for(side.count, columns) * team, _SHORT_THREADS),
        _SHORT_THREADS,
        *(entries, taus, ld, side.vectors, int(side.are_real), job.batch, job.k, rows),
        *(side.count, int(side.is_transposed), side.result),
    )


def _by_products(schedule: Schedule[Singular], side: Side) -> None:
    job, (entries, taus, ld, rows), count = schedule.job, side.reflectors, side.count
    batch, k, itemsize, tile = job.batch, job.k, job.dtype.itemsize, _TILES[job.dtype.itemsize]
    module = Module("long_vectors", job.dtype, tile.defines() | {"WIDEST": _WIDEST_BLOCK})
    width = min(k, 64 if k <= 512 else _WIDEST_BLOCK)
    blocks, sizes = blocks_for(k, width), (ld, k, rows, width)
    layout = (count, int(side.is_transposed))

    def multiply(entry: str, products: int, size: tuple[int, int], *arguments: Argument) -> None:
        shape = (products * tile.tiles(*size), tile.threads)
        shared_bytes = tile.shared_bytes(job.dtype)
        schedule.launch(module, *shape, *arguments, entry=entry, shared_bytes=shared_bytes)

    start = (side.vectors, int(side.are_real), batch, k, rows, *layout, side.result)
    schedule.launch(
        module, blocks_for(batch * rows * count, 256), 256, *start, entry="start_vectors"
    )
    projectors = schedule.reserve(batch * k * ld * itemsize)
    with schedule.stage():
        squares, triangles = (schedule.reserve(batch * blocks * width**2 * itemsize) for _ in "st")
        multiply("block_overlaps", batch * blocks, (width, width), entries, *sizes, squares)
        shape = ((batch * blocks, blocks_for(width, 8)), 256)
        schedule.launch(module, *shape, squares, taus, k, width, triangles, entry="block_triangles")
        arguments = (entries, *sizes, triangles, projectors)
        multiply("block_projectors", batch * blocks, (width, rows), *arguments)
    shadows = schedule.reserve(batch * width * count * itemsize)
    for block in reversed(range(blocks)):
        rest, length = (*sizes, block, side.result, *layout, shadows), rows - block * width
        multiply("project_vectors", batch, (width, count), projectors, *rest)
        size = (count, length) if side.is_transposed else (length, count)
        multiply("subtract_shadows", batch, size, entries, *rest)
