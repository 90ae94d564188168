"""The accuracy that every route promises, measured in double precision for each matrix."""

import numpy as np
import scipy.linalg
from array_api_compat import array_namespace


def _in_double(x):
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def _norm(x):
    return np.abs(x).sum(axis=-2).max(axis=-1)


def _frobenius(x):
    return (abs(x) ** 2).sum(axis=(-2, -1)) ** 0.5


def scale_to_one(a):
    """For each matrix, the power of two that takes its largest entry into [1/2, 1)."""
    return np.ldexp(1.0, -np.frexp(np.abs(a).max(axis=(-2, -1)))[1])


def _unit(v):
    return v.shape[-2] * np.finfo(v.dtype).eps


def residual(a, w, v):
    """|AV - VW| / (n eps |A|) in the 1-norm."""
    unit = _unit(v)
    a, w, v = map(_in_double, (a, w, v))
    scale = scale_to_one(a)
    a, w = a * scale[..., None, None], w * scale[..., None]
    return _norm(a @ v - v * w[..., None, :]) / (unit * np.maximum(_norm(a), 0.5))


def orthogonality(v):
    """|V^H V - I| / (n eps) in the 1-norm."""
    double = _in_double(v)
    return _norm(double.conj().mT @ double - array_namespace(v).eye(v.shape[-1])) / _unit(v)


def incompleteness(a, w, points=3):
    """How far `w` is from being the whole spectrum of a nearby matrix, in units of n eps |A|.

    A residual cannot tell if one eigenpair stands in the place of another. The traces of A and of
    its square can, and so can det(z - A), which is the product of all z - w. Unlike single
    eigenvalues these are well conditioned, as long as z keeps away from the pseudospectrum.
    """
    xp, n = array_namespace(a), a.shape[-1]
    unit = n * np.finfo(w.dtype).eps
    a, w = _in_double(a), _in_double(w)
    scale = scale_to_one(a)
    a, w = a * scale[..., None, None], w * scale[..., None]
    norm = xp.clip(_frobenius(a), 0.5, None)
    error = xp.maximum(
        abs(w.sum(axis=-1) - xp.linalg.trace(a)) / norm,
        abs((w * w).sum(axis=-1) - (a * a.mT).sum(axis=(-2, -1))) / (2 * norm**2),
    )
    radius = xp.maximum(xp.where(xp.isfinite(error), abs(w).max(axis=-1), 0), norm / n)
    for point in (0.31 + 0.64j, -0.97 - 0.53j, 0.12 - 0.21j)[:points]:
        z = (radius * point)[..., None]
        shifted = z[..., None] * xp.eye(n) - a
        phase, size = xp.linalg.slogdet(shifted)
        is_singular = phase == 0
        shifted = xp.where(is_singular[..., None, None], xp.eye(n), shifted)
        with np.errstate(all="ignore"):
            sensitivity = _frobenius(xp.linalg.inv(shifted)) * norm
            change = abs(xp.exp(xp.log(z - w).sum(axis=-1) - size) / phase - 1)
            is_telling = (sensitivity * unit < 1e-2) & ~is_singular
            error = xp.where(is_telling, xp.maximum(error, change / sensitivity), error)
    return error / unit


def assert_complete(a, w):
    errors = incompleteness(a, w)
    for k in np.flatnonzero(~(errors <= 20)):
        scaled = a[k] * scale_to_one(a[k]).astype(np.finfo(a.dtype).dtype)
        lapack = incompleteness(scaled[None], scipy.linalg.eigvals(scaled)[None])[0]
        assert errors[k] <= 10 * lapack, f"matrix {k}: wrong spectrum, {errors[k]} for {lapack}"


def _stacks(a, w, v):
    return a.reshape(-1, *a.shape[-2:]), w.reshape(-1, w.shape[-1]), v.reshape(-1, *v.shape[-2:])


def assert_eigh(a, w, v, triangles="L"):
    """Check `eigh`'s results, all or a subset, for `a` with both triangles filled.

    LAPACK's own error depends on the triangle that it reads. It is the worst over `triangles`.
    """
    a, w, v = _stacks(a, w, v)
    assert (w.dtype, v.dtype) == (np.finfo(a.dtype).dtype, a.dtype)
    assert (w[:, 1:] >= w[:, :-1]).all(), "values must ascend"
    small = a.shape[-1] <= 32
    errors = np.stack([residual(a, w, v), orthogonality(v)], axis=1)
    for k in np.flatnonzero(~(errors <= (20 if small else 4)).all(axis=1)):
        assert not small, f"matrix {k}: residual and orthogonality {errors[k]}"
        pairs = [scipy.linalg.eigh(a[k], lower=side == "L", driver="evd") for side in triangles]
        lapack = np.max([[residual(a[k], *pair), orthogonality(pair[1])] for pair in pairs], axis=0)
        assert (errors[k] <= np.maximum(4, 3 * lapack)).all(), f"matrix {k}: {errors[k]}, {lapack}"


def _hermitian_reference(a):
    """LAPACK's way to the values alone errs in silence, and both ways stall on tiny entries."""
    scale = scale_to_one(_in_double(a))[..., None]
    scaled = a * scale[..., None]
    return np.linalg.eigh(np.where(np.abs(scaled) < 1e-20, 0, scaled)).eigenvalues / scale


def assert_eigvalsh(a, w, wanted=slice(None)):
    """Hermitian values move no further than the backward error that `eigh` may have."""
    assert w.dtype == np.finfo(a.dtype).dtype
    assert (w[..., 1:] >= w[..., :-1]).all(), "values must ascend"
    bound = (20 if a.shape[-1] <= 32 else 4) * _unit(a) * _norm(_in_double(a))
    error = np.abs(w - _hermitian_reference(a)[..., wanted]).max(axis=-1)
    assert (error <= bound).all(), f"matrices {np.flatnonzero(~(error <= bound))}"


def assert_conjugate_pairs(w, v=None):
    """For real input: exact pairs, adjacent, with the positive imaginary part first."""
    first = w.imag > 0
    assert not first[..., -1].any()
    second = np.roll(first, 1, axis=-1)
    assert (second == (w.imag < 0)).all()
    assert (w[first] == w[second].conj()).all()
    if v is not None:
        assert (v.mT[first] == v.mT[second].conj()).all()
        assert not v.mT[w.imag == 0].imag.any(), "a real eigenvalue has a real vector"


def _residual_of_lapack(a, left):
    if np.finfo(a.dtype).bits == 64 and not left:
        return residual(a, *np.linalg.eig(a))
    # SciPy 1.17 leaves the values of very large and very small matrices scaled.
    a = a * np.ldexp(np.finfo(a.dtype).dtype.type(1), -np.frexp(np.abs(a).max())[1])
    w, v = scipy.linalg.eig(a, left=left, right=not left)
    return residual(a.conj().T, w.conj(), v) if left else residual(a, w, v)


def assert_eig(a, w, v, *, balance=True, left=False):
    """Check `eig`'s right vectors, or its left ones."""
    a, w, v = _stacks(a, w, v)
    assert w.dtype == v.dtype == np.result_type(a.dtype, np.complex64)
    errors = residual(a.conj().mT, w.conj(), v) if left else residual(a, w, v)
    for k in np.flatnonzero(~(errors <= 20)):
        assert balance, f"matrix {k}: residual {errors[k]}"
        lapack = _residual_of_lapack(a[k], left)
        assert errors[k] <= 10 * lapack, f"matrix {k}: residual {errors[k]}, LAPACK's {lapack}"

    sizes, tolerance = np.abs(_in_double(v)), _unit(v) + 8 * np.finfo(v.dtype).eps
    assert (np.abs(np.linalg.norm(sizes, axis=1) - 1) <= tolerance).all(), "vectors need unit norm"
    largest_real = np.where(v.imag == 0, sizes, 0).max(axis=1)
    assert (largest_real >= sizes.max(axis=1) - tolerance).all(), "the largest entry must be real"
    if a.dtype.kind == "f":
        assert_conjugate_pairs(w, v)
    assert_complete(a, w)


def assert_eigvals(a, w):
    """Each value belongs to a nearby matrix, and together they are a whole spectrum.

    Values alone cannot be compared with a reference: those of a defective matrix move far.
    """
    a, w = a.reshape(-1, *a.shape[-2:]), w.reshape(-1, w.shape[-1])
    assert w.dtype == np.result_type(a.dtype, np.complex64)
    if a.dtype.kind == "f":
        assert_conjugate_pairs(w)
    assert_complete(a, w)
    for k, (matrix, values) in enumerate(zip(a, w, strict=True)):
        scale = scale_to_one(matrix).astype(np.finfo(a.dtype).dtype)
        if _backward_error(matrix * scale, values * scale, _bound_on_least_values) <= 20:
            continue
        if not (error := _backward_error(matrix * scale, values * scale)) <= 20:
            lapack = _backward_error(matrix * scale, scipy.linalg.eigvals(matrix * scale))
            assert error <= 10 * lapack, f"matrix {k}: no eigenvalue, {error} for {lapack}"


def _bound_on_least_values(shifted):
    """From above, by a step of inverse iteration, for a tenth of the singular values' cost."""
    n = shifted.shape[-1]
    # Beside a norm near one, this only keeps a pivot from being zero.
    nudged = shifted + 1e-17 * np.cos(np.arange(n * n) ** 2.0).reshape(n, n)
    try:
        x = np.linalg.solve(nudged, np.cos(np.arange(n) ** 2.0))
    except np.linalg.LinAlgError:
        return np.full(len(shifted), np.inf)
    with np.errstate(all="ignore"):
        x /= np.abs(x).max(axis=-1, keepdims=True)
        return _frobenius(shifted @ x[..., None]) / _frobenius(x[..., None])


def _backward_error(a, w, least_values=lambda shifted: np.linalg.svdvals(shifted)[:, -1]):
    """The least change that gives `a` the sum of `w`, or one of `w`, in units of n eps |A|."""
    n, unit = len(a), _unit(a)
    a, w = _in_double(a), _in_double(w)
    shifted = a - w[:: 1 + n * min(n, 32) // 256, None, None] * np.eye(n)
    change = np.maximum(abs(w.sum() - np.trace(a)), least_values(shifted).max())
    return change / (unit * max(_norm(a), 0.5))
