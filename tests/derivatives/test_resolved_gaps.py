"""A gap that the solver resolves is no repeated eigenvalue, however large the largest one is."""

import mpmath
import numpy as np
import pytest

import xlinalg
from tests.support import losses, pencils, references
from tests.support.libraries import library_fixture, slow_in_jax
from tests.support.losses import relative_error, with_spectrum
from tests.support.matrices import gaussian, hermitian_part

framework = library_fixture("torch", "jax")


def _graded_diagonals():
    return np.stack([np.diag(np.float32([1, 2, top])) for top in (4e5, 1e10, 1e30)])


def _first_vector(solver):
    def loss(a):
        v = solver(a).eigenvectors.real
        return (v[..., 0, 0] * v[..., 1, 0]).sum()

    return loss


@slow_in_jax
@pytest.mark.parametrize(
    ("solver", "expected"), [(xlinalg.eigh, [-0.5, -0.5]), (xlinalg.eig, [0, -1])]
)
def test_small_gap_beside_a_huge_eigenvalue(framework, solver, expected):
    a, loss = _graded_diagonals(), _first_vector(solver)
    (found,) = framework.gradient(loss, a)
    np.testing.assert_allclose(found[:, [0, 1], [1, 0]], [expected] * 3, atol=1e-6)
    assert framework.slope(loss, [a], [np.ones_like(a)]) == pytest.approx(-3, rel=1e-6)


@slow_in_jax
def test_an_exact_gap_of_a_few_units_of_rounding(framework):
    gap = 2.0**-21
    (found,) = framework.gradient(_first_vector(xlinalg.eigh), np.diag(np.float32([1, 1 + gap])))
    assert found[0, 1] == pytest.approx(-0.5 / gap)


def test_only_a_loss_that_tells_tiny_eigenvalues_apart_feels_their_gap(framework, rng):
    """Points on a line, but for noise. Rounding in the loss over that gap would be 1e9."""
    a = np.zeros((40, 3, 3), np.float32)
    a[:, :2, :2], a[:, 2, 2] = with_spectrum(rng, [1e-16, 2e-16], np.float32, batch=(40,)), 1
    factors, weights = np.float32([[1, 1, 0], [1, 0, 0]] * 20), gaussian(rng, (3, 3), np.float32)

    def loss(a, factors, weights):
        v = xlinalg.eigh(a).eigenvectors
        return ((v * factors[:, None])[:, :, None] * v[:, None] * weights[..., None]).sum()

    expected = references.of_projectors(a, weights, factors, hermitian=True)
    assert relative_error(framework.gradient(loss, a, factors, weights)[0], expected).max() < 1e-4


@slow_in_jax
def test_a_repeated_eigenvalue_beside_a_huge_one_stays_repeated(framework, rng):
    a = np.zeros((40, 4, 4), np.float32)
    a[:, :3, :3], a[:, 3, 3] = with_spectrum(rng, [1, 1, 2], np.float32, batch=(40,)), 1e7
    direction = pencils.hermitian(rng, a.shape, np.float32)

    def projector(a):
        v = xlinalg.eigh(a).eigenvectors[..., :2]
        return (v[:, :, None] * v[:, None]).sum(-1)

    expected = losses.finite_difference(projector, [a.astype(float)], [direction.astype(float)])
    assert relative_error(framework.slope(projector, [a], [direction]), expected).max() < 1e-4


@slow_in_jax
def test_whitening_by_hand_with_one_large_feature(framework, rng):
    samples = rng.standard_normal((200, 8)) * [1000, 1, 1, 1, 1, 1, 1, 1]
    a, weights = np.cov(samples.T).astype(np.float32)[None], gaussian(rng, (8, 8), np.float32)

    def loss(a, weights):
        w, v = xlinalg.eigh(a)
        return ((v * w[:, None] ** -0.5)[:, :, None] * v[:, None] * weights[..., None]).sum()

    expected = references.of_function(a, weights, lambda w: 1 / mpmath.sqrt(w), hermitian=True)
    assert relative_error(framework.gradient(loss, a, weights)[0], expected) < 2e-5


@slow_in_jax
@pytest.mark.parametrize("pencil_type", [1, 2, 3])
def test_a_pencil_with_one_tiny_mass(framework, rng, pencil_type):
    a = hermitian_part(np.diag([1, 1, 2, 3.0]) + 0.1 * rng.standard_normal((4, 4)))
    b = np.diag([1e-6 if pencil_type == 1 else 1e6, 1, 1, 1])

    def loss(a, b):
        v = xlinalg.eigh(a, b, type=pencil_type).eigenvectors
        return v[1, 0] * v[2, 0]

    found = framework.gradient(loss, a.astype(np.float32), b.astype(np.float32))
    for pair in zip(found, framework.gradient(loss, a, b), strict=True):
        assert relative_error(*pair) < 2e-5


def test_the_matrix_may_be_changed_before_the_backward_pass():
    torch = pytest.importorskip("torch")
    leaf = torch.tensor(_graded_diagonals(), requires_grad=True)
    a = leaf.clone()
    loss = _first_vector(xlinalg.eigh)(a)
    a.zero_()
    assert torch.autograd.grad(loss, leaf)[0][:, 0, 1].tolist() == [-0.5] * 3
