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
        factor = algebra.Factor(0, n * n, n, 1, 0)
        pair = algebra.Operands([factor, factor], a.dtype, batch, n)
        if a.dtype.char in "fF":
            algebra.tiled_product(device, pair, n, n, 0)
        if n <= algebra.LARGEST_ORDER:
            algebra.product(device, pair, 0)
            algebra.function_value(device, pair._replace(factors=[factor]), 0, 0)
            algebra.function_gradient(device, pair, *[0] * 6)
    return list(device.specs)


def covering_calls(facts, dtype, problems=PROBLEMS):
    """Calls (problem, batch, n), each with the modules that no call before it has launched."""
    orders = (*range(1, 34), *range(40, 401, 8), *range(41, 402, 8), 513, 769, 1025)
    shapes = [
        (batch, n)
        for n in sorted(orders)
        for batch in (2, 8, 20, 50, 100, 200, 300, 600, 3000, 40_000)
        if batch * n * n < 2**26
    ]
    calls, seen = {}, set()
    for problem, (batch, n) in itertools.product(problems, shapes):
        specs = instantiations(facts, [dtype], [(batch, n)], [problem])
        if new := [spec for spec in specs if spec not in seen]:
            calls[problem, batch, n] = new
            seen.update(new)
    return calls
