"""Launches the kernels of `sqrtm`, `logm` and `expm`."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.method import for_orders, kernel_method, places_of
from xlinalg._backends.gpu.product import ProductShape, product_shape
from xlinalg._backends.gpu.schedule import Argument, Module, Schedule
from xlinalg._core.arrays import DType
from xlinalg._core.call import Task
from xlinalg._stages import general, schur_form
from xlinalg._stages.general.small import supports_small
from xlinalg._stages.matrix_unit import UnitShape, has_matrix_unit

_MOST_LANES = 16
"""Above this order a matrix gets a block, and its products go by tiles."""
_LANES_THREADS = 128
_SHARE_BYTES = 8
_LINE_VALUES = 4
"""The size of `Line` in spectrum.cuh, in complex numbers."""

# Four real products for a complex one keep a tiny imaginary part right, as a complex step needs.
UNIT_SHAPES = {
    "f": UnitShape(4, 2, 32, 32, 16, 3, 2),
    "d": UnitShape(4, 2, 32, 32, 16, 3, 2),
    "F": UnitShape(2, 2, 32, 32, 16, 3, 2, 4),
    "D": UnitShape(2, 2, 32, 32, 16, 2, 2, 4),
}
_LEAST_UNIT_ORDER = 97


def _with_spare_registers(shape: ProductShape, dtype: DType) -> ProductShape:
    """The same tile. The products alone fill the registers that the table leaves them."""
    if dtype.char == "D":
        shape = shape._replace(warps_down=2 * shape.warps_down, lane_rows=shape.lane_rows // 2)
    resident = shape.resident_blocks * 3 // 4
    # A processor's four schedulers each have their own registers, and the fullest sets the limit.
    return shape._replace(resident_blocks=resident // 4 * 4 or resident)


class _Workers(NamedTuple):
    """The launch shape for workers.cuh."""

    defines: dict[str, int]
    threads: int
    blocks: int
    crew: int = 1
    shared_bytes: int = 0


def _ordinary_workers(schedule: Schedule[Task], least_resident: int = 1) -> _Workers:
    task = schedule.job
    n, batch = task.n, task.batch
    if n <= _MOST_LANES:
        team = max(4, 1 << (n - 1).bit_length())
        blocks = blocks_for(batch * team, _LANES_THREADS)
        return _Workers({"TEAM": team, "THREADS": _LANES_THREADS}, _LANES_THREADS, blocks)
    shape = product_shape(schedule.facts, task.dtype, batch, n, n)
    shape = _with_spare_registers(shape, task.dtype)
    shape = shape._replace(resident_blocks=max(least_resident, shape.resident_blocks))
    crew = min(schedule.largest_crew(batch), shape.tiles(n, n))
    defines = {"TEAM": 0, "ON_UNIT": 0, **shape.defines()}
    return _Workers(defines, shape.threads, batch * crew, crew, shape.shared_bytes(task.dtype))


def _workers_on_unit(schedule: Schedule[Task]) -> _Workers:
    task = schedule.job
    shape = UNIT_SHAPES[task.dtype.char]
    most = schedule.largest_crew(task.batch, shape.resident_blocks)
    # No more blocks than finish as soon.
    tiles = shape.tiles(task.n, task.n)
    crew = blocks_for(tiles, blocks_for(tiles, most))
    shared_bytes = shape.shared_bytes(task.dtype, along_depth=(True, False))
    defines = {"TEAM": 0, "ON_UNIT": 1, **shape.defines()}
    return _Workers(defines, shape.threads, task.batch * crew, crew, shared_bytes)


def _launch(
    schedule: Schedule[Task], file: str, workers: _Workers, *arguments: Argument, **defines: int
) -> None:
    """The kernel takes what `Workers` in workers.cuh does, the task's arrays, and `arguments`."""
    task = schedule.job
    n, batch, (_, threads, blocks, crew, shared_bytes) = task.n, task.batch, workers
    defines |= workers.defines
    module, barriers = Module(file, task.dtype, defines), schedule.reserve_barriers(batch, crew)
    if crew > 1:
        words = schedule.words_since(barriers)
        schedule.launch(module, 1, threads, barriers, words, entry="clear_barriers")
    shares = schedule.reserve(blocks * _SHARE_BYTES * (crew > 1))
    (matrices,), (results,), status = places_of(task)
    schedule.launch(
        module,
        blocks,
        threads,
        *(batch, n, crew, barriers, shares, matrices, results, status, *arguments),
        shared_bytes=shared_bytes,
        cooperative=crew > 1,
    )


def _plan_from_schur_form(schedule: Schedule[Task]) -> None:
    task = schedule.job
    n, is_logarithm, (forms,) = task.n, task.call.name == "logm", places_of(task).outputs
    bases = schedule.reserve(task.batch * task.matrix_bytes)
    with schedule.stage():
        schur_form.iterate(schedule, forms, bases)
        schur_form.finish(schedule, forms, bases)
    stride = (2 + is_logarithm) * n * n + _LINE_VALUES * n
    scratch = schedule.reserve(task.batch * stride * task.complex_dtype.itemsize)
    arguments = (bases, scratch, stride, n // task.options.copies, int(is_logarithm))
    # The triangular factor's steps wait for memory, and a second block fills those waits.
    workers = _ordinary_workers(schedule, 1 + (task.batch > schedule.facts.processors))
    _launch(schedule, "schur_function", workers, *arguments, LINE_VALUES=_LINE_VALUES)


def _plan_exponential(schedule: Schedule[Task]) -> None:
    task, facts = schedule.job, schedule.facts
    # Fewer tiles than processors would be better off smaller.
    tiles = task.batch * UNIT_SHAPES[task.dtype.char].tiles(task.n, task.n)
    on_unit = has_matrix_unit(facts) and task.n >= _LEAST_UNIT_ORDER and tiles >= facts.processors
    workers = _workers_on_unit(schedule) if on_unit else _ordinary_workers(schedule)
    _launch(schedule, "exponential", workers, schedule.reserve(5 * task.batch * task.matrix_bytes))


FROM_SCHUR_FORM = (
    kernel_method(
        "shared_qr",
        "small_general",
        "n <= 32: the QR algorithm in shared memory, then one launch for the triangular factor",
        _plan_from_schur_form,
        supports_small,
    ),
    kernel_method(
        "multishift_qr",
        "large_general",
        "n > 32: multishift QR, then one launch for the triangular factor",
        _plan_from_schur_form,
        general.supports_large,
    ),
)
EXPONENTIAL = kernel_method(
    "taylor_series",
    "scaling_and_squaring",
    "Taylor's series and each matrix's own number of squarings, in one launch",
    _plan_exponential,
    for_orders(1, 32_000),
)
