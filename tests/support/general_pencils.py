"""General pencils, and the accuracy promised for them, measured in double precision.

Eigenvalues are homogeneous: a row of alphas and a row of betas. The errors are in the units of the
bound, for each pencil of a NumPy or CuPy stack.
"""

import contextlib
from unittest import mock

import numpy as np
import scipy.linalg
from array_api_compat import array_namespace

from tests.support import accuracy, matrices, targets
from xlinalg._backends.gpu.method import for_orders
from xlinalg._decompositions.eig import qz

BOUND = 20


@contextlib.contextmanager
def too_large_for_the_gpu():
    """Lowers the limit of QZ's order to 1, which gives the tests a small call with no GPU route."""
    with targets.only_cpu_build(None), mock.patch.object(qz, "_supports_order", for_orders(1, 1)):
        yield


def _norm(x):
    return abs(x).sum(axis=-2).max(axis=-1)


def _scaled(a, b, w):
    """a and b with norms near one, and their (alpha, beta) with the larger of size one."""
    a, b, w = (x.astype(complex) for x in (a, b, w))
    of_a, of_b = accuracy.scale_to_one(a)[..., None], accuracy.scale_to_one(b)[..., None]
    alpha, beta = w[..., 0, :] * of_a, w[..., 1, :] * of_b
    sizes = np.maximum(np.maximum(abs(alpha), abs(beta)), np.finfo(float).tiny)
    return a * of_a[..., None], b * of_b[..., None], alpha / sizes, beta / sizes


def _unit(a, b, alpha, beta, eps):
    size = _norm(a)[..., None] * abs(beta) + _norm(b)[..., None] * abs(alpha)
    return np.maximum(a.shape[-1] * eps * size, np.finfo(float).tiny)


def residual(a, b, w, v, *, left=False):
    """|beta A v - alpha B v| / (n eps (|beta| |A| + |alpha| |B|) |v|) in the 1-norm."""
    if left:
        a, b, w = a.conj().mT, b.conj().mT, w.conj()
    eps, v = np.finfo(v.dtype).eps, v.astype(complex)
    a, b, alpha, beta = _scaled(a, b, w)
    errors = abs(a @ v * beta[..., None, :] - b @ v * alpha[..., None, :]).sum(axis=-2)
    return (errors / abs(v).sum(axis=-2) / _unit(a, b, alpha, beta, eps)).max(axis=-1)


def value_error(a, b, w, chosen=slice(None)):
    """As `residual`, for the best vectors that the chosen values could have, in the 2-norm."""
    xp, eps = array_namespace(a), np.finfo(w.dtype).eps
    is_finite = xp.isfinite(w).all(axis=(-2, -1))
    a, b, alpha, beta = _scaled(a, b, xp.where(xp.isfinite(w), w, 0)[..., chosen])
    shifted = beta[..., None, None] * a[..., None, :, :]
    shifted = shifted - alpha[..., None, None] * b[..., None, :, :]
    errors = xp.linalg.svdvals(shifted)[..., -1] / _unit(a, b, alpha, beta, eps)
    return xp.where(is_finite, errors.max(axis=-1), np.inf)


def incompleteness(a, b, w):
    """How far `w` is from being the whole spectrum of a nearby pencil.

    det(A - z B) is a constant times the product of all alpha - z beta, so two points z must give
    one constant. That tells nothing where A - z B is nearly singular, as all of a singular pencil.
    """
    xp, n = array_namespace(a), a.shape[-1]
    unit = n * np.finfo(w.dtype).eps
    a, b, alpha, beta = _scaled(a, b, w)
    logarithms, sensitivity = [], 0
    with np.errstate(all="ignore"):
        for z in (0.31 + 0.64j, -0.97 - 0.53j):
            shifted = a - z * b
            phase, size = xp.linalg.slogdet(shifted)
            is_singular = ~xp.isfinite(size)
            inverse = xp.linalg.inv(xp.where(is_singular[..., None, None], xp.eye(n), shifted))
            growth = xp.linalg.matrix_norm(inverse) * xp.linalg.matrix_norm(abs(a) + abs(z * b))
            sensitivity = sensitivity + xp.where(is_singular, np.inf, growth)
            logarithms.append(xp.log(alpha - z * beta).sum(axis=-1) - size - xp.log(phase))
        change = abs(xp.exp(logarithms[0] - logarithms[1]) - 1)
        return xp.where(sensitivity * unit < 1e-3, change / (sensitivity * unit), 0)


def is_well_formed(a, w, *vectors):
    """Betas are real and not negative. Vectors have unit norm and a real largest entry. A real
    pencil's pairs are exact, adjacent and in order, and its other vectors real."""
    alpha, beta = w[..., 0, :], w[..., 1, :]
    good = (beta.imag == 0) & (beta.real >= 0)
    is_second = alpha.imag < 0

    def mirrors(x):
        return np.roll(x, 1, axis=-1).conj() == x

    if a.dtype.kind == "f":
        good &= (is_second == np.roll(alpha.imag > 0, 1, axis=-1)) & ~is_second[..., :1]
        good &= ~is_second | (mirrors(alpha) & mirrors(beta))
    for v in vectors:
        sizes, tolerance = abs(v.astype(complex)), (a.shape[-1] + 8) * np.finfo(v.dtype).eps
        good &= abs((sizes**2).sum(axis=-2) ** 0.5 - 1) <= tolerance
        good &= (sizes * (v.imag == 0)).max(axis=-2) >= sizes.max(axis=-2) - tolerance
        if a.dtype.kind == "f":
            good &= ~is_second | mirrors(v).all(axis=-2)
            good &= (alpha.imag != 0) | (v.imag == 0).all(axis=-2)
    return good.all(axis=-1)


def _errors(a, b, w, left, right):
    errors = [incompleteness(a, b, w)]
    if left is not None:
        errors.append(residual(a, b, w, left, left=True))
    if right is not None:
        errors.append(residual(a, b, w, right))
    if left is None and right is None:
        errors.append(value_error(a, b, w, slice(None, None, 1 + a.shape[-1] ** 2 // 256)))
    return np.stack(errors, axis=-1)


def assert_solved(a, b, w, left=None, right=None):
    """For one pencil or a stack of them: within the bound, or 10 times what LAPACK reaches."""
    b, vectors = np.broadcast_to(b, a.shape), [v for v in (left, right) if v is not None]
    assert {x.dtype for x in (w, *vectors)} == {np.result_type(a.dtype, np.complex64)}
    is_good = is_well_formed(a, w, *vectors)
    assert is_good.all(), f"pencils {np.flatnonzero(~is_good)} have results of the wrong form"
    errors = _errors(a, b, w, left, right)
    for k in map(tuple, np.argwhere(~(errors <= BOUND).all(axis=-1))):
        with np.errstate(all="ignore"):
            values, *sides = scipy.linalg.eig(a[k], b[k], left=True, homogeneous_eigvals=True)
            sides = [v if v is None else x for v, x in zip((left, right), sides, strict=True)]
            lapack = _errors(a[k], b[k], values.astype(w.dtype), *sides)
        is_within = errors[k] <= np.fmax(BOUND, 10 * lapack)
        assert is_within.all(), f"pencil {k}: errors {errors[k]}, LAPACK's {lapack}"


def families(rng, n, dtype):
    """A pencil (a, b) of order n for each family's name."""
    of_a, of_b = (matrices.general_families(rng, n, dtype) for _ in "ab")
    x, y, one = of_a["gaussian"], of_b["gaussian"], of_a["identity"]
    ramp, eps = np.arange(n), np.finfo(dtype).eps
    u, v, grades = of_a["unitary"], of_b["unitary"], np.geomspace(1, eps**2, n)
    is_free = ramp < n - n // 3
    pencils = {
        **{f"{name} over identity": (a, one) for name, a in of_a.items()},
        **{f"gaussian over {name}": (x, b) for name, b in of_b.items()},
        **{f"both {name}": (a, of_b[name]) for name, a in of_a.items()},
        "equal": (x, x),
        "massless": (x, np.diag(ramp % 2)),
        "constrained": (x * (is_free | is_free[:, None]), np.diag(is_free)),
        "infinite jordan": (u @ v, u @ np.eye(n, k=1) @ v),
        "ties": (u * (ramp % 3 - 1) @ v, u * (ramp % 4 > 0) @ v),
        "ill-conditioned": (x, u * grades @ v),
        "graded rows": (x, grades[:, None] * y),
        "graded columns": (x, y * grades[::-1]),
        "huge over tiny": (of_a["huge"], of_b["tiny"]),
        "common null vector": (x * (ramp > 0) @ v, y * (ramp > 0) @ v),
        "lower triangular": (np.tril(x), np.tril(y)),
    }
    return {name: (a.astype(dtype), b.astype(dtype)) for name, (a, b) in pencils.items()}


def orr_sommerfeld(reynolds, wavenumber, n):
    """Plane Poiseuille flow by the tau method in n Chebyshev polynomials. Its eigenvalues are the
    wave speeds c. The last four rows are the walls' conditions, and there b is zero."""
    chebyshev, one = np.polynomial.chebyshev, np.eye(n)
    slope = np.vstack([chebyshev.chebder(one), np.zeros(n)])
    position = (np.eye(n, k=1) + np.eye(n, k=-1)) / 2
    position[1, 0] = 1
    laplacian = slope @ slope - wavenumber**2 * one
    a = (one - position @ position) @ laplacian + 2 * one
    a = a - laplacian @ laplacian / (1j * wavenumber * reynolds)
    walls = chebyshev.chebvander([-1, 1], n - 1)
    a[-4:], laplacian[-4:] = np.vstack([walls, walls @ slope]), 0
    sizes = abs(a).max(axis=1, keepdims=True)
    return a / sizes, (laplacian / sizes).astype(complex)
