"""Finds the kernel instantiations that the launchers ask for, without running any."""

import itertools
import types

import numpy as np

from tests import emulator
from xlinalg import _routes
from xlinalg._gpu import algebra, interval
from xlinalg._gpu.settle import settle
from xlinalg._problem import Problem, Stack, describe

PROBLEMS = (
    Problem(hermitian=True, right=True),
    Problem(hermitian=True, right=False),
    Problem(hermitian=True, right=True, generalized=True),
    Problem(hermitian=False, right=True, left=True),
    Problem(hermitian=False, right=False),
)
SHAPES = ((2, 3), (2, 8), (2, 16), (2, 32), (256, 64), (2, 128), (64, 300), (1, 1100))


class Recorder(emulator.EmulatedGpu):
    """Checks each launch's shape as the emulator does, and notes its module."""

    def __init__(self, facts):
        super().__init__(facts)
        self.specs = {}
        # Pages that nothing touches cost nothing.
        self.xp = types.SimpleNamespace(**vars(np) | {"empty": np.zeros})

    def _run(self, spec, *launch):
        self.specs[spec] = None


def instantiations(facts, dtypes="fdFD", shapes=SHAPES, problems=PROBLEMS):
    """The ModuleSpecs that our own routes launch for these (batch, n) on a GPU of these facts."""
    device = Recorder(facts)
    for dtype, (batch, n), problem in itertools.product(dtypes, shapes, problems):
        a = np.zeros((batch, n, n), dtype)
        b = a if problem.generalized else None
        layout = describe(problem, a.shape, a.dtype.name)
        values, *vectors = (np.zeros(*output) for output in layout.outputs)
        left, right = [None, None, *vectors][-2:]
        stack = Stack(a, b, values, left, right, np.zeros(batch, np.uint8))
        for route in _routes.ROUTES:
            if not route.waits and route.refusal(device, layout.task) is None:
                route.solve(device, layout.task, stack)
        settle(device, layout.task, stack)
        if problem.hermitian:
            interval.common_slice(device, values, (0, 1))
        if n <= algebra.LARGEST_ORDER:
            factor = algebra.Factor(0, n * n, n, 1, 0)
            pair = algebra.Pair(factor, factor, a.dtype, batch, n)
            algebra.product(device, pair, 0)
            algebra.function_gradient(device, pair, *[0] * 6)
    return list(device.specs)
