"""Derivatives of the SVD and its kin, against differences of NumPy's results."""

import numpy as np
import pytest

import xlinalg
from tests.support.libraries import library_fixture, slow_in_jax
from tests.support.matrices import gaussian
from xlinalg._adapters import namespace_of

framework = library_fixture("torch", "jax")
SHAPES = [(3, 3), (5, 3), (2, 4), (3, 1)]


def with_values(rng, shape, values, dtype):
    u, _, vh = np.linalg.svd(gaussian(rng, shape, dtype), full_matrices=False)
    return (u * np.array(values)[..., None, : min(shape)] @ vh).astype(dtype)


def difference(function, a, direction, step=1e-6):
    return (function(a + step * direction) - function(a - step * direction)) / (2 * step)


def assert_derivatives(framework, rng, function, a):
    """Both modes, for a function of a stack that gives one array."""
    direction = gaussian(rng, a.shape, a.dtype)
    expected = difference(function, a, direction)
    slope = framework.slope(function, [a], [direction])
    np.testing.assert_allclose(slope, expected, atol=1e-7)
    weights = gaussian(rng, expected.shape, expected.dtype)
    (gradient,) = framework.gradient(lambda x: (function(x) * framework.put(weights)).sum().real, a)
    assert np.vdot(gradient, direction).real == pytest.approx(
        (expected * weights).sum().real, abs=1e-6
    )


def joined(*parts):
    xp = namespace_of(parts[0])
    return xp.concat([xp.reshape(part + 0j, (-1,)) for part in parts])


def projector(columns):
    return columns @ columns.conj().mT


def all_of_svd(a):
    """With the spans of the further vectors, whose bases are arbitrary."""
    u, s, vh = xlinalg.svd(a, fix_phase=True)
    k = s.shape[-1]
    return joined(u[..., :k], s, vh[..., :k, :], projector(u[..., k:]), projector(vh.mT[..., k:]))


def products(a):
    both = *xlinalg.polar(a), xlinalg.polar(a, "left")[1]
    return joined(*both, xlinalg.pinv(a, return_rank=True)[0], xlinalg.svdvals(a).sum(-1))


def test_all_four_functions(framework, rng):
    a = with_values(rng, (4, 2), [[2, 1], [0.5, 0.3]], "D")
    assert_derivatives(framework, rng, lambda x: joined(all_of_svd(x), products(x)), a)


@slow_in_jax
@pytest.mark.parametrize("dtype", "dD")
@pytest.mark.parametrize("shape", SHAPES)
class TestEveryShape:
    def test_simple_values(self, framework, rng, shape, dtype):
        def thin(x):
            return joined(*xlinalg.svd(x, full_matrices=False, fix_phase=True))

        a = with_values(rng, shape, [[3, 2, 1]], dtype)
        for function in (all_of_svd, thin, xlinalg.svdvals, products):
            assert_derivatives(framework, rng, function, a)

    def test_products_are_exact_at_repeated_values(self, framework, rng, shape, dtype):
        a = with_values(rng, shape, [[1, 1, 1], [2, 2, 1], [1 + 1e-13, 1, 1]], dtype)
        assert_derivatives(framework, rng, products, np.concat([a, np.eye(*shape)[None]]))

    @pytest.mark.parametrize("rtol", [1e-3, 0.5])
    def test_pinv_at_constant_rank(self, framework, rng, shape, dtype, rtol):
        a = with_values(rng, shape, [[1, 0, 0], [1, 1, 0], [1, 0.3, 0.3], [2, 2, 0.4]], dtype)
        assert_derivatives(framework, rng, lambda x: xlinalg.pinv(x, rtol=rtol), a)


@slow_in_jax
@pytest.mark.parametrize(("shape", "dtype"), [((4, 2), "D"), ((2, 3), "d")])
def test_second_derivatives(framework, rng, shape, dtype):
    a = with_values(rng, shape, [3, 1], dtype)
    direction, weights = gaussian(rng, shape, dtype), framework.put(rng.standard_normal(999))

    def loss(x):
        results = joined(all_of_svd(x), products(x), xlinalg.pinv(x, rtol=0.5))
        return (results * weights[: len(results)]).sum().real

    expected = difference(lambda x: framework.gradient(loss, x)[0], a, direction)
    if hasattr(framework, "torch"):
        slope = framework.slope(framework.torch.func.grad(loss), [a], [direction])
    else:
        slope = framework.slope(framework.jax.grad(loss), [a], [direction]).conj()
    np.testing.assert_allclose(slope, expected, atol=1e-7)


@slow_in_jax
@pytest.mark.parametrize("dtype", "dD")
def test_subspaces_of_repeated_and_zero_values(framework, rng, dtype):
    def subspaces(x):
        u, _, vh = xlinalg.svd(x)
        return joined(u[..., :2] @ vh[..., :2, :], projector(u[..., 2:]), projector(vh.mT[..., 2:]))

    for shape in (4, 4), (6, 4), (3, 5):
        a = with_values(rng, shape, [[1, 1, 0, 0], [2, 1, 0.5, 0], [2, 2, 1, 1]], dtype)
        assert_derivatives(framework, rng, subspaces, a)


@slow_in_jax
def test_a_flat_point_cloud_turns_as_a_nearly_flat_one(framework, rng):
    a = np.stack([np.diag([2.0, 2.0, thickness]) for thickness in (0, 1e-12)])
    direction = gaussian(rng, (1, 3, 3), float).repeat(2, axis=0)
    flat, thin = framework.slope(lambda x: xlinalg.polar(x)[0], [a], [direction])
    np.testing.assert_allclose(flat, thin, atol=1e-11, equal_nan=False)


@slow_in_jax
def test_a_small_gap_in_a_graded_matrix_is_not_taken_for_rounding(framework):
    def loss(x):
        u = xlinalg.svd(x).U
        return u[0, 2] * u[1, 2]

    (gradient,) = framework.gradient(loss, np.diag(np.float32([1, 2, 4e6])))
    np.testing.assert_allclose([gradient[0, 1], gradient[1, 0]], [-2 / 3, -1 / 3], rtol=1e-5)


@slow_in_jax
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_derivatives_at_extreme_scales(framework, rng, scale):
    a, direction = gaussian(rng, (2, 4, 3), "f")
    for function, degree in ((xlinalg.pinv, -1), (lambda x: xlinalg.polar(x)[0], 0)):
        slope = framework.slope(function, [a * scale], [direction * scale])
        expected = framework.slope(function, [a], [direction])
        np.testing.assert_allclose(slope / scale**degree, expected, atol=1e-4)


def test_second_derivatives_are_right_or_nan(framework, rng):
    """The squares of the values sum to those of the entries."""
    a = with_values(rng, (3, 2), [[2, 1], [1, 1], [1, 0]], float)
    hessian = framework.hessian(lambda x: (xlinalg.svdvals(x) ** 2).sum(), a).reshape(3, 6, 3, 6)
    np.testing.assert_allclose(hessian[0, :, 0], 2 * np.eye(6), atol=1e-12)
    assert np.isnan(hessian[1, :, 1]).all()
    assert np.isnan(hessian[2, :, 2]).all()


@slow_in_jax
def test_matrices_without_entries_and_failed_ones(framework, rng):
    def loss(x):
        inverse, (u, p) = xlinalg.pinv(x, errors="nan"), xlinalg.polar(x, errors="nan")
        return inverse.sum() + u.sum() + p.sum() + xlinalg.svd(x, errors="nan").U.sum()

    assert framework.gradient(loss, np.ones((2, 3, 0)))[0].shape == (2, 3, 0)
    a = gaussian(rng, (2, 3, 2), float)
    a[1, 0, 0] = np.inf
    (gradient,) = framework.gradient(loss, a)
    assert np.isfinite(gradient[0]).all()
    assert np.isnan(gradient[1]).all()


@pytest.mark.parametrize("transform", ["vmap", "compile", "export"])
def test_torchs_transforms(rng, transform):
    torch = pytest.importorskip("torch")

    class Loss(torch.nn.Module):
        def forward(self, x):
            inverse, rank = xlinalg.pinv(x, rtol=0.1, return_rank=True)
            rows = xlinalg.svd(x, fix_phase=True).Vh[..., :2, :]
            return (inverse.mT + xlinalg.polar(x)[0] + rows).sum((-2, -1)) * rank

    a = torch.tensor(gaussian(rng, (4, 2, 3), float), requires_grad=True)
    changed = {
        "vmap": lambda: torch.vmap(Loss()),
        "compile": lambda: torch.compile(Loss(), fullgraph=True, backend="aot_eager"),
        "export": lambda: torch.export.export(Loss(), (a,)).module(),
    }[transform]()
    expected, found = (torch.autograd.grad(f(a).sum(), a)[0] for f in (Loss(), changed))
    torch.testing.assert_close(found, expected)
