"""The derivatives of eig(a, b)."""

import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests.support import losses
from tests.support.libraries import library_fixture, slow_in_jax
from tests.support.losses import assert_derivatives, relative_error, with_spectrum
from tests.support.matrices import gaussian

framework = library_fixture("torch", "jax")


def _finite_pairs(a, b, left=False):
    w, *sides = xlinalg.eig(a, b, left=left)
    xp = losses.namespace(w)
    # A change in b moves an infinite eigenvalue to a large one.
    is_finite = abs(w) < 12
    w = xp.where(is_finite, w, 0)
    return losses.of_values(w) + sum(losses.of_phased_vectors(w / 4, v) for v in sides)


def _mixed(rng, a, b):
    left, right = np.linalg.qr(gaussian(rng, (2, *a.shape), a.dtype))[0]
    return left @ a @ right, left @ b @ right


def _constrained(rng):
    """x' = K x + g p with the constraint g^T x = 0: the infinite eigenvalue is defective."""
    a = np.zeros((5, 5))
    a[:4, :4] = with_spectrum(rng, [-1, 0.2, 1, 2], float, normal=False)
    a[4, :4] = a[:4, 4] = rng.standard_normal(4)
    return a, np.diag([1.0, 1, 1, 1, 0])


@slow_in_jax
@pytest.mark.parametrize("kind", [float, complex])
def test_values_and_both_vectors_with_a_shared_b(framework, rng, kind):
    a, b = gaussian(rng, (2, 4, 4), kind), np.eye(4) + gaussian(rng, (4, 4), float) / 8
    assert_derivatives(framework, rng, lambda *x: _finite_pairs(*x, True), a, b, hermitian=False)


def _singular_pencils(rng):
    a, b = _constrained(rng)
    index_one = with_spectrum(rng, [0, 1, 2, 3, 4], float, normal=False), np.diag([1.0, 1, 1, 0, 0])
    pairs = (a, b), _mixed(rng, a, b), index_one, _mixed(rng, *index_one)
    return np.stack(pairs, axis=1)


@slow_in_jax
def test_finite_pairs_beside_infinite_ones(framework, rng):
    assert_derivatives(framework, rng, _finite_pairs, *_singular_pencils(rng), hermitian=False)


@pytest.mark.parametrize("framework", ["jax-cpu"], indirect=True)
def test_finite_pairs_beside_infinite_ones_in_jax(framework, rng):
    operands, directions = _singular_pencils(rng), rng.standard_normal((2, 4, 5, 5))
    found = np.vdot(framework.gradient(_finite_pairs, *operands), directions)
    assert found == pytest.approx(losses.finite_difference(_finite_pairs, operands, directions))


@slow_in_jax
def test_b_alone_at_a_repeated_eigenvalue(framework, rng):
    b = np.diag([1.0, 2, 3, 0]) + np.triu(rng.random((4, 4)), 1)
    a, b = _mixed(rng, b * [2, 2, 1, 0] + np.diag([0, 0, 0, 1]), b)

    def loss(b):
        w = xlinalg.eigvals(a.tolist(), b)
        return losses.of_values(losses.namespace(w).where(abs(w) < 12, w, 0))

    assert_derivatives(framework, rng, loss, b, hermitian=False)


@slow_in_jax
@pytest.mark.parametrize(("kind", "extreme"), [(np.float32, 1e15), (np.float64, 1e140)])
def test_the_least_value_at_any_scale_and_grading(framework, rng, kind, extreme):
    a, b = _constrained(rng)
    a = a + 3 * b
    pairs = [(a * x, b * y) for x in (1 / extreme, extreme) for y in (1 / extreme, extreme)]
    pairs += [(a, b + np.diag([0, 0, 0, 1e-6 - 1, 0])), (np.diag([1, 2, 3, 4, 4e5]), np.eye(5))]
    a, b = np.stack(pairs, axis=1).astype(kind)

    def loss(a, b):
        sizes = abs(xlinalg.eigvals(a, b))
        return framework.xp.log(framework.xp.min(sizes, axis=-1)).sum()

    for k, found in enumerate(zip(*framework.gradient(loss, a, b), strict=True)):
        w, left, right = scipy.linalg.eig(a[k].astype(float), b[k].astype(float), left=True)
        least = abs(w).argmin()
        y, x = left[:, least].conj(), right[:, least]
        for_b = -np.outer(y, x) / (y @ b[k] @ x)
        expected = np.stack([-for_b / w[least], for_b]).real
        assert relative_error(np.stack(found), expected).max() < 500 * np.finfo(kind).eps


@slow_in_jax
def test_second_derivative_is_right_or_nan(framework, rng):
    x, u, v = rng.standard_normal((3, 2, 3, 3)) / 4
    x[1] += np.eye(3)

    def loss(x):
        return _finite_pairs(x[0], x[1])

    def slope(y):
        return losses.finite_difference(loss, [y], [u], 1e-3)

    found = np.einsum("aijbkl,aij,bkl", framework.hessian(loss, x), u, v)
    assert found == pytest.approx(losses.finite_difference(slope, [x], [v], 1e-3), rel=1e-5)
    x[1] = np.diag([1, 1, 0])
    assert np.isnan(framework.hessian(loss, x)).any()


@slow_in_jax
def test_a_failed_or_undefined_pencil_leaves_its_neighbours_alone(framework, rng):
    def loss(a, b):
        return xlinalg.eigvals(a, b, errors="nan").real.sum()

    a, b = rng.standard_normal((2, 3, 2, 2))
    a[1, 0, 0], a[2, 0], b[2, 0] = np.nan, 0, 0
    found, _ = framework.gradient(loss, a, b)
    np.testing.assert_allclose(found[0], np.linalg.inv(b[0]).T)
    assert np.isnan(found[1:]).all()
