"""Checks of `sqrtm`, `logm` and `expm` that need no other solver, for NumPy and CuPy stacks."""

import numpy as np
from array_api_compat import array_namespace

from tests.support import accuracy
from xlinalg._adapters import solve
from xlinalg._core.call import Call
from xlinalg._decompositions.inverse_basis.row import Options

BOUND = 100


def _norm(a):
    return abs(a).sum(axis=-2).max(axis=-1)[..., None, None]


def _identity(a):
    return array_namespace(a).eye(a.shape[-1])


def _wide(a):
    return a.astype(np.result_type(a.dtype, float))


def distance(found, expected):
    """Relative, in the 1-norm, in units of n eps."""
    unit = found.shape[-1] * np.finfo(found.dtype).eps
    return (_norm(found - expected) / np.maximum(_norm(expected), 1e-300))[..., 0, 0] / unit


def tamed(name, a):
    """Matrices with the structure of these, for which the function is well-conditioned.

    For `expm` the norm is at most 8. For the others the eigenvalues lie in a disc in the right half
    plane, whose centre is 5 / 4 of its radius.
    """
    scale = accuracy.scale_to_one(_wide(a))[..., None, None]
    scaled = _wide(a) * scale
    radius = np.maximum(_norm(scaled), 0.5)
    if name == "expm":
        return (scaled * 2 ** (3 - np.ceil(np.log2(radius)))).astype(a.dtype)
    return ((scaled + 1.25 * radius * _identity(a)) / scale).astype(a.dtype)


def plain_exponential(a):
    """In the precision of `a`, for norms up to 8."""
    x = eye = _identity(a)
    for k in range(18, 0, -1):
        x = eye + a @ x / (8 * k)
    for _ in range(3):
        x = x @ x
    return x


def errors(name, a, x):
    """For `tamed` matrices, in units of n eps.

    A root or a logarithm is judged by what it gives back, and by its distance from other branches.
    """
    unit, a, wide = a.shape[-1] * np.finfo(x.dtype).eps, _wide(a), _wide(x)
    if name == "expm":
        return distance(x, plain_exponential(a))
    size, eye = _norm(a), _identity(a)
    if name == "sqrtm":
        root = wide / np.sqrt(size)
        error, is_principal = _norm(root @ root - a / size), _norm(root - eye) < 1
    else:
        rest = wide - np.log(size) * eye
        error = _norm(plain_exponential(rest) - a / size) / np.maximum(_norm(wide), 1)
        is_principal = _norm(rest) < np.pi
    return (error / unit + ~is_principal * 1e9)[..., 0, 0]


def assert_accurate(name, a, x):
    found = errors(name, a, x)
    assert x.dtype == a.dtype
    assert (found <= BOUND).all(), f"matrices {np.flatnonzero(~(found <= BOUND))}: {found.max()}"


def invert_basis(v, errors="nan"):
    return solve(Call("inverse_basis", Options(), check_finite=False, errors=errors), v)[0]
