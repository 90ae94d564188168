"""A GPU on the CPU: the product's own launchers and kernel sources, run by g++."""

import ctypes
import math
import operator

import numpy as np

from tests.emulator import build
from xlinalg._backends.gpu.device import DeviceFacts, Gpu

# Few processors, so that kernels which size their grid by them stay cheap.
HOPPER = DeviceFacts("cuda", "emulated H100", "sm_90", 32, 227 * 1024, 4, 2**33)
CDNA = DeviceFacts("rocm", "emulated MI300", "gfx942", 64, 64 * 1024 - 256, 4, 2**33)
H100 = HOPPER._replace(processors=132)
MI300 = CDNA._replace(processors=304)

RUINOUS = 255
"""The one seed of `noise` that makes the approximations useless."""

FAULTS = {
    1: "threads wait at a barrier that others never reach",
    2: "a write went outside the shared memory",
    3: "a lane used a mask that lacks it or its source",
    4: "a thread waits without end for another block",
}


class PoisoningNumPy:
    """NumPy, except that fresh memory holds NaN or -1, so that reading it shows."""

    def __getattr__(self, name):
        return getattr(np, name)

    @staticmethod
    def empty(shape, dtype=float):
        # Aligned as a GPU's allocations are.
        size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        memory = np.full(size + 256, 0xFF, np.uint8)
        return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 256)

    def empty_like(self, model, dtype=None):
        return self.empty(model.shape, dtype or model.dtype)


class EmulatedGpu(Gpu):
    """Its arrays are NumPy's. Right kernels give right answers under all of these options:

    reverse   runs threads and blocks from last to first
    noise     if not zero, seeds errors in the approximate reciprocals and inverse roots
    contract  lets the compiler fuse products into sums
    """

    def __init__(self, facts=HOPPER, *, reverse=False, noise=0, contract=True):
        super().__init__()
        self.label = "emulator"
        self.facts = facts
        self.xp = PoisoningNumPy()
        self.reverse, self.noise, self.contract = reverse, noise, contract
        self.waits = 0
        """How often the host has waited for the device."""

    def _load(self, spec, entry, cooperative):
        def launch(grid, threads, shared_bytes, arguments):
            grid = (*(grid if isinstance(grid, tuple) else (grid,)), 1, 1)[:3]
            assert min(grid) > 0, grid
            assert max(grid[1:]) < 2**16, grid
            assert 0 < threads <= 1024, threads
            assert shared_bytes <= self.facts.shared_bytes, shared_bytes
            assert not cooperative or self.facts.platform == "cuda", "CuPy lacks it on ROCm"
            assert not cooperative or math.prod(grid) * threads <= 2048 * self.facts.processors
            self._run(spec, entry, grid, threads, arguments, shared_bytes, cooperative)

        return launch

    def _run(self, spec, entry, grid, threads, arguments, shared_bytes, cooperative):
        caller = getattr(build.module(spec, self.contract), f"call_{entry}")
        assert len(arguments) == caller(None), f"{entry} takes {caller(None)} arguments"
        words = (ctypes.c_longlong * len(arguments))(*arguments)
        shape = map(int, (*grid, threads, shared_bytes, spec.lanes))
        single = spec.dtype.char in "fF"
        manner = (self.reverse, cooperative, single, self.noise)
        if fault := build.runtime().emulate(caller, words, *shape, *manner):
            raise RuntimeError(f"{entry}: {FAULTS[fault]}")

    def addresses(self, arguments):
        return list(map(as_word, arguments))

    def free_bytes(self):
        return self.facts.total_bytes

    def is_capturing(self):
        return False

    def read_words(self, launch):
        words = np.zeros(4, np.int32)
        launch(words.ctypes.data)
        self.waits += 1
        return words.tolist()

    def to_host(self, array):
        self.waits += 1
        return np.array(array)


def as_word(argument):
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data
    return 0 if argument is None else operator.index(argument)
