"""`schur`: its signature and docstring. It describes the call and passes it on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import array_api_compat

from xlinalg._adapters import adapter_for, solve
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, Errors
from xlinalg._decompositions.schur.options import Options, eigenvalues_of, schur_call


def schur(
    a: Array,
    output: str = "real",
    lwork: int | None = None,
    overwrite_a: bool = False,
    sort: str | Callable[[Array], Array] | None = None,
    check_finite: bool = True,
    *,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    """The Schur form of square matrices.

    Finds ``a = z @ t @ z.conj().mT``, with `z` unitary and `t` upper triangular. The real form of a
    real matrix has a 2 x 2 block on its diagonal for each conjugate pair of eigenvalues. Such a
    block has equal diagonal entries, and its other two have opposite signs.

    Parameters
    ----------
    a : (..., n, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists.
    output : {"real", "complex"}
        The form of a real matrix. That of a complex matrix is always complex.
    lwork, overwrite_a : optional
        Accepted for SciPy's sake. The input is never written.
    sort : {"lhp", "rhp", "iuc", "ouc"} or callable, optional
        The eigenvalues to put first: those with a negative real part, the others, those of size at
        most one, or the others. A function gets the complex eigenvalues, of shape (..., n) and in
        the library of `a`, and returns booleans of that shape. In a real form, a conjugate pair is
        chosen if either member is. A function takes memory for a second copy of the results.
    check_finite : bool
        If false, a matrix with NaN or infinity gets NaN results and does not raise.
    errors, route, device, progress : optional
        As for `eig`.

    Returns
    -------
    t : (..., n, n) array
    z : (..., n, n) array
    sdim : (...) int32 array
        Only with `sort`: how many eigenvalues were chosen. It is -1 for a failed matrix.

    Raises
    ------
    LinAlgError
        If a matrix is not finite or does not converge, or `sort` would part two conjugate pairs
        that are equal but for rounding. It names the batch indices.
    NotImplementedError
        If a derivative is asked for.

    Examples
    --------
    >>> import xlinalg
    >>> t, z, sdim = xlinalg.schur([[2.0, 1.0], [0.0, -3.0]], sort="lhp")
    >>> t.diagonal(), int(sdim)
    (array([-3.,  2.]), 1)
    """
    call = schur_call(output, sort, check_finite, errors, route, device, progress)
    results = solve(call, a)
    return reordered(call, *results, choose=sort) if callable(sort) else results


def reordered(
    call: Call, form: Array, basis: Array, *, choose: Callable[[Array], Array]
) -> tuple[Array, ...]:
    """The results of a call of `schur`, with the chosen eigenvalues first."""
    values = eigenvalues_of(form)
    chosen = choose(values)
    if getattr(chosen, "shape", None) != values.shape or adapter_for(chosen) is not adapter_for(
        values
    ):
        got = type(chosen).__name__ + (
            f" of shape {tuple(chosen.shape)}" if hasattr(chosen, "shape") else ""
        )
        raise ValueError(
            f"sort must be elementwise, in the library of a: for {type(values).__name__} "
            f"eigenvalues of shape {tuple(values.shape)} it returned {got}"
        )
    xp = array_api_compat.array_namespace(form)
    # By way of the form, so that under vmap even a constant choice has a row for each matrix.
    flags = xp.ones_like(form[..., :1, :]) * xp.astype(chosen, form.dtype)[..., None, :]
    # A matrix that is NaN here has failed already, and was not to raise.
    second = Call(
        "reorder_schur", Options(), False, call.errors, _route_of_reordering(call), call.device
    )
    return adapter_for(form).solve(second, form, basis, flags)


def _route_of_reordering(call: Call) -> str | None:
    return "lapack" if call.route in ("lapack", "lapack_driver") else None
