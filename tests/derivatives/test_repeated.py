"""At repeated eigenvalues, a loss that ignores the basis of their space gets its exact gradient."""

import numpy as np
import pytest

import xlinalg
from tests.support import losses, pencils
from tests.support.libraries import library_fixture, slow_in_jax
from tests.support.losses import assert_derivatives, relative_error, with_spectrum
from tests.support.matrices import gaussian, hermitian_part

framework = library_fixture("torch", "jax")


@pytest.mark.parametrize("solver", [xlinalg.eigh, xlinalg.eig])
def test_leading_eigenvector_beside_a_double_eigenvalue(framework, solver):
    def loss(a):
        w, v = solver(a)
        leading = (v * (w.real > 3)).sum(-1).real
        return leading[0] * (leading[1] + 2 * leading[2])

    expected = np.zeros((3, 3))
    expected[1:, 0] = 1 / 3, 2 / 3
    if solver is xlinalg.eigh:
        expected = hermitian_part(expected)
    (found,) = framework.gradient(loss, np.diag([4.0, 1.0, 1.0]))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-15)


def test_sum_of_squared_eigenvalues_of_the_identity(framework):
    def loss(*copies):
        values = (
            xlinalg.eigh(copies[0]).eigenvalues,
            xlinalg.eigvalsh(copies[1]),
            xlinalg.eig(copies[2]).eigenvalues,
            xlinalg.eigvals(copies[3]),
        )
        return sum((w * w).sum().real for w in values)

    for found in framework.gradient(loss, *[np.eye(3)] * 4):
        np.testing.assert_array_equal(found, 2 * np.eye(3))


@pytest.mark.parametrize("n", [4, 12, 32, pytest.param(100, marks=pytest.mark.gpu)])
def test_projector_at_any_scale(framework, rng, dtype, n):
    if n != 4 and not framework.on_gpu and (dtype, n) != (np.float32, 32):
        pytest.skip("the host's solver is the same for every order")
    k, extreme = n // 2, 1e30 if np.finfo(dtype).bits == 32 else 1e290
    scales = np.repeat([1 / extreme, 1e-9, 1, 1e9, extreme], 40)[:, None, None]
    wide = np.result_type(dtype, np.float64)
    unit = with_spectrum(rng, np.repeat([1.0, 3.0], k), wide, batch=(len(scales),))
    weights = pencils.hermitian(rng, (n, n), dtype)

    def loss(a, weights):
        v = xlinalg.eigh(a).eigenvectors[..., k:]
        return (v.conj()[..., :, None, :] * weights[..., None] * v[..., None, :, :]).sum().real

    upper = (unit - np.eye(n)) / 2
    expected = hermitian_part(upper @ weights @ (np.eye(n) - upper))
    found, _ = framework.gradient(loss, (unit * scales).astype(dtype), weights)
    assert relative_error(found * scales, expected).max() < 100 * np.finfo(dtype).eps


@pytest.mark.parametrize("pencil_type", [1, 2, 3])
@slow_in_jax
def test_projector_of_a_pencil(framework, rng, pencil_type):
    def loss(a, b):
        w, v = xlinalg.eigh(a, b, type=pencil_type, subset_by_index=(1, 2))
        return losses.weighted_sum(v @ v.conj().mT) + (w * w).sum()

    b = pencils.definite(rng, (20, 4, 4), complex)
    factor = np.linalg.cholesky(b)
    congruence = factor if pencil_type == 1 else np.linalg.inv(factor).conj().mT
    reduced = with_spectrum(rng, [1, 2, 2, 4], complex, batch=(20,))
    a = hermitian_part(congruence @ reduced @ congruence.conj().mT)
    assert_derivatives(framework, rng, loss, a, b, hermitian=True)


@pytest.mark.parametrize("kind", [np.float32, np.complex128])
@slow_in_jax
def test_spectral_projector_of_a_general_matrix_at_any_scale(framework, rng, kind):
    extreme = 1e30 if kind is np.float32 else 1e290
    scales = np.repeat([1 / extreme, 1, extreme], 60)[:, None, None]
    wide = np.result_type(kind, np.float64)
    unit = with_spectrum(rng, [1, 1, 3, 3], wide, batch=(len(scales),), normal=False)
    weights = gaussian(rng, (4, 4), kind)

    def loss(a, weights):
        w, v = xlinalg.eig(a)
        upper = w.real > w.real.mean(-1)[..., None]
        rows = framework.xp.linalg.inv(v) * upper[..., None]
        return (v[..., None] * rows[..., None, :, :] * weights.conj()[:, None, :]).sum().real

    upper = (unit - np.eye(4)).conj().mT / 2
    lower = np.eye(4) - upper
    expected = (upper @ weights @ lower + lower @ weights @ upper) / 2
    found, _ = framework.gradient(loss, (unit * scales).astype(kind), weights)
    assert relative_error(found * scales, expected).max() < 2000 * np.finfo(kind).eps


def _leading_pair(a):
    w, v = xlinalg.eig(a)
    leading = w.real == losses.namespace(w).max(w.real, axis=-1, keepdims=True)
    return (leading * (w.real + abs(v[..., 0, :] + 2 * v[..., 1, :]) ** 2)).sum()


def test_simple_pair_beside_dependent_eigenvectors(framework, rng):
    """Solvers return such vectors for a matrix of low rank, and must for a Jordan block."""
    jordan = np.diag([4.0, 1, 1, 0, 0, -1, -2, -3]) + np.triu(rng.random((8, 8)), 1)
    rank_one = [np.outer(*rng.integers(1, 5, (2, 8))) for _ in range(10)]
    a = np.stack([jordan, jordan.T, rng.random((8, 8)), *rank_one])
    assert_derivatives(framework, rng, _leading_pair, a, hermitian=False)


@pytest.mark.parametrize("kind", [np.float32, np.complex128])
@slow_in_jax
def test_eigenvalue_sum_of_a_general_matrix_of_low_rank(framework, rng, kind):
    def loss(a, scales):
        return ((xlinalg.eigvals(a) * (1 / scales[..., 0]) + 1) ** 2).sum().real

    extreme = 1e30 if kind is np.float32 else 1e290
    scales = np.repeat([1 / extreme, 1, extreme], 20)[:, None, None].astype(np.finfo(kind).dtype)
    unit = np.stack([np.outer(*rng.integers(1, 5, (2, 12))) / 16 for _ in scales])
    found, _ = framework.gradient(loss, (unit * scales).astype(kind), scales)
    assert (
        relative_error(found * scales, 2 * (unit.mT + np.eye(12))).max() < 2000 * np.finfo(kind).eps
    )


@slow_in_jax
@pytest.mark.parametrize("n", [12, 64])
def test_beside_a_long_jordan_block_the_gradient_is_rough_or_nan_but_not_noise(framework, rng, n):
    """Rounding decides which of the longer ones are NaN, so there are several."""
    stack = np.diag([4.0] + [1] * (n - 1)) + np.triu(rng.random((16, n, n)), 1)
    directions = rng.standard_normal((4, n, n))
    (gradients,) = framework.gradient(_leading_pair, stack.astype(np.float32))
    for a, found in zip(stack, gradients, strict=True):
        if n == 12 or not np.isnan(found).all():
            expected = [losses.finite_difference(_leading_pair, [a], [x], 1e-9) for x in directions]
            miss = (found * directions).sum(axis=(1, 2)) - expected
            assert np.linalg.norm(miss) < 0.1 * np.linalg.norm(expected)


@slow_in_jax
def test_close_but_distinct_eigenvalues_keep_their_large_gradient(framework):
    def loss(a):
        v = xlinalg.eigh(a).eigenvectors
        return v[0, 1] * v[1, 1]

    gap = 2.0**-40
    (found,) = framework.gradient(loss, np.diag([1, 1 + gap]))
    np.testing.assert_allclose(found * gap, [[0, 0.5], [0.5, 0]], rtol=0, atol=1e-12)


@pytest.mark.parametrize("solver", [xlinalg.eigvalsh, xlinalg.eigvals])
def test_second_derivative_at_a_repeated_eigenvalue_is_nan_and_not_wrong(framework, solver):
    found = framework.hessian(lambda a: (solver(a) ** 2).sum().real, np.diag([1.0, 1.0, 2.0]))
    assert np.isnan(found[0, 1, 0, 1])


@slow_in_jax
def test_second_derivative_of_a_simple_eigenvalue_asked_for_alone(framework):
    def loss(a):
        return xlinalg.eigvalsh(a, subset_by_index=(2, 2)).sum()

    expected = np.zeros((3, 3, 3, 3))
    for k in (0, 1):
        pair = np.zeros((3, 3))
        pair[k, 2] = pair[2, k] = 0.5
        expected += 2 / 3 * np.multiply.outer(pair, pair)
    np.testing.assert_allclose(framework.hessian(loss, np.diag([1.0, 1, 4])), expected, atol=1e-15)
