"""The derivatives of `sqrtm`, `logm` and `expm`, at a defective matrix."""

import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests.support import matrices
from tests.support.libraries import library_fixture, slow_in_jax

pytestmark = pytest.mark.usefixtures("both_host_routes")
framework = library_fixture("torch", "jax")
every_function = pytest.mark.parametrize("name", ["sqrtm", "logm", "expm"])


def defective(rng, dtype):
    q = np.linalg.qr(matrices.gaussian(rng, (2, 3, 3), dtype)).Q
    return q @ (2 * np.eye(3) + np.eye(3, k=1)) @ q.conj().mT


def slope(name, a, direction, order=1):
    """By Cauchy's integral over a small circle of multiples of the direction."""
    steps = 0.05 * np.exp(2j * np.pi * np.arange(12) / 12)
    values = [getattr(scipy.linalg, name)(a + step * direction) / step**order for step in steps]
    return order * np.mean(values, axis=0)


def assert_both_modes(framework, name, a, direction, weights):
    function, expected = getattr(xlinalg, name), slope(name, a, direction)
    np.testing.assert_allclose(framework.slope(function, [a], [direction]), expected, atol=1e-10)
    (gradient,) = framework.gradient(lambda x: (function(x) * framework.put(weights)).sum().real, a)
    np.testing.assert_allclose(np.vdot(gradient, direction).real, (expected * weights).sum().real)


@slow_in_jax
@every_function
@pytest.mark.parametrize("dtype", "dD")
def test_both_modes(framework, rng, name, dtype):
    others = matrices.gaussian(rng, (2, 2, 3, 3), dtype)
    assert_both_modes(framework, name, defective(rng, dtype), *others)


def test_both_modes_in_each_framework(framework, rng):
    others = matrices.gaussian(rng, (2, 2, 3, 3), "D")
    assert_both_modes(framework, "sqrtm", defective(rng, "D"), *others)


def test_second_derivatives(framework, rng):
    a, (direction, weights) = defective(rng, "d")[0], rng.standard_normal((2, 3, 3))
    hessian = framework.hessian(lambda x: (xlinalg.expm(x) * framework.put(weights)).sum(), a)
    found = np.einsum("ij,ijkl,kl", direction, hessian, direction)
    np.testing.assert_allclose(found, (slope("expm", a, direction, 2).real * weights).sum())


@slow_in_jax
@every_function
@pytest.mark.parametrize("size", [0, 1e-25, 1e25])
def test_the_size_of_a_direction_does_not_matter(framework, rng, name, size):
    a, direction = defective(rng, "d"), rng.standard_normal((2, 3, 3))
    found = framework.slope(
        getattr(xlinalg, name), [a.astype("f")], [(direction * size).astype("f")]
    )
    expected = slope(name, a, direction).real * size
    np.testing.assert_allclose(found, expected, atol=2e-5 * abs(expected).max())


@slow_in_jax
def test_a_real_matrix_passed_as_complex_keeps_its_branch(framework, rng):
    v, values = np.eye(4) + rng.standard_normal((20, 4, 4)) / 8, np.array([-1, 2, -3, 4]) + 0j
    inverse, roots = np.linalg.inv(v), np.sqrt(values)
    direction = matrices.gaussian(rng, v.shape, "D")
    expected = v @ (inverse @ direction @ v / (roots + roots[:, None])) @ inverse
    found = framework.slope(xlinalg.sqrtm, [v * values @ inverse], [direction])
    np.testing.assert_allclose(found, expected, atol=1e-12)


@slow_in_jax
def test_a_change_of_branch_gives_nan(framework, rng):
    """Nearly Hermitian, so that rounding alone decides the side of the negative axis."""
    q = np.linalg.qr(matrices.gaussian(rng, (40, 4, 4), "D")).Q
    a, direction = q * [-1, 2, -3, 4] @ q.conj().mT, matrices.gaussian(rng, q.shape, "D")
    x = framework.get(xlinalg.sqrtm(framework.put(a)))
    found = framework.slope(xlinalg.sqrtm, [a], [direction])
    assert not (abs(x @ found + found @ x - direction) > 1e-10).any()


@slow_in_jax
def test_a_singular_matrix_has_no_gradient_and_spares_the_others(framework):
    a = np.array([np.diag([4.0, 0]), np.diag([4.0, 1])])
    (gradient,) = framework.gradient(lambda x: xlinalg.sqrtm(x).sum(), a)
    assert np.isnan(gradient[0]).all()
    np.testing.assert_allclose(gradient[1], [[1 / 4, 1 / 3], [1 / 3, 1 / 2]])


def test_torch_maps_and_compiles_the_gradient(rng):
    torch = pytest.importorskip("torch")
    a = torch.tensor(defective(rng, "d"), requires_grad=True)

    def log_determinant(x):
        return xlinalg.logm(x).diagonal(0, -2, -1).sum()

    torch.compile(log_determinant, backend="aot_eager", fullgraph=True)(a).backward()
    for gradient in (a.grad, torch.func.vmap(torch.func.grad(log_determinant))(a)):
        torch.testing.assert_close(gradient, a.inverse().mT, rtol=0, atol=1e-13)
