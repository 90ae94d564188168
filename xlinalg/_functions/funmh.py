"""Functions of Hermitian matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import array_api_compat

from xlinalg._adapters import adapter_for
from xlinalg._core.arrays import Array
from xlinalg._core.call import Errors
from xlinalg._decompositions.eigh.api import eigh
from xlinalg._functions import mapping


def funmh(
    a: Array,
    func: Callable[[Array], Array],
    *,
    lower: bool = True,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Array:
    """A function of real symmetric or complex Hermitian matrices, such as a logarithm.

    Computes ``v @ diag(func(w)) @ v.mT.conj()`` from ``w, v = eigh(a)``. In torch and JAX its first
    derivative is exact at repeated and nearly repeated eigenvalues, where that of the same
    expression written by hand is not.

    Parameters
    ----------
    a : (..., n, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists.
    func : callable
        An elementwise function in the library of `a`, such as ``torch.log`` or a lambda. It gets
        the real eigenvalues, of shape (..., n), and returns real or complex values of that shape.
        Arrays that it closes over get their derivatives too. It may also couple the values, as
        softmax does. NaN that it returns is passed on: rounding can make a zero eigenvalue
        negative, so clip before a root or a logarithm.
    lower : bool
        Whether the lower or the upper triangle is read.
    errors, route, device, progress : optional
        As for `eigh`. They concern the eigendecomposition; `func` runs where `a` lives.

    Returns
    -------
    (..., n, n) array
        In the precision in which `a` is solved. Complex if `a` or the values of `func` are.

    Raises
    ------
    LinAlgError
        If a matrix is not finite or does not converge. It names the batch indices.

    See Also
    --------
    eigh : The eigenvalues and eigenvectors themselves.
    funm : Functions of general matrices.

    Examples
    --------
    >>> import numpy as np, xlinalg
    >>> xlinalg.funmh([[5.0, 4.0], [4.0, 5.0]], np.sqrt)
    array([[2., 1.],
           [1., 2.]])
    >>> singular = np.ones((4, 4))
    >>> xlinalg.funmh(singular, lambda w: np.sqrt(w.clip(0)))[0].round(6)
    array([0.5, 0.5, 0.5, 0.5])
    """
    mapping.require_callable(func)
    w, v = eigh(a, lower=lower, errors=errors, route=route, device=device, progress=progress)
    return from_pairs(a, w, v, func)


def from_pairs(a: Array, w: Array, v: Array, func: Callable[[Array], Array]) -> Array:
    """`funmh`, given the results of `eigh`."""
    adapter: Any = adapter_for(w)
    xp = adapter.xp if hasattr(adapter, "recompose") else array_api_compat.array_namespace(w)
    func = mapping.checked(xp, func)
    mapped = func(w)
    if hasattr(adapter, "recompose"):
        return adapter.recompose(a, w, v, mapped, func)
    return (v * mapped[..., None, :]) @ xp.matrix_transpose(xp.conj(v))
