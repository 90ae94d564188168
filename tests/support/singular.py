"""The accuracy of the SVD and its kin, for NumPy and CuPy stacks, and matrices that try it.

Errors are measured in double precision for each matrix, in units of max(m, n) eps.
"""

import numpy as np
from array_api_compat import array_namespace

from tests.support import matrices
from tests.support.accuracy import _in_double, _norm, scale_to_one

BOUND = 20


def _unit(a):
    return max(a.shape[-2:]) * np.finfo(a.dtype).eps


def _scaled(a):
    """`a` in double precision with entries near one, and the factor that took it there."""
    scale = scale_to_one(_in_double(a))[..., None, None]
    return _in_double(a) * scale, scale


def _relative(difference, a):
    return _norm(difference) / np.maximum(_norm(a), 0.5)


def _skew(columns):
    columns = _in_double(columns)
    return _norm(columns.conj().mT @ columns - array_namespace(columns).eye(columns.shape[-1]))


def _disorder(s):
    return ((s[..., 1:] > s[..., :-1]).any(axis=-1) | np.signbit(s).any(axis=-1)) * 1e9


def svd_error(a, u, s, vh):
    """The worst of the product's error and both sides' distance from orthonormal."""
    (scaled, scale), k = _scaled(a), s.shape[-1]
    product = _in_double(u[..., :k]) * (s[..., None, :] * scale) @ _in_double(vh[..., :k, :])
    error = np.maximum(_relative(product - scaled, scaled), np.maximum(_skew(u), _skew(vh.mT)))
    return error / _unit(a) + _disorder(s)


def value_error(a, s, reference):
    """`reference` holds values that their vectors vouch for."""
    scaled, scale = _scaled(a)
    distance = abs(s[..., None, :] * scale - reference[..., None, :] * scale)
    return _relative(distance, scaled) / _unit(a) + _disorder(s)


def polar_error(a, u, p, side="right"):
    """As `svd_error`, and how far `p` is from Hermitian and semidefinite."""
    (scaled, scale), u, xp = _scaled(a), _in_double(u), array_namespace(a)
    p = _in_double(p) * scale
    error = _relative((u @ p if side == "right" else p @ u) - scaled, scaled)
    error = np.maximum(error, _skew(u if a.shape[-2] >= a.shape[-1] else u.mT))
    least = xp.linalg.eigvalsh(xp.where(xp.isfinite(p), p, 0))[..., :1, None]
    error = np.maximum(error, _relative(np.minimum(least, 0), scaled))
    return error / _unit(a) + (p != p.conj().mT).any(axis=(-2, -1)) * 1e9


def pinv_error(a, x):
    """The worst of Penrose's four conditions, each beside what rounding does to its products."""
    scaled, scale = _scaled(a)
    x = _in_double(x) / scale
    left, right, size = x @ scaled, scaled @ x, np.maximum(_norm(scaled) * _norm(x), 1)
    errors = (
        np.maximum(_relative(right @ scaled - scaled, scaled), _relative(left @ x - x, x)),
        np.maximum(_norm(left - left.conj().mT), _norm(right - right.conj().mT)),
    )
    return np.maximum(*errors) / (size * _unit(a))


def assert_within_bound(errors, names=None):
    wrong = np.flatnonzero(~(errors <= BOUND))
    assert not len(wrong), {k if names is None else names[k]: errors.flat[k] for k in wrong[:9]}


def assert_svd(a, u, s, vh, names=None):
    assert (u.dtype, s.dtype, vh.dtype) == (a.dtype, np.finfo(a.dtype).dtype, a.dtype)
    assert_within_bound(svd_error(a, u, s, vh), names)


def assert_svdvals(a, s, names=None):
    scaled, scale = _scaled(a)
    assert s.dtype == np.finfo(a.dtype).dtype
    assert_within_bound(value_error(a, s, np.linalg.svd(scaled).S / scale[..., 0]), names)


def families(rng, m, n, dtype):
    """The names of some families of m x n matrices, and a stack with one of each."""
    k, wide, eps = min(m, n), np.result_type(dtype, float), np.finfo(dtype).eps
    x, ramp, (i, j) = matrices.gaussian(rng, (m, n), wide), np.arange(k), np.indices((m, n))
    u, _, vh = np.linalg.svd(x, full_matrices=False)
    values = {
        "repeated": np.ones(k),
        "clustered": 1 + ramp % 3 + 4 * eps * rng.standard_normal(k),
        "geometric": np.geomspace(1, eps, k),
        "half_rank": ramp < k / 2,
        "one_zero": ramp * 1.0,
    }
    found = {name: u * s @ vh for name, s in values.items()} | {
        "graded_rows": np.geomspace(1, eps**2, m)[:, None] * x,
        "graded_columns": x * np.geomspace(eps**2, 1, n),
        "zero_rows": x * (i % 3 == 1),
        "zero_columns": x * (j % 3 == 1),
        "equal_columns": x[:, np.arange(n) // 2],
        "hilbert": 1 / (i + j + 1),
        "kahan": 0.93**i * ((i == j) - 0.36 * (j > i)),
        "vandermonde": np.linspace(-1, 1, m)[:, None] ** j,
        "bidiagonal": (i == j) * np.sqrt(eps) + (j == i + 1),
    }
    square = matrices.general_families(rng, k, dtype)
    found |= {
        name: np.resize(a, (m, n)) if m >= n else np.resize(a, (n, m)).T
        for name, a in square.items()
    }
    return list(found), np.stack(list(found.values())).astype(dtype)
