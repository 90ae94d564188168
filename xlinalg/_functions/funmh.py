"""Functions of Hermitian matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import array_api_compat

from xlinalg._adapters import adapter_for
from xlinalg._core.arrays import Array
from xlinalg._core.call import Errors
from xlinalg._decompositions.eigh.api import eigh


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
        Arrays that it closes over get their derivatives too.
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

    Examples
    --------
    >>> import numpy as np, xlinalg
    >>> xlinalg.funmh([[5.0, 4.0], [4.0, 5.0]], np.sqrt)
    array([[2., 1.],
           [1., 2.]])
    """
    if not callable(func):
        raise TypeError(f"func must be an elementwise function, got {type(func).__name__}")
    w, v = eigh(a, lower=lower, errors=errors, route=route, device=device, progress=progress)
    return from_pairs(a, w, v, func)


def from_pairs(a: Array, w: Array, v: Array, func: Callable[[Array], Array]) -> Array:
    """`funmh`, given the results of `eigh`."""
    adapter: Any = adapter_for(w)
    xp = adapter.xp if hasattr(adapter, "recompose") else array_api_compat.array_namespace(w)

    def checked(values: Array) -> Array:
        return _like(xp, func(values), values)

    mapped = checked(w)
    if hasattr(adapter, "recompose"):
        return adapter.recompose(a, w, v, mapped, checked)
    return (v * mapped[..., None, :]) @ xp.matrix_transpose(xp.conj(v))


def _like(xp: Any, mapped: Array, w: Array) -> Array:
    """What `func` returned, in the precision of the eigenvalues."""
    if getattr(mapped, "shape", None) != w.shape:
        got = f"shape {tuple(mapped.shape)}" if hasattr(mapped, "shape") else type(mapped).__name__
        raise ValueError(
            f"func must be elementwise: for eigenvalues of shape {tuple(w.shape)} it returned {got}"
        )
    if adapter_for(mapped) is not adapter_for(w):
        raise TypeError(
            f"func must work in the library of a: for {type(w).__name__} eigenvalues it returned "
            f"{type(mapped).__name__}"
        )
    dtype = w.dtype
    if mapped.dtype in (xp.complex64, xp.complex128):
        dtype = xp.complex64 if dtype == xp.float32 else xp.complex128
    return mapped if mapped.dtype == dtype else xp.astype(mapped, dtype)
