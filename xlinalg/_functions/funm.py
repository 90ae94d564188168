"""Functions of general matrices, by way of their eigenvectors."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import array_api_compat
import numpy as np

from xlinalg._adapters import adapter_for, solve
from xlinalg._adapters.operations import operations_for
from xlinalg._core.arguments import make_call
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, Errors
from xlinalg._decompositions.eig.options import Options
from xlinalg._decompositions.inverse_basis.row import Options as InverseOptions
from xlinalg._functions import mapping


def funm(
    a: Array,
    func: Callable[[Array], Array],
    *,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Array:
    """A function of general square matrices that have a basis of eigenvectors.

    Computes ``v @ diag(func(w)) @ inv(v)`` from ``w, v = eig(a)``. In torch and JAX its first
    derivative is exact at repeated and nearly repeated eigenvalues, where that of the same
    expression written by hand is not.

    Parameters
    ----------
    a : (..., n, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists.
    func : callable
        An elementwise function in the library of `a`, holomorphic around the eigenvalues. It gets
        them as a complex array of shape (..., n), and returns values of that shape. Arrays that it
        closes over get their derivatives too.
    errors, route, device, progress : optional
        As for `eig`. The last three concern the eigendecomposition; the rest runs where `a` lives.

    Returns
    -------
    (..., n, n) complex array
        In the precision in which `a` is solved. Its error grows with the condition number of `v`.

    Raises
    ------
    LinAlgError
        If a matrix is not finite or does not converge, or if that condition number exceeds
        ``eps ** (-2 / 3)``, as for a defective matrix. It names the batch indices.

    See Also
    --------
    funmh : Faster and more accurate for Hermitian matrices.

    Examples
    --------
    >>> import numpy as np, xlinalg
    >>> xlinalg.funm([[1.0, 3.0], [0.0, 4.0]], np.sqrt).real
    array([[1., 1.],
           [0., 2.]])
    """
    mapping.require_callable(func)
    call = make_call("eig", Options(True, independent=True), True, errors, route, device, progress)
    w, v = solve(call, a)
    # The vectors of a matrix that has failed already are NaN, and so is their inverse.
    inversion = Call("inverse_basis", InverseOptions(), check_finite=False, errors=call.errors)
    adapter: Any = adapter_for(w)
    if hasattr(adapter, "recompose"):
        func = mapping.checked(adapter.xp, func)
        return adapter.recompose(a, w, v, func(w), func, *solve(inversion, v))
    func = mapping.checked(array_api_compat.array_namespace(w), func)
    if array_api_compat.is_dask_array(w):
        mapped = func(w).rechunk(w.chunks)[..., None, :]
        return v.map_blocks(_compose, mapped, *solve(inversion, v), meta=v._meta)
    with getattr(adapter, "scratch_for", contextlib.nullcontext)(v):
        return _compose(v, func(w)[..., None, :], *solve(inversion, v))


def _compose(v: Array, mapped: Array, inverse: Array) -> Array:
    with np.errstate(all="ignore"):
        return operations_for(v).matmul(v * mapped, inverse)
