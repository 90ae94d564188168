"""Test pencils, and the accuracy expected of their solutions, in double precision."""

import numpy as np

from tests.support.matrices import gaussian, hermitian_part


def hermitian(rng, shape, dtype):
    return hermitian_part(gaussian(rng, shape, dtype))


def definite(rng, shape, dtype):
    """Positive definite, with a condition number of about ten."""
    x, n = gaussian(rng, shape, np.result_type(dtype, np.float64)), shape[-1]
    return hermitian_part(x @ x.conj().mT / max(n, 1) + np.eye(n) / 2).astype(dtype)


def spoil_unread(matrices, lower, garbage=np.nan):
    """A copy with garbage wherever a Hermitian solver must not look."""
    n = matrices.shape[-1]
    unread = ~np.tri(n, dtype=bool) if lower else np.tri(n, k=-1, dtype=bool)
    return np.where(unread, matrices.dtype.type(garbage), matrices)


def _norm(x):
    return np.abs(x).sum(axis=-2).max(axis=-1)


def assert_definite_pencil(a, b, w, v, pencil_type=1, wanted=slice(None)):
    """Check `eigh(a, b)` in the reduced problem, where errors grow with b's condition number."""
    assert (w.dtype, v.dtype) == (np.finfo(a.dtype).dtype, a.dtype)
    assert (w[..., 1:] >= w[..., :-1]).all(), "values must ascend"
    unit = a.shape[-1] * np.finfo(a.dtype).eps
    a, b, w, v = (x.astype(np.result_type(x.dtype, np.float64)) for x in (a, b, w, v))
    factor = np.linalg.cholesky(b)
    inverse = np.linalg.inv(factor.conj().mT).conj().mT
    congruence = inverse if pencil_type == 1 else factor.conj().mT
    reduced = congruence @ a @ congruence.conj().mT
    y = (inverse if pencil_type == 3 else factor.conj().mT) @ v
    # A diagonal scaling of b does no harm to Cholesky's method.
    scaling = np.diagonal(b, axis1=-2, axis2=-1).real ** -0.5
    bound = unit * (20 + 4 * np.linalg.cond(scaling[..., None] * b * scaling[..., None, :]))

    residual = _norm(reduced @ y - y * w[..., None, :])
    assert (residual <= bound * _norm(reduced)).all(), residual / (bound * _norm(reduced))
    orthogonality = _norm(y.conj().mT @ y - np.eye(y.shape[-1]))
    assert (orthogonality <= bound).all(), orthogonality / bound
    error = np.abs(w - np.linalg.eigvalsh(reduced)[..., wanted]).max(axis=-1)
    assert (error <= bound * _norm(reduced)).all(), error / (bound * _norm(reduced))


def assert_general_pencil(a, b, homogeneous, v, *, left=False):
    """Check the right or left vectors of `eig(a, b, homogeneous_eigvals=True)`."""
    assert homogeneous.dtype == v.dtype == np.result_type(a.dtype, np.complex64)
    eps = np.finfo(v.dtype).eps
    a, b, homogeneous, v = (x.astype(np.complex128) for x in (a, b, homogeneous, v))
    if left:
        a, b, homogeneous = a.conj().mT, b.conj().mT, homogeneous.conj()
    alpha, beta = homogeneous[..., :1, :], homogeneous[..., 1:, :]
    residual = np.abs(a @ v * beta - b @ v * alpha).sum(axis=-2, keepdims=True)
    size = _norm(a)[..., None, None] * np.abs(beta) + _norm(b)[..., None, None] * np.abs(alpha)
    assert (residual <= 20 * a.shape[-1] * eps * size).all()

    tolerance = (a.shape[-1] + 8) * eps
    assert (np.abs(np.linalg.norm(v, axis=-2) - 1) <= tolerance).all(), "vectors need unit norm"
    largest_real = np.where(v.imag == 0, np.abs(v), 0).max(axis=-2)
    assert (largest_real >= np.abs(v).max(axis=-2) - tolerance).all()
