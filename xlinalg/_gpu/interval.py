"""Counts the eigenvalues in an interval on the GPU, with one launch and one wait."""

from __future__ import annotations

import struct

from xlinalg._gpu.device import Gpu, blocks_for
from xlinalg._problem import Array

_THREADS = 256


def as_arguments(interval: tuple[float, float]) -> tuple[int, int]:
    """The bounds' bits, since a launch takes only integers."""
    low, high = struct.unpack("2q", struct.pack("2d", *interval))
    return low, high


def common_slice(device: Gpu, values: Array, interval: tuple[float, float]) -> slice | None:
    """The indices of the values in the interval. None if they differ across the stack, or one
    matrix has failed. `values` is C-contiguous and not empty.
    """
    kernel = device.kernel("interval", "find_interval", values.dtype, THREADS=_THREADS)
    total, n = values.size, values.shape[-1]
    arguments = (values, total, n, *as_arguments(interval))
    differs, below, above, _ = device.read_words(
        lambda words: kernel(blocks_for(total, _THREADS), _THREADS, *arguments, words)
    )
    return None if differs else slice(below, n - above)
