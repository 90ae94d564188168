"""The accuracy and the structure of Hessenberg and Schur forms, for NumPy and CuPy stacks."""

import numpy as np
from array_api_compat import array_namespace

from tests.support import accuracy


def factor_error(a, form, basis):
    """The larger of |Q F Q^H - A| / (n eps |A|) and Q's orthogonality, in the 1-norm."""
    unit, wide = a.shape[-1] * np.finfo(form.dtype).eps, np.result_type(form.dtype, float)
    scale = accuracy.scale_to_one(a.astype(wide))[..., None, None]
    a, form, q = a * scale, form * scale, basis.astype(wide)
    errors = (abs(x).sum(axis=-2).max(axis=-1) for x in (q @ form @ q.conj().mT - a, a))
    residual = next(errors) / (unit * np.maximum(next(errors), 0.5))
    return np.maximum(residual, accuracy.orthogonality(basis))


def is_hessenberg(form):
    return ~(array_namespace(form).tril(form, k=-2) != 0).any(axis=(-2, -1))


def is_schur(form):
    """Triangular, but for standard 2 x 2 blocks in a real form."""
    diagonal, above, below = (form.diagonal(k, -2, -1) for k in (0, 1, -1))
    faults = in_block = below != 0
    if form.dtype.kind == "f":
        is_standard = (diagonal[..., 1:] == diagonal[..., :-1]) & (
            np.sign(above) == -np.sign(below)
        )
        faults = in_block & ~is_standard
        faults[..., 1:] |= in_block[..., 1:] & in_block[..., :-1]
    return is_hessenberg(form) & ~faults.any(axis=-1)


def left_half_error(form, count):
    """How far an eigenvalue is on the wrong side of the imaginary axis, in units of n eps |T|."""
    xp, n = array_namespace(form), form.shape[-1]
    scaled = (
        form
        * accuracy.scale_to_one(form.astype(np.result_type(form.dtype, float)))[..., None, None]
    )
    side = xp.where(xp.arange(n) < count[..., None], 1.0, -1.0)
    error = (side * scaled.diagonal(0, -2, -1).real).max(axis=-1)
    norm = np.maximum(abs(scaled).sum(axis=-2).max(axis=-1), 0.5)
    return error / (n * np.finfo(form.dtype).eps * norm)


def _assert_factors(a, form, basis):
    assert form.dtype == basis.dtype
    errors = factor_error(a, form, basis)
    assert (errors <= 20).all(), f"matrices {np.flatnonzero(~(errors <= 20))}: {errors.max()}"


def assert_hessenberg(a, form, basis):
    _assert_factors(a, form, basis)
    assert is_hessenberg(form).all()
    assert (basis[..., 0] == np.eye(a.shape[-1])[0]).all()


def assert_schur(a, form, basis, in_left_half=None):
    _assert_factors(a, form, basis)
    assert is_schur(form).all(), f"matrices {np.flatnonzero(~is_schur(form))} are not standard"
    if in_left_half is not None:
        assert (left_half_error(form, in_left_half) <= 20).all(), "wrong order"
