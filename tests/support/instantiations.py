"""Finds the kernel instantiations that the launchers ask for, without running any."""

import itertools
import types

import numpy as np

import xlinalg
from tests import emulator
from tests.support.calls import layout_of
from xlinalg._core.call import Call, Stack, describe
from xlinalg._decompositions.eigh import interval
from xlinalg._decompositions.inverse_basis.row import Options as InverseOptions
from xlinalg._decompositions.svd import jacobi
from xlinalg._derivatives import kernels as algebra
from xlinalg._engine import routing
from xlinalg._engine.settle import settle
from xlinalg._functions.foreach import packing
from xlinalg._stages.matrix_unit import has_matrix_unit

CALLS = {
    "eigh": (xlinalg.eigh, {}),
    "eigvalsh": (xlinalg.eigvalsh, {}),
    "pencil": (xlinalg.eigh, {"with_b": True}),
    "eig": (xlinalg.eig, {"left": True}),
    "eigvals": (xlinalg.eigvals, {}),
    "eig_pencil": (xlinalg.eig, {"with_b": True, "left": True}),
    "eigvals_pencil": (xlinalg.eigvals, {"with_b": True}),
    "schur": (xlinalg.schur, {}),
    "sorted": (xlinalg.schur, {"sort": "lhp"}),
    "hessenberg": (xlinalg.hessenberg, {"calc_q": True}),
    "svd": (xlinalg.svd, {}),
    "polar": (xlinalg.polar, {}),
    "sqrtm": (xlinalg.sqrtm, {}),
    "expm": (xlinalg.expm, {}),
}
# These serve only some GPUs or shapes.
ALL_CALLS = CALLS | {
    "two_stage": (xlinalg.eigh, {"route": "two_stage"}),
    "jacobi_svd": (xlinalg.svd, {"route": "one_sided_jacobi"}),
}
SHAPES = (
    (2, 3),
    (2, 8),
    (2, 16),
    (2, 32),
    (999, 8),
    (999, 32),
    (256, 64),
    (2, 128),
    (64, 300),
    (1, 1100),
)


class Recorder(emulator.EmulatedGpu):
    """Checks each launch's shape as the emulator does, and notes its module."""

    def __init__(self, facts):
        super().__init__(facts)
        self.specs = {}
        # Pages that nothing touches cost nothing.
        self.xp = types.SimpleNamespace(**vars(np) | {"empty": np.zeros})

    def _run(self, spec, *launch):
        self.specs[spec] = None


def instantiations(facts, dtypes="fdFD", shapes=SHAPES, calls=CALLS):
    """The ModuleSpecs that our own routes launch for these (batch, n) on a GPU of these facts."""
    device = Recorder(facts)
    for dtype, (batch, n), name in itertools.product(dtypes, shapes, calls):
        if name == "two_stage" and (n <= 32 or not has_matrix_unit(facts)):
            continue
        if name == "jacobi_svd" and n > jacobi.LARGEST_ORDER:
            continue
        function, options = ALL_CALLS[name]
        layout = layout_of(function, dtype, n, batch, **options)
        task, a = layout.task, np.zeros((1, 1), dtype)
        stack = Stack((a,) * len(task.operands), (a,) * len(layout.per_matrix), a)
        routing.choose(device, task, may_wait=False).solve(device, task, stack)
        settle(device, task, stack)
        if name == "eigvalsh":
            interval.common_slice(device, np.zeros(*layout.outputs[0]), (0, 1))
            packing.program_of(device, "pad", a.dtype, batch).run(0, n, 1, 0)
        if name == "eig":
            inversion = Call("inverse_basis", InverseOptions())
            basis = describe(inversion, ((batch, n, n),), (task.complex_dtype.name,)).task
            routing.choose(device, basis).solve(device, basis, Stack((a,), (a,), a))
        factor = algebra.Factor(0, n * n, n, 1, 0)
        pair = algebra.Operands([factor, factor], a.dtype, batch, n)
        algebra.tiled_product(device, pair, n, n, 0)
        if n <= 32:
            algebra.product(device, pair, 0)
            algebra.function_value(device, pair._replace(factors=[factor]), 0, 0)
            algebra.function_gradient(device, pair, *[0] * 6)
            algebra.pairs_gradient(device, pair._replace(factors=[factor] * 3), *[0] * 4)
    return list(device.specs)


def covering_calls(facts, dtype, calls=ALL_CALLS):
    """Calls (name, batch, n), each with the modules that no call before it has launched."""
    orders = (*range(1, 34), *range(40, 401, 8), *range(41, 402, 8), 513, 769, 1025)
    shapes = [
        (batch, n)
        for n in sorted(orders)
        for batch in (2, 8, 20, 50, 100, 200, 300, 600, 3000, 40_000)
        if batch * n * n < 2**26
    ]
    covering, seen = {}, set()
    for name, (batch, n) in itertools.product(calls, shapes):
        specs = instantiations(facts, [dtype], [(batch, n)], [name])
        if new := [spec for spec in specs if spec not in seen]:
            covering[name, batch, n] = new
            seen.update(new)
    return covering
