"""Counts the eigenvalues in an interval on the GPU, with one launch and one wait."""

from __future__ import annotations

from xlinalg._backends.gpu.device import Gpu, blocks_for
from xlinalg._backends.gpu.schedule import (
    Module,
    Schedule,
    given,
    program_for,
)
from xlinalg._core.arrays import Array, DType
from xlinalg._stages.hermitian import interval_arguments

_THREADS = 256


def common_slice(device: Gpu, values: Array, interval: tuple[float, float]) -> slice | None:
    """The indices of the values in the interval. None if they differ across the stack, or one
    matrix has failed. `values` is C-contiguous and not empty.
    """
    n = values.shape[-1]
    program = program_for(device, _plan, (values.dtype, values.size, n))
    differs, below, above, _ = device.read_words(
        lambda words: program.run(values, *interval_arguments(interval), words)
    )
    return None if differs else slice(below, n - above)


def _plan(schedule: Schedule[tuple[DType, int, int]]) -> None:
    (dtype, total, n), (values, low, high, words) = schedule.job, given(4)
    module, blocks = Module("interval", dtype, {"THREADS": _THREADS}), blocks_for(total, _THREADS)
    schedule.launch(
        module, blocks, _THREADS, values, total, n, low, high, words, entry="find_interval"
    )
