"""Emulated arrays that stay on their device through NumPy's functions, as CuPy's do."""

import functools

import numpy as np
import pytest

from tests.support import targets


def _array_function(self, function, types, args, kwargs):
    result = np.ndarray.__array_function__(self, function, types, args, kwargs)
    return result.view(type(self)) if isinstance(result, np.ndarray) else result


@functools.cache
def _closed_emulator():
    emulator = targets.Emulator(targets.emulated().device.facts)
    emulator.array_type.__array_function__ = _array_function
    return emulator


@pytest.fixture
def closed_kernels(kernels):
    """As `kernels`, for calls that compute with their arrays between solves."""
    return kernels if kernels.is_real_gpu else _closed_emulator()
