"""The places where the tests solve: the host, the emulator, or a real GPU."""

import contextlib
import functools
import os
import types
from unittest import mock

import numpy as np

from tests import emulator
from xlinalg import _adapters, _engine
from xlinalg._adapters.numpy import _prepared, layout_of
from xlinalg._backends.cpu import simd
from xlinalg._backends.gpu.cupy_device import find_gpus
from xlinalg._engine import plans, routing


class Host:
    """`put` moves a NumPy array to where `device` solves it, and `get` brings one back."""

    device = None
    is_real_gpu = False
    put = get = staticmethod(np.asarray)

    def call(self, function, *operands, **options):
        """A public function's results for NumPy operands, as NumPy arrays."""
        result = function(*map(self.put, operands), **options)
        return tuple(map(self.get, result)) if isinstance(result, tuple) else self.get(result)


@contextlib.contextmanager
def only_cpu_build(name):
    """Hides the CPU kernels' other builds. With None, the host is as without a compiler."""
    load = simd.load

    def forget_routes():
        for cached in (_prepared, plans.resident_plan, routing.for_chunk):
            cached.cache_clear()

    forget_routes()
    try:
        with mock.patch.object(simd, "load", lambda x: load(x) if x == name else "is hidden"):
            yield
    finally:
        forget_routes()


class Emulator(Host):
    """Has its own array type, for which the public functions go to the emulated device."""

    def __init__(self, facts=emulator.HOPPER, **manner):
        self.device = emulator.EmulatedGpu(facts, **manner)
        self.array_type = type("EmulatedArray", (np.ndarray,), {})
        adapter = types.SimpleNamespace(
            solve=self._solve,
            locate=self._locate,
            on_gpu=lambda array, function: function(self.device, array),
        )
        _adapters.ADAPTERS[self.array_type] = adapter

    def put(self, array):
        return np.asarray(array).view(self.array_type)

    def _locate(self, call, *operands):
        return self.device, layout_of(call, operands)

    def _solve(self, call, *operands):
        arrays = tuple(map(np.asarray, operands))
        return tuple(map(self.put, _engine.solve(*self._locate(call, *arrays), arrays)))


class RealGpu(Host):
    is_real_gpu = True

    def __init__(self, device):
        self.device = device
        self.put, self.get = device.xp.asarray, device.xp.asnumpy


@functools.cache
def real_gpu():
    gpus, _ = find_gpus()
    return RealGpu(gpus[0]) if gpus else None


@functools.cache
def emulated(reverse=False, **rounding):
    """The emulator, shaped like the GPU that XLINALG_TEST_EMULATE names: "hopper" or "cdna"."""
    name = os.environ.get("XLINALG_TEST_EMULATE", "hopper")
    facts = {"hopper": emulator.HOPPER, "cdna": emulator.CDNA}[name]
    return Emulator(facts, reverse=reverse, **rounding)


def kernel_target():
    """Where our own kernels run: on a real GPU if there is one, or else on the emulator."""
    if "XLINALG_TEST_EMULATE" in os.environ:
        return emulated()
    return real_gpu() or emulated()
