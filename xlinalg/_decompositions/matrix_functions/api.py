"""`sqrtm`, `logm` and `expm`: their signatures and docstrings."""

from __future__ import annotations

from typing import Any

from xlinalg._adapters import solve
from xlinalg._core.arguments import COMMON, make_call
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, Errors
from xlinalg._decompositions.matrix_functions.options import Options

_OPTIONS = Options()


def sqrtm(
    a: Array,
    *,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Array:
    """The principal square root of square matrices.

    Finds `x` with ``x @ x = a`` and no eigenvalue in the left half plane, from the Schur form. An
    eigenvalue within rounding of zero counts as zero, so a covariance of low rank has a real root.

    Parameters
    ----------
    a : (..., n, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists.
    errors, route, device, progress : optional
        As for `eig`.

    Returns
    -------
    x : (..., n, n) array
        Real if `a` is real.

    Raises
    ------
    LinAlgError
        If a matrix is not finite, does not converge, has a defective eigenvalue of zero, or is real
        and has a negative eigenvalue: pass that one as complex. It names the batch indices.

    Examples
    --------
    >>> import xlinalg
    >>> xlinalg.sqrtm([[4.0, 1.0], [0.0, 4.0]])
    array([[2.  , 0.25],
           [0.  , 2.  ]])
    """
    return solve(make_call("sqrtm", _OPTIONS, True, errors, route, device, progress), a)[0]


def logm(
    a: Array,
    *,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Array:
    """The principal logarithm of square matrices.

    Finds `x` with ``expm(x) = a`` whose eigenvalues have imaginary parts in (-pi, pi], by inverse
    scaling and squaring of the Schur form.

    Parameters
    ----------
    a : (..., n, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists.
    errors, route, device, progress : optional
        As for `eig`.

    Returns
    -------
    x : (..., n, n) array
        Real if `a` is real.

    Raises
    ------
    LinAlgError
        If a matrix is not finite, does not converge, is singular to working precision, or is real
        and has a negative eigenvalue: pass that one as complex. It names the batch indices.

    Examples
    --------
    >>> import xlinalg
    >>> xlinalg.logm([[1.0, 3.0], [0.0, 1.0]]).round(12)
    array([[0., 3.],
           [0., 0.]])
    """
    return solve(make_call("logm", _OPTIONS, True, errors, route, device, progress), a)[0]


def expm(
    a: Array,
    *,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Array:
    """The exponential of square matrices, by scaling and squaring.

    Parameters
    ----------
    a : (..., n, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists.
    errors, route, device, progress : optional
        As for `eig`.

    Returns
    -------
    x : (..., n, n) array
        Real if `a` is real.

    Raises
    ------
    LinAlgError
        If a matrix is not finite, or its exponential overflows. It names the batch indices.

    Examples
    --------
    >>> import xlinalg
    >>> xlinalg.expm([[0.0, 3.0], [0.0, 0.0]])
    array([[1., 3.],
           [0., 1.]])
    """
    return solve(make_call("expm", _OPTIONS, True, errors, route, device, progress), a)[0]


def parse(name: str, given: dict[str, Any]) -> tuple[Call, tuple[Array, ...]]:
    given = {"check_finite": True, **given}
    return make_call(name, _OPTIONS, *(given[key] for key in COMMON)), (given["a"],)
