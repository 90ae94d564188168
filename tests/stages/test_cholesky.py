"""The Cholesky reduction's kernels, around an exact standard solver.

That keeps them apart from the other kernels, and cheap enough for every size class.
"""

import numpy as np
import pytest

from tests import emulator
from tests.support import pencils, targets
from xlinalg._backends.gpu.method import Planned
from xlinalg._core.call import Call, Stack, describe
from xlinalg._core.status import Status
from xlinalg._decompositions.eigh.options import Options
from xlinalg._decompositions.eigh.planning import as_interlude, for_eigh


def solve(target, a, b, **options):
    """Values, vectors and statuses."""

    def solve_standard(device, task, stack):
        reduced = target.get(stack.operands[0])
        reduced = np.tril(reduced) if task.options.lower else np.triu(reduced)
        finite = np.isfinite(reduced).all(axis=(1, 2))
        reduced[~finite] = 0
        w, v = np.linalg.eigh(reduced, "L" if task.options.lower else "U")
        wanted = slice(task.options.subset[0], task.options.subset[1] + 1)
        for output, result in zip(stack.outputs, (w, v), strict=True):
            output[...] = target.put(result[..., wanted])
        stack.status[...] = target.put(np.where(finite, Status.SOLVED, Status.NOT_FINITE))

    call = Call("eigh", Options(vectors=True, generalized=True, **options))
    layout, empty = describe(call, (a.shape, b.shape), (a.dtype.name,) * 2), target.device.xp.empty
    outputs = tuple(empty(*spec) for spec in layout.outputs)
    stack = Stack((target.put(a), target.put(b)), outputs, empty(len(a), np.uint8))
    Planned(for_eigh(as_interlude(solve_standard)))(target.device, layout.task, stack)
    return map(target.get, stack.results)


def check(target, rng, dtype, batch, n, pencil_type):
    a, b = (make(rng, (batch, n, n), dtype) for make in (pencils.hermitian, pencils.definite))
    for lower, factors, subset in ((True, batch, (0, n - 1)), (False, 1, (n // 3, n // 2))):
        given = (pencils.spoil_unread(x, lower) for x in (a, b[:factors]))
        w, v, status = solve(target, *given, lower=lower, pencil_type=pencil_type, subset=subset)
        assert not status.any()
        wanted = slice(subset[0], subset[1] + 1)
        pencils.assert_definite_pencil(a, b[:factors], w, v, pencil_type, wanted)


@pytest.mark.parametrize("pencil_type", [1, 2, 3])
@pytest.mark.parametrize("n", [3, 8, 13, 17, 32, 33, 64, 133])
def test_every_size_class(kernels, rng, n, pencil_type):
    # Up to 32, each size class, type and dtype costs a compilation.
    for dtype in "fdFD" if n > 32 or kernels.is_real_gpu else "fdFD"[(n + pencil_type) % 4]:
        check(kernels, rng, dtype, 19 if n <= 32 else 2, n, pencil_type)


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "n"), [(3000, 32), (300, 128), (40, 200), (1, 600)])
def test_stacks_that_fill_the_gpu(kernels, rng, dtype, batch, n):
    check(kernels, rng, dtype, batch, n, 1 + (n + dtype.itemsize // 8) % 3)


@pytest.mark.parametrize("n", [1, 32, 70])
@pytest.mark.parametrize("facts", [emulator.HOPPER, emulator.CDNA], ids=["reversed", "64 lanes"])
def test_other_lane_orders_and_widths(rng, n, facts):
    target = targets.Emulator(facts, reverse=facts is emulator.HOPPER)
    check(target, rng, np.complex128, 5, n, 3)
    assert target.device.waits == 0


@pytest.mark.parametrize(("n", "pencil_type"), [(8, 1), (13, 2), (70, 1), (70, 2)])
def test_a_bad_matrix_fails_alone_and_for_its_own_reason(kernels, rng, n, pencil_type):
    dtype = "fdFD"[(n + pencil_type) % 4]
    a, b = (make(rng, (9, n, n), dtype) for make in (pencils.hermitian, pencils.definite))
    b[1, 0, 0] = 0
    b[2, -1, -1] = -1
    b[3] = 1
    b[4, -1, 0] = np.nan
    b[5, -1, -1] = np.inf
    b[6, 0, 0], b[6, -1, 1] = -1, np.inf
    a[7, -1, 1] = -np.inf
    w, v, status = solve(kernels, a, b, pencil_type=pencil_type)
    expected = [Status.NOT_POSITIVE_DEFINITE] * 3 + [Status.NOT_FINITE] * 4
    assert status.tolist() == [Status.SOLVED, *expected, Status.SOLVED]
    pencils.assert_definite_pencil(a[::8], b[::8], w[::8], v[::8], pencil_type)
    *_, status = solve(kernels, a[:3], b[2:3], pencil_type=pencil_type)
    assert (status == Status.NOT_POSITIVE_DEFINITE).all()


@pytest.mark.parametrize(("n", "dtype"), [(3, "f"), (32, "d"), (70, "F"), (70, "d")])
def test_extreme_graded_and_nearly_singular_b(kernels, rng, n, dtype):
    a, b = (make(rng, (4, n, n), dtype) for make in (pencils.hermitian, pencils.definite))
    extreme = 1e30 if dtype in "fF" else 1e290
    grades = np.geomspace(1, extreme**-0.25, n)
    basis = np.linalg.eigh(a[3]).eigenvectors
    for x in (a, b):
        x[0] *= extreme
        x[1] /= extreme
    b[2] *= grades[:, None] * grades
    b[3] = basis * np.geomspace(1, 100 * np.finfo(dtype).eps, n) @ basis.conj().T
    w, v, status = solve(kernels, a, b)
    assert not status.any()
    pencils.assert_definite_pencil(a, pencils.hermitian_part(b), w, v)
