"""Launches the kernels of `sqrtm`, `logm` and `expm`."""

from __future__ import annotations

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.method import for_orders, kernel_method, places_of
from xlinalg._backends.gpu.product import ProductShape, product_shape
from xlinalg._backends.gpu.schedule import Argument, Module, Schedule
from xlinalg._core.arrays import DType
from xlinalg._core.call import Task
from xlinalg._stages import general, schur_form
from xlinalg._stages.general.small import supports_small

_MOST_LANES = 16
"""Above this order a matrix gets a block, and its products go by tiles."""
_LANES_THREADS = 128
_SHARE_BYTES = 8
_LINE_VALUES = 4
"""The size of `Line` in spectrum.cuh, in complex numbers."""


def _with_spare_registers(shape: ProductShape, dtype: DType) -> ProductShape:
    """The same tile. The products alone fill the registers that the table leaves them."""
    if dtype.char == "D":
        shape = shape._replace(warps_down=2 * shape.warps_down, lane_rows=shape.lane_rows // 2)
    resident = shape.resident_blocks * 3 // 4
    # A processor's four schedulers each have their own registers, and the fullest sets the limit.
    return shape._replace(resident_blocks=resident // 4 * 4 or resident)


def _launch(
    schedule: Schedule[Task], file: str, defines: dict[str, int], *arguments: Argument
) -> None:
    """The kernel takes what `Workers` in workers.cuh does, the task's arrays, and `arguments`."""
    task, facts = schedule.job, schedule.facts
    n, batch, crew = task.n, task.batch, 1
    if n <= _MOST_LANES:
        team = max(4, 1 << (n - 1).bit_length())
        defines = defines | {"TEAM": team, "THREADS": _LANES_THREADS}
        threads, blocks, shared_bytes = _LANES_THREADS, blocks_for(batch * team, _LANES_THREADS), 0
    else:
        shape = _with_spare_registers(product_shape(facts, task.dtype, batch, n, n), task.dtype)
        defines = defines | {"TEAM": 0, **shape.defines()}
        crew = min(schedule.largest_crew(batch), shape.tiles(n, n))
        threads, blocks, shared_bytes = shape.threads, batch * crew, shape.shared_bytes(task.dtype)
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
    _launch(schedule, "schur_function", {"LINE_VALUES": _LINE_VALUES}, *arguments)


def _plan_exponential(schedule: Schedule[Task]) -> None:
    task = schedule.job
    _launch(schedule, "exponential", {}, schedule.reserve(5 * task.batch * task.matrix_bytes))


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
