"""A strict drop-in for `scipy.linalg`.

`eig`, `eigvals`, `eigh`, `eigvalsh`, `schur`, `hessenberg`, `svd`, `svdvals`, `polar`, `pinv`,
`sqrtm`, `logm` and `expm` run xlinalg's solvers, on any array that xlinalg accepts, with the
installed SciPy's signatures, return types and exceptions. Every other name, and every submodule,
is SciPy's own.

Those functions take one keyword beyond SciPy's: `device`, which solves a NumPy array on a GPU.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as _np
import scipy.linalg as _scipys
import scipy.linalg.interpolative  # noqa: F401 (the one submodule that SciPy leaves unloaded)

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call as _Call
from xlinalg._decompositions.eig import api as _eig
from xlinalg._decompositions.eigh import api as _eigh
from xlinalg._decompositions.eigh.options import subset_error as _subset_error
from xlinalg._decompositions.hessenberg import api as _hessenberg
from xlinalg._decompositions.schur import api as _schur
from xlinalg._decompositions.schur.options import Options as _SchurOptions
from xlinalg.scipy import _conventions
from xlinalg.scipy._conventions import SINCE_1_18
from xlinalg.scipy._matrix_functions import expm, logm, sqrtm  # noqa: F401
from xlinalg.scipy._singular import pinv, polar, svd, svdvals  # noqa: F401

__all__ = list(_scipys.__all__)

# Import statements look for a submodule here, and never ask `__getattr__`.
sys.modules.update(
    (f"xlinalg.{name}", module)
    for name, module in sys.modules.copy().items()
    if name.startswith("scipy.linalg.")
)


def __getattr__(name: str) -> Any:
    # SciPy's __path__ would make this a package, and load second copies of SciPy's modules in it.
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_scipys, name)


def __dir__() -> list[str]:
    return [name for name in dir(_scipys) if not name.startswith("_")]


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
    device: str | None = None,
) -> Any:
    """`scipy.linalg.eig`, solved by `xlinalg.eig`.

    The vectors are real if the input and all the eigenvalues of the whole stack are.
    """
    loops = not SINCE_1_18
    a, b = _conventions.operands(a, b, overwrite_a, overwrite_b, loops=loops)
    with _conventions.failures_in_scipys_terms():
        results = _eig.eig(
            a, b, left, right, check_finite=check_finite, homogeneous_eigvals=homogeneous_eigvals,
            errors="raise", device=device,
        )  # fmt: skip
    if not (left or right):
        return results
    return _conventions.packed(_conventions.real_if_possible(a, b, *results), loops=loops)


if TYPE_CHECKING or SINCE_1_18:

    def eigvals(
        a: Array,
        b: Array | None = None,
        overwrite_a: bool = False,
        overwrite_b: bool = False,
        check_finite: bool = True,
        homogeneous_eigvals: bool = False,
        *,
        device: str | None = None,
    ) -> Array:
        """`scipy.linalg.eigvals`, solved by `xlinalg.eigvals`."""
        return eig(
            a,
            b,
            False,
            False,
            overwrite_a,
            overwrite_b,
            check_finite,
            homogeneous_eigvals,
            device=device,
        )

else:

    def eigvals(
        a: Array,
        b: Array | None = None,
        overwrite_a: bool = False,
        check_finite: bool = True,
        homogeneous_eigvals: bool = False,
        *,
        device: str | None = None,
    ) -> Array:
        """`scipy.linalg.eigvals`, solved by `xlinalg.eigvals`."""
        return eig(
            a, b, False, False, overwrite_a, False, check_finite, homogeneous_eigvals, device=device
        )


def eigh(
    a: Array,
    b: Array | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    driver: str | None = None,
    device: str | None = None,
) -> Any:
    """`scipy.linalg.eigh`, solved by `xlinalg.eigh`.

    `check_finite` covers both triangles. The default driver is divide and conquer.
    """
    if isinstance(b, str) or isinstance(lower, str):
        raise ValueError(
            "expected no string for b or lower: name the triangle by lower=True or lower=False"
        )
    a, b = _conventions.operands(a, b, overwrite_a, overwrite_b, loops=True)
    if check_finite:
        _conventions.require_finite(a, b)
    if a.shape[-1] == 0:
        subset_by_index = subset_by_value = None
    if subset_by_index is not None:
        subset_by_index = tuple(int(index) for index in subset_by_index)
        if min(subset_by_index, default=0) < 0:
            raise _subset_error(subset_by_index, a.shape[-1])
    with _conventions.failures_in_scipys_terms():
        results = _eigh.eigh(
            a, b, lower=bool(lower), eigvals_only=eigvals_only, type=1 if b is None else type,
            check_finite=False, subset_by_index=subset_by_index, subset_by_value=subset_by_value,
            driver=driver, errors="raise", device=device,
        )  # fmt: skip
    return results if eigvals_only else _conventions.packed(results, loops=True)


def eigvalsh(
    a: Array,
    b: Array | None = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    driver: str | None = None,
    device: str | None = None,
) -> Array:
    """`scipy.linalg.eigvalsh`, solved by `xlinalg.eigvalsh`."""
    return eigh(
        a, b, lower=lower, eigvals_only=True, overwrite_a=overwrite_a, overwrite_b=overwrite_b,
        type=type, check_finite=check_finite, subset_by_index=subset_by_index,
        subset_by_value=subset_by_value, driver=driver, device=device,
    )  # fmt: skip


def schur(
    a: Array,
    output: str = "real",
    lwork: int | None = None,
    overwrite_a: bool = False,
    sort: Any = None,
    check_finite: bool = True,
    *,
    device: str | None = None,
) -> Any:
    """`scipy.linalg.schur`, solved by `xlinalg.schur`.

    A function for `sort` is called on the host, with one eigenvalue at a time.
    """
    if output not in ("real", "complex", "r", "c"):
        raise ValueError("argument must be 'real', or 'complex'")
    if not (sort is None or callable(sort) or sort in ("lhp", "rhp", "iuc", "ouc")):
        raise ValueError(
            "'sort' parameter must either be 'None', or a callable, or one of "
            "('lhp','rhp','iuc','ouc')"
        )
    a = _conventions.as_scipy_converts(a)
    a, _ = _conventions.operands(_conventions.integers_widened(a), None, False, False, loops=True)
    with _conventions.failures_in_scipys_terms():
        results = _schur.schur(
            a,
            output,
            sort=None if callable(sort) else sort,
            check_finite=check_finite,
            errors="raise",
            device=device,
        )
        if callable(sort):
            call = _Call("schur", _SchurOptions(), errors="raise", device=device)
            results = _schur.reordered(
                call, *results, choose=_conventions.one_at_a_time(sort, results[0])
            )
    if sort is not None:
        results = (*results[:2], _conventions.as_counts(results[2]))
    return _conventions.packed(results, loops=True)


def hessenberg(
    a: Array,
    calc_q: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    device: str | None = None,
) -> Any:
    """`scipy.linalg.hessenberg`, solved by `xlinalg.hessenberg`."""
    given = _conventions.as_scipy_converts(a)
    if isinstance(given, _np.ndarray) and given.ndim >= 2 and given.shape[-1] <= 2:
        # Nothing is left to reduce, and SciPy then keeps the dtype, even of integers.
        return _scipys.hessenberg(given, calc_q, overwrite_a, check_finite)
    a, _ = _conventions.operands(given, None, False, False, loops=True)
    with _conventions.failures_in_scipys_terms():
        results = _hessenberg.hessenberg(
            a, calc_q, check_finite=check_finite, errors="raise", device=device
        )
    return _conventions.packed(results, loops=True) if calc_q else results
