"""A simple eigenpair's derivative does not suffer from the other vectors."""

import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests.support import losses
from tests.support.libraries import library_fixture, slow_in_jax
from tests.support.losses import assert_derivatives, relative_error
from tests.support.matrices import gaussian

framework = library_fixture("torch", "jax")


def _leslie(n=10):
    a = np.diag([0.8] * (n - 1), -1)
    a[0, 1:4] = 1
    return a


def _bidiagonal(n=16):
    a = np.diag(np.linspace(0, 0.05, n)) + np.eye(n, k=1)
    a[n // 2, n // 2] += 1
    return a


def _largest_value(a):
    w = xlinalg.eigvals(a).real
    return losses.namespace(w).max(w, axis=-1).sum()


def _leading_vectors(a):
    w, *sides = xlinalg.eig(a, left=True)
    leading = w.real == losses.namespace(w).max(w.real, axis=-1, keepdims=True)
    return sum(losses.weighted_sum((v * v * leading[..., None, :]).sum(-1)) for v in sides)


@slow_in_jax
@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("a", "norm"),
    [
        pytest.param(_leslie(), 1.145, id="Leslie"),
        pytest.param(_bidiagonal(), 8.432, id="bidiagonal"),
        pytest.param(scipy.linalg.block_diag(np.eye(30, k=1), 0.3), 1, id="long Jordan block"),
    ],
)
def test_largest_value_from_its_own_vectors(framework, kind, a, norm):
    w, left, right = scipy.linalg.eig(a, left=True)
    y, x = (v[:, w.real.argmax()].real for v in (left, right))
    (found,) = framework.gradient(_largest_value, a.astype(kind))
    assert np.linalg.norm(found) == pytest.approx(norm, rel=1e-3)
    assert relative_error(found, np.outer(y, x) / (y @ x)) < 100 * np.finfo(kind).eps


@slow_in_jax
def test_leading_vectors_beside_defective_and_nearly_defective_values(framework, rng):
    basis = np.linalg.qr(gaussian(rng, (10, 10), complex))[0]
    stack = [_leslie(), _bidiagonal(10), basis @ _bidiagonal(10) @ basis.conj().T]
    a = 4 * np.stack([*stack, rng.random((10, 10))])
    assert_derivatives(framework, rng, _leading_vectors, a, hermitian=False)


@slow_in_jax
def test_what_cannot_be_found_is_nan_only_if_the_loss_depends_on_it(framework):
    a = scipy.linalg.block_diag(np.eye(40, k=1), 0.5 * np.eye(2), 2).astype(np.float32)

    def of_the_pair(a):
        w = xlinalg.eigvals(a).real
        return (w * (abs(w - 0.5) < 0.1)).sum()

    assert np.isnan(framework.gradient(of_the_pair, a)[0]).any()
    np.testing.assert_allclose(framework.gradient(_largest_value, a)[0], a == 2, atol=1e-6)


@slow_in_jax
@pytest.mark.parametrize("shape", ["upper", "lower", "permuted", "sparse"])
@pytest.mark.parametrize("count", [1, 2], ids=["matrix", "pencil"])
def test_triangular_values_whose_vectors_have_no_accurate_inverse(framework, rng, count, shape):
    operands = np.triu(gaussian(rng, (count, 200, 20, 20), np.float32))
    order = {"upper": np.arange(20), "lower": np.arange(20)[::-1]}.get(shape, rng.permutation(20))
    operands = operands[..., order, :][..., order].copy()
    if shape == "sparse":
        operands *= rng.random((200, 20, 20)) + np.eye(20) > 0.3
    a, b = operands[0], operands[1] if count == 2 else np.tile(np.eye(20), (200, 1, 1))

    def loss(*operands):
        return framework.xp.max(xlinalg.eigvals(*operands, device="cpu").real, axis=-1).sum()

    def exact(a, b):
        w, left, right = scipy.linalg.eig(a.astype(float), b.astype(float), left=True)
        y, x = (v[:, w.real.argmax()].real for v in (left, right))
        return np.outer(y, x) / (y @ b @ x)

    expected = np.stack(list(map(exact, a, b)))
    errors = relative_error(framework.gradient(loss, *operands)[0], expected)
    if count == 2 and shape == "sparse":
        # Pivoting can spoil the inverse of the shifted pencil, and so the gradient.
        assert np.isfinite(errors).mean() > 0.95
        assert not (errors > 0.05).any()
    else:
        assert errors.max() < 1e-3


@slow_in_jax
def test_a_pencil_that_is_all_but_singular_gets_nan(framework, rng):
    operands, null = gaussian(rng, (2, 50, 6, 6), np.float64), gaussian(rng, (6, 1), np.float64)
    operands = (operands - (1 - 1e-5) * operands @ null @ null.T / (null.T @ null)).astype(
        np.float32
    )

    def loss(a, b):
        w = xlinalg.eigvals(a, b, device="cpu").real
        return framework.xp.where(abs(w) < 1e3, w, 0).sum()

    assert np.isnan(framework.gradient(loss, *operands)[0]).any(axis=(1, 2)).all()


@slow_in_jax
def test_the_second_derivative_there_is_nan(framework):
    assert np.isnan(framework.hessian(_largest_value, _bidiagonal(8))).any()


def test_mapped_and_traced_in_torch():
    torch = pytest.importorskip("torch")
    from torch.fx.experimental.proxy_tensor import make_fx

    a = torch.tensor(np.stack([_leslie(), _bidiagonal(10)]))
    gradient = torch.func.grad(lambda x: _largest_value(x) + xlinalg.eig(x)[1][0, 5].real)
    expected = torch.stack([gradient(x) for x in a])
    # Traced on a harmless matrix, so that a decision which the trace froze would show.
    traced = make_fx(torch.vmap(gradient))(torch.arange(10.0).double().diag().repeat(2, 1, 1))
    torch.testing.assert_close(traced(a), expected)
