"""`hessenberg`: its signature and docstring, and what it asks for."""

from __future__ import annotations

from typing import Any, NamedTuple

from xlinalg._adapters import solve
from xlinalg._core.arguments import COMMON, make_call
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, Errors


class Options(NamedTuple):
    basis: bool = False


def hessenberg(
    a: Array,
    calc_q: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    """The Hessenberg form of square matrices.

    Finds ``a = q @ h @ q.conj().mT``, with `q` unitary and `h` zero below its first subdiagonal.

    Parameters
    ----------
    a : (..., n, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists.
    calc_q : bool
        Whether to return `q`.
    overwrite_a : bool
        Accepted for SciPy's sake. The input is never written.
    check_finite : bool
        If false, a matrix with NaN or infinity gets NaN results and does not raise.
    errors, route, device, progress : optional
        As for `eig`.

    Returns
    -------
    h : (..., n, n) array
    q : (..., n, n) array
        Only if `calc_q`. Its first row and column are those of the identity.

    Raises
    ------
    LinAlgError
        If a matrix is not finite. It names the batch indices.
    NotImplementedError
        If a derivative is asked for.

    Examples
    --------
    >>> import xlinalg
    >>> xlinalg.hessenberg([[1.0, 0.0, 0.0], [3.0, 2.0, 0.0], [4.0, 0.0, 2.0]])[:, 0]
    array([ 1., -5.,  0.])
    """
    call = make_call(
        "hessenberg", Options(bool(calc_q)), check_finite, errors, route, device, progress
    )
    results = solve(call, a)
    return results if calc_q else results[0]


def parse(given: dict[str, Any]) -> tuple[Call, tuple[Array, ...]]:
    options = Options(bool(given["calc_q"]))
    return make_call("hessenberg", options, *(given[name] for name in COMMON)), (given["a"],)
