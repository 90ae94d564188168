"""Multiplies the tridiagonal matrices' eigenvectors by the reduction's reflectors."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import blocks_for, round_up
from xlinalg._backends.gpu.product import PACK_BYTES, ProductShape, product_shape
from xlinalg._backends.gpu.schedule import Address, Argument, Module, Schedule
from xlinalg._stages.hermitian import Hermitian, Reduced, wanted_interval
from xlinalg._stages.matrix_unit import UnitShape

_STAGED_BYTES = 16 * 1024
_COLUMN_THREADS = 128
# By the size of a scalar: tiles that leave room in the registers for a second set of sums.
_COMPENSATED_SHAPES = {
    4: ProductShape(warps_down=2, warps_across=2, lane_rows=4, depth=16, resident_blocks=3),
    8: ProductShape(warps_down=2, warps_across=2, lane_rows=4, depth=16, resident_blocks=2),
    16: ProductShape(warps_down=2, warps_across=2, lane_rows=2, depth=16, resident_blocks=2),
}


# Vectors up to these orders stay in registers, a reflector at a time. Longer ones take matrix
# products, which pay sooner where the matrix unit does them. In float64 on an H100,
# benchmarks/tune.py finds products 7% slower at 129, and registers still 15% faster at 137.
COLUMN_ORDERS = {"f": 385, "d": 129, "F": 385, "D": 129}
_LANE_PACKS = 8

UNIT_SHAPES = {
    "f": UnitShape(2, 2, 64, 32, 16, 3, 2),
    "d": UnitShape(2, 2, 64, 32, 16, 3, 2),
    "F": UnitShape(2, 2, 32, 16, 16, 3, 3, 3),
    "D": UnitShape(2, 2, 32, 16, 16, 2, 3, 3),
}


def apply(schedule: Schedule[Hermitian], reduced: Reduced, *, on_unit: bool = False) -> None:
    """`on_unit` gives any products to the matrix unit, which the device must then have."""
    if schedule.job.n <= COLUMN_ORDERS[schedule.job.dtype.char]:
        _reflect_columns(schedule, reduced)
    else:
        _reflect_blocks(schedule, reduced, on_unit)


def _power_of_two_above(value: int) -> int:
    return 1 << (value - 1).bit_length()


class _Columns(NamedTuple):
    """A team of lanes holds `columns` vectors, each lane `packs` packs of each."""

    team: int
    packs: int
    columns: int


def _column_blocks(schedule: Schedule[Hermitian], team: int, columns: int) -> tuple[int, int]:
    """The blocks for one matrix, and the warps in each."""
    lanes = schedule.facts.lanes
    warps = blocks_for(schedule.job.count, lanes // team * columns)
    block_warps = blocks_for(warps, blocks_for(warps * lanes, _COLUMN_THREADS))
    return blocks_for(warps, block_warps), block_warps


def _column_shape(schedule: Schedule[Hermitian]) -> _Columns:
    job, facts, itemsize = schedule.job, schedule.facts, schedule.job.dtype.itemsize
    # Orders share a compiled kernel eight at a time.
    column_packs = round_up(job.n - 1, 8) * itemsize // PACK_BYTES
    team = max(4, _power_of_two_above(blocks_for(column_packs, _LANE_PACKS)))
    # A team's columns share each load of a reflector, as far as the device stays full.
    most = min(5, job.batch * job.count * team // (256 * facts.processors))
    team = team if most else max(team, 8)
    packs = blocks_for(column_packs, team)

    def cost(columns: int) -> float:
        """Fitted to times on an H100, where many long columns run short of registers."""
        is_crowded = packs > 6 and columns > (2 if itemsize == 16 else 4)
        blocks, warps = _column_blocks(schedule, team, columns)
        return blocks * warps * (columns + 0.6) * (1.25 if is_crowded else 1)

    return _Columns(team, packs, min(range(1, max(1, most) + 1), key=cost))


def _reflect_columns(schedule: Schedule[Hermitian], reduced: Reduced) -> None:
    job, lanes, itemsize = schedule.job, schedule.facts.lanes, schedule.job.dtype.itemsize
    team, packs, columns = _column_shape(schedule)
    reflector_bytes = team * packs * PACK_BYTES
    staged = min(
        team * PACK_BYTES // itemsize, 32, 2 * _STAGED_BYTES // _power_of_two_above(reflector_bytes)
    )
    blocks, block_warps = _column_blocks(schedule, team, columns)
    registers = 4 * packs * (columns + 1) + 32
    defines = {
        "THREADS": _COLUMN_THREADS,
        "BLOCKS": max(2, min(8, 512 // registers)),
        "TEAM": team,
        "PACKS": packs,
        "COLUMNS": columns,
        "STAGED": staged,
    }
    schedule.launch(
        Module("reflect_columns", job.dtype, defines),
        job.batch * blocks,
        block_warps * lanes,
        *(reduced.reflectors, reduced.ld, job.n, reduced.tau, job.vectors, job.count),
        *wanted_interval(job),
        shared_bytes=staged * (reflector_bytes + itemsize),
    )


def _multiply(
    schedule: Schedule[Hermitian],
    entry: str,
    module: Module,
    shape: ProductShape,
    size: tuple[int, int, int],
    *arguments: Argument,
) -> None:
    """`size` is the number of products, and the rows and columns of each."""
    blocks, shared_bytes = size[0] * shape.tiles(*size[1:]), shape.shared_bytes(module.dtype)
    schedule.launch(
        module, blocks, shape.threads, *arguments, entry=entry, shared_bytes=shared_bytes
    )


def _block_rows(n: int, width: int) -> range:
    """The rows that each block of reflectors reaches."""
    return range(n - 1, 0, -width)[::-1]


def _prepare_blocks(schedule: Schedule[Hermitian], reduced: Reduced, width: int) -> Address:
    job = schedule.job
    n, batch, itemsize = job.n, job.batch, job.dtype.itemsize
    blocks, matrices = blocks_for(n - 1, width), (reduced.reflectors, reduced.ld, n)
    projectors = schedule.reserve(batch * sum(_block_rows(n, width)) * width * itemsize)
    shape = _COMPENSATED_SHAPES[itemsize]
    module = Module("prepare_blocks", job.dtype, {"WIDTH": width, **shape.defines()})
    with schedule.stage():
        squares = schedule.reserve(batch * blocks * width**2 * itemsize)
        factors = schedule.reserve(batch * blocks * width**2 * itemsize)
        size = (batch * blocks, width, width)
        _multiply(schedule, "overlaps", module, shape, size, *matrices, squares)
        arguments = (squares, reduced.tau, n, factors)
        schedule.launch(module, batch * blocks * width // 8, 256, *arguments, entry="triangles")
        size = (batch * blocks, n - 1, width)
        _multiply(schedule, "projectors", module, shape, size, *matrices, factors, projectors)
    return projectors


def _block_width(job: Hermitian) -> int:
    """Wider blocks pass over the vectors less often, and cost more to prepare."""
    return 64 if job.n <= 385 else 256 if job.n > 1536 and job.dtype.kind == "f" else 128


def _reflect_blocks(schedule: Schedule[Hermitian], reduced: Reduced, on_unit: bool) -> None:
    job, facts = schedule.job, schedule.facts
    n, batch, count = job.n, job.batch, job.count
    width = _block_width(job)
    projectors = _prepare_blocks(schedule, reduced, width)

    def multiply(entry: str, size: tuple[int, int, int], *arguments: Argument) -> Module:
        if on_unit:
            unit = UNIT_SHAPES[job.dtype.char]
            module = unit.module("reflect_on_unit", job.dtype, WIDTH=width)
            blocks = size[0] * unit.tiles(*size[1:])
            unit.launch(schedule, module, blocks, *arguments, *wanted_interval(job), entry=entry)
            return module
        shape = product_shape(facts, job.dtype, *size)
        module = Module("reflect_blocks", job.dtype, {"WIDTH": width, **shape.defines()})
        _multiply(schedule, entry, module, shape, size, *arguments, *wanted_interval(job))
        return module

    tiles = batch * blocks_for(width, 64) * blocks_for(count, 64)
    most_splits = max(1, min(2 * facts.processors // tiles, 16, n // width))
    shadows = schedule.reserve(most_splits * batch * width * count * job.dtype.itemsize)
    for block, rows in enumerate(_block_rows(n, width)):
        span = max(64, round_up(blocks_for(rows, most_splits), 16))
        splits = blocks_for(rows, span)
        operands = (projectors, n, block, job.vectors, count, shadows, batch, span)
        module = multiply("project", (batch * splits, width, count), *operands)
        if splits > 1:
            size = batch * width * count
            parts = (shadows, size, splits)
            schedule.launch(module, blocks_for(size, 256), 256, *parts, entry="add_shadows")
        update = (reduced.reflectors, reduced.ld, n, block, shadows, job.vectors, count)
        multiply("subtract", (batch, rows, count), *update)
