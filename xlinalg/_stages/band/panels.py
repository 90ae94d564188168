"""Stage one: from a full matrix to a band, a panel of columns at a time."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import DeviceFacts, blocks_for, round_up
from xlinalg._backends.gpu.schedule import Address, Module, Schedule, defines_of
from xlinalg._core.arrays import DType
from xlinalg._stages.band.layout import BAND, mailbox_bytes, stride_of
from xlinalg._stages.hermitian import Hermitian, Reduced
from xlinalg._stages.matrix_unit import UnitShape
from xlinalg._stages.tridiagonalize.reduce_crews import survey, survey_shares


class PanelShape(NamedTuple):
    """The constants of factor_panel.cuh."""

    threads: int
    lane_rows: int
    blocks: int
    """That a processor holds."""
    letters: int
    """That a thread waits for at once."""

    @property
    def rows(self) -> int:
        return self.threads // 4 * self.lane_rows


PANEL_SHAPES = {
    4: PanelShape(256, 4, 2, 5),
    8: PanelShape(256, 4, 2, 3),
    16: PanelShape(256, 4, 1, 5),
}
MULTIPLY_SHAPES = {
    "f": UnitShape(4, 1, 32, 32, 16, 4, 3),
    "d": UnitShape(4, 1, 16, 32, 16, 4, 3),
    "F": UnitShape(4, 1, 16, 32, 16, 3, 3, 3),
    "D": UnitShape(4, 2, 16, 16, 16, 3, 2, 4),
}
UPDATE_SHAPES = {
    "f": UnitShape(2, 2, 32, 32, 16, 3, 4),
    "d": UnitShape(2, 2, 32, 32, 8, 4, 4),
    "F": UnitShape(2, 2, 32, 16, 16, 3, 3, 3),
    "D": UnitShape(2, 2, 32, 16, 16, 2, 3, 3),
}
_MOST_PARTS = 16
# What starting and ending a tile of `multiply_panel` costs, in columns.
_TILE_OVERHEAD = 96
_SQUARE_SPAN = 256


def largest_order(facts: DeviceFacts, dtype: DType) -> int:
    shape = PANEL_SHAPES[dtype.itemsize]
    return facts.processors * shape.blocks * shape.rows + BAND


def reduce(schedule: Schedule[Hermitian], reduced: Reduced, words: Address) -> Address:
    """Returns the triangles, which hold the bands. Also clears the workspace from `words` on."""
    job = schedule.job
    n, batch, itemsize = job.n, job.batch, job.dtype.itemsize
    ld, blocks = stride_of(n), blocks_for(n - BAND, PANEL_SHAPES[itemsize].rows)
    mail = schedule.reserve(batch * 2 * (1 + blocks) * mailbox_bytes(job.dtype))
    word_count, shares = schedule.words_since(words), survey_shares(schedule)
    peaks = schedule.reserve(batch * shares * job.real_dtype.itemsize)
    survey(schedule, peaks, words, word_count)

    triangles = schedule.reserve(batch * n * ld * itemsize)
    panels = schedule.reserve(batch * 4 * BAND * ld * itemsize)
    diagonal = MULTIPLY_SHAPES[job.dtype.char].rows
    schedule.launch(
        Module("load_triangle", job.dtype, {}),
        batch * blocks_for(n, BAND) ** 2,
        256,
        *(*reduced.arguments(job, n), peaks, shares, triangles, ld, diagonal),
        shared_bytes=BAND * (BAND + 1) * itemsize,
    )
    update = UPDATE_SHAPES[job.dtype.char]
    for order in range(n - BAND, 0, -BAND):
        block = (triangles, n, ld, order)
        _factor(schedule, block, panels, reduced, mail, blocks)
        with schedule.stage():
            _form_w(schedule, block, panels)
        module = update.module("update_triangle", job.dtype)
        tiles = batch * update.tiles(order, order)
        update.launch(schedule, module, tiles, *block, panels, diagonal)
    return triangles


def _factor(
    schedule: Schedule[Hermitian],
    block: tuple[Address, int, int, int],
    panels: Address,
    reduced: Reduced,
    mail: Address,
    most_blocks: int,
) -> None:
    job = schedule.job
    shape = PANEL_SHAPES[job.dtype.itemsize]
    crew = blocks_for(block[-1], shape.rows)
    turns = blocks_for(job.batch, schedule.facts.processors * shape.blocks // crew)
    defines = defines_of(shape)
    schedule.launch(
        Module("factor_panel", job.dtype, defines),
        blocks_for(job.batch, turns) * crew,
        shape.threads,
        *(*block, job.batch, panels, reduced.reflectors, reduced.ld, reduced.tau),
        *(mail, most_blocks),
        shared_bytes=(2 * BAND + 3 * shape.threads) * job.dtype.itemsize,
        cooperative=crew > 1,
    )


def _span(schedule: Schedule[Hermitian], shape: UnitShape, order: int) -> int:
    """The columns in each part of the product: those that fill the device most evenly."""
    tiles = schedule.job.batch * shape.tiles(order, BAND)
    places = schedule.facts.processors * shape.resident_blocks
    most = max(1, min(_MOST_PARTS, order // (2 * BAND)))
    spans = [round_up(blocks_for(order, parts), BAND) for parts in range(1, most + 1)]
    return min(
        spans,
        key=lambda span: (
            blocks_for(tiles * blocks_for(order, span), places) * (span + _TILE_OVERHEAD)
        ),
    )


def _form_w(
    schedule: Schedule[Hermitian], block: tuple[Address, int, int, int], panels: Address
) -> None:
    job, (ld, order) = schedule.job, block[2:]
    batch, itemsize, shape = job.batch, job.dtype.itemsize, MULTIPLY_SHAPES[job.dtype.char]
    span = _span(schedule, shape, order)
    parts = blocks_for(order, span)
    products = schedule.reserve(batch * parts * BAND * ld * itemsize)
    module = shape.module("multiply_panel", job.dtype)
    tiles = batch * parts * shape.tiles(order, BAND)
    shape.launch(schedule, module, tiles, *block, panels, products, span, along_depth=(True, True))

    shape = UnitShape(2, 2, 16, 16, 16, 3, 3, shape.real_products)
    module = shape.module("complete_panel", job.dtype)
    count = parts * blocks_for(order, _SQUARE_SPAN)
    squares = schedule.reserve(batch * count * BAND**2 * itemsize)
    head = (panels, ld, order, products, parts, squares)
    shape.launch(
        schedule,
        module,
        batch * count,
        *(*head, _SQUARE_SPAN),
        along_depth=(True, True),
        entry="project_products",
    )
    schedule.launch(
        module, batch * BAND, 256, squares, count, entry="add_squares", shared_bytes=256 * itemsize
    )
    shape.launch(schedule, module, batch * shape.tiles(BAND, order), *head, count)
