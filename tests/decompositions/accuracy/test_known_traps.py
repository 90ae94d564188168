"""Inputs on which other eigensolvers fail their users."""

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, matrices


def test_nan_on_the_diagonal_gives_no_plausible_values(target):
    a = np.array([[np.nan, 0.1], [0.1, 1]])
    with pytest.raises(xlinalg.LinAlgError, match="NaN or infinity"):
        target.call(xlinalg.eigvalsh, a)
    assert np.isnan(target.call(xlinalg.eigvalsh, a, errors="nan")).all()


@pytest.mark.parametrize("scale", [1e-12, 1, 1e10])
def test_double_eigenvalue_of_order_three(target, dtype, scale, rng):
    basis = np.linalg.qr(matrices.gaussian(rng, (200, 3, 3), np.result_type(dtype, float))).Q
    a = matrices.hermitian_part(scale * basis * [1, 1, -1] @ basis.conj().mT).astype(dtype)
    w, v = target.call(xlinalg.eigh, a)
    accuracy.assert_eigh(a, w, v)
    assert np.abs(w / scale - [-1, 1, 1]).max() < 20 * np.finfo(dtype).eps


def test_all_ones(hermitian_route, dtype):
    for n in hermitian_route.orders([16, 25, 38], [17, 19, 51, 63]):
        a = np.ones((2, n, n), dtype)
        accuracy.assert_eigh(a, *hermitian_route(xlinalg.eigh, a))
        accuracy.assert_eigh(a[0], *hermitian_route(xlinalg.eigh, a[0]))


def test_cyclic_permutation(general_route):
    for n in general_route.orders([32, 35], [259, 515]):
        a = np.roll(np.eye(n, dtype="complex128"), 1, axis=0)
        w, v = general_route(xlinalg.eig, a)
        accuracy.assert_eig(a, w, v)
        roots = np.exp(2j * np.pi * np.arange(n) / n)
        assert np.abs(roots[:, None] - w).min(axis=1).max() < 1e-12


def test_gram_matrix_of_low_rank(hermitian_route, rng):
    for n in hermitian_route.orders([32, 70], [1000]):
        factor = matrices.gaussian(rng, (n, 1 + n // 50), "float32")
        a = matrices.hermitian_part(factor @ factor.T)
        accuracy.assert_eigh(a, *hermitian_route(xlinalg.eigh, a))


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "n"), [(100_000, 8), (1_000_000, 3)])
@pytest.mark.parametrize("function", [xlinalg.eigh, xlinalg.eig])
def test_long_stack_needs_little_more_than_its_input_and_output(kernels, function, batch, n, rng):
    cupy = kernels.device.xp
    a = matrices.hermitian_part(matrices.gaussian(rng, (batch, n, n), "float32"))
    operand, pool = kernels.put(a), cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        w, v = function(operand)
    assert pool.total_bytes() <= w.nbytes + v.nbytes + a.nbytes
    assert accuracy.residual(a, w.get(), v.get()).max() <= 20
