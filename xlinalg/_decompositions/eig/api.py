"""`eig` and `eigvals`: signatures and docstrings. They describe the call and pass it on."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import array_api_compat

from xlinalg._adapters import adapter_for, solve
from xlinalg._core.arrays import Array
from xlinalg._core.call import Errors
from xlinalg._decompositions.eig.options import eig_call
from xlinalg._decompositions.eig.ordering import solve_in_order


class EigResult(NamedTuple):
    """The result of `eig`: complex eigenvalues, and eigenvectors as columns."""

    eigenvalues: Array
    eigenvectors: Array


# Pickles name the class by this module, which will never move.
EigResult.__module__ = "xlinalg"


def eig(
    a: Array,
    b: Array | None = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
    *,
    balance: bool = True,
    order: str | None = None,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    """Eigenvalues and eigenvectors of general square matrices.

    Solves ``a @ v = w * v``, or ``a @ v = w * b @ v``, for every matrix of a stack.

    Parameters
    ----------
    a : (..., n, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists.
    b : (..., n, n) array, optional
        The right-hand matrices of a generalized problem. Its batch dimensions broadcast with those
        of `a`. It may be singular.
    left, right : bool
        Whether to return left and right eigenvectors.
    overwrite_a, overwrite_b : bool
        Accepted for SciPy's sake. The input is never written.
    check_finite : bool
        If false, a matrix with NaN or infinity gets NaN results and does not raise.
    homogeneous_eigvals : bool
        Return the eigenvalues as rows ``(alpha, beta)`` of shape (..., 2, n), where
        ``w = alpha / beta``.
    balance : bool
        Whether to scale rows and columns to similar norms first. That usually sharpens the
        eigenvalues of a badly scaled matrix, but can ruin the vectors' residual. It has no effect
        with `b`.
    order : {"real", "-real", "abs", "-abs"}, optional
        Sort the eigenvalues by real part or by size, ascending or with ``-`` descending, and the
        vectors with them. Conjugate pairs stay adjacent, and undefined eigenvalues come last.
    errors : {"raise", "nan"}, optional
        What a failed matrix does: raise `LinAlgError`, or get NaN results while the others are
        solved. ``"nan"`` never waits for the GPU on xlinalg's own kernels. The default is
        ``"raise"``, and ``"nan"`` for JAX arrays.
    route : str, optional
        The name of the method to use, or of its group. `explain` lists them.
    device : str, optional
        ``"cpu"``, ``"cuda"`` or ``"cuda:<number>"``: solve there, and return the results where
        `a` lives.
    progress : bool
        Show a progress bar, counted in matrices.

    Returns
    -------
    eigenvalues : (..., n) complex array
        Unsorted without `order`. The conjugate pairs of a real matrix are adjacent, the positive
        imaginary part first. With `b`, an infinite eigenvalue is ``inf`` and an undefined one
        ``nan``.
    left_eigenvectors : (..., n, n) complex array
        Only if `left`. Each column satisfies ``u.conj() @ a = w * u.conj()``.
    eigenvectors : (..., n, n) complex array
        Only if `right`. Columns, left or right, have unit 2-norm and a real largest component.

    Raises
    ------
    LinAlgError
        If a matrix is not finite or does not converge. It names the batch indices.

    See Also
    --------
    eigvals : Eigenvalues alone.
    eigh : Faster and more accurate for Hermitian matrices.

    Notes
    -----
    The results are in the library and on the device of `a`. By default they form an `EigResult`;
    with `left` they form a plain tuple, and without vectors the eigenvalues come alone.

    Examples
    --------
    >>> import xlinalg
    >>> w, v = xlinalg.eig([[0.0, -1.0], [1.0, 0.0]])
    >>> w.imag
    array([ 1., -1.])
    """
    call = eig_call(
        b, left, right, check_finite, homogeneous_eigvals, balance, errors, route, device, progress
    )
    results = solve(call, a, b) if order is None else solve_in_order(call, a, b, order)
    if homogeneous_eigvals and b is None:
        results = (_homogeneous(results[0]), *results[1:])
    if left:
        return tuple(results)
    return EigResult(*results) if right else results[0]


def eigvals(
    a: Array,
    b: Array | None = None,
    overwrite_a: bool = False,
    *,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
    balance: bool = True,
    order: str | None = None,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Array:
    """Eigenvalues of general square matrices.

    The arguments and the failures are those of `eig`.

    Returns
    -------
    (..., n) complex array
        The eigenvalues, ordered as `eig` describes. (..., 2, n) with `homogeneous_eigvals`.

    Examples
    --------
    >>> import xlinalg
    >>> xlinalg.eigvals([[2.0, 1.0], [0.0, 3.0]])
    array([2.+0.j, 3.+0.j])
    """
    call = eig_call(
        b, False, False, check_finite, homogeneous_eigvals, balance, errors, route, device, progress
    )
    values = (solve(call, a, b) if order is None else solve_in_order(call, a, b, order))[0]
    return _homogeneous(values) if homogeneous_eigvals and b is None else values


def _homogeneous(values: Array) -> Array:
    """The values of a standard problem as (alpha, beta) rows. A failed matrix stays all NaN."""
    xp = array_api_compat.array_namespace(values)
    with getattr(adapter_for(values), "scratch_for", contextlib.nullcontext)(values):
        return xp.stack([values, xp.where(xp.isnan(values), values, xp.ones_like(values))], axis=-2)
