"""`pinv`: its signature and docstring, what it asks for, and the shapes that it gives."""

from __future__ import annotations

from typing import Any, NamedTuple

from xlinalg._adapters import namespace_of, solve
from xlinalg._core.arguments import COMMON, make_call
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, Errors, OutputSpec, Task
from xlinalg._decompositions.svd.products import factor_outputs


class Options(NamedTuple):
    atol: float = 0.0
    rtol: float | None = None
    rank: bool = False
    factors: bool = False
    """Whether the SVD follows the results."""


def pinv(
    a: Array,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    """The Moore-Penrose pseudo-inverse of matrices of any shape.

    A singular value counts as zero unless it exceeds ``atol + rtol * s``, where `s` is the largest
    of its matrix. In torch and JAX the first derivative is exact wherever that rank is constant.

    Parameters
    ----------
    a : (..., m, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists.
    atol : float, optional
        Zero by default.
    rtol : float, optional
        By default ``max(m, n) * eps``, in the precision in which `a` is solved.
    return_rank : bool
        Whether to return the rank too.
    check_finite, errors, route, device, progress : optional
        As for `svd`.

    Returns
    -------
    inverse : (..., n, m) array
    rank : (...) int32 array
        Only if `return_rank`. It is -1 for a failed matrix.

    Raises
    ------
    LinAlgError
        If a matrix is not finite or does not converge, or its norm or that of its inverse
        overflows. It names the batch indices.

    Examples
    --------
    >>> import xlinalg
    >>> inverse, rank = xlinalg.pinv([[1.0, 1.0], [1.0, 1.0]], return_rank=True)
    >>> inverse, int(rank)
    (array([[0.25, 0.25],
           [0.25, 0.25]]), 1)
    """
    call = _call(atol, rtol, return_rank, check_finite, errors, route, device, progress)
    results = solve(call, a)
    if not return_rank:
        return results[0]
    inverse, rank = results
    xp = namespace_of(rank)
    return inverse, xp.astype(xp.where(xp.isnan(rank), xp.full_like(rank, -1), rank), xp.int32)


def _call(atol: Any, rtol: Any, return_rank: object, *common: Any) -> Call:
    options = Options(_tolerance("atol", atol) or 0.0, _tolerance("rtol", rtol), bool(return_rank))
    return make_call("pinv", options, *common)


def _tolerance(name: str, given: Any) -> float | None:
    if given is None:
        return None
    # torch.compile cannot ask a float that it has made symbolic for its shape.
    if not isinstance(given, int | float) and getattr(given, "shape", None) != ():
        raise TypeError(f"{name} must be one real number or None, got {given!r}")
    if not float(given) >= 0:
        raise ValueError(f"{name} must be zero or positive, got {given!r}")
    return float(given)


def parse(given: dict[str, Any]) -> tuple[Call, tuple[Array, ...]]:
    return _call(*(given[name] for name in ("atol", "rtol", "return_rank", *COMMON))), (given["a"],)


def outputs(task: Task) -> tuple[OutputSpec | None, ...]:
    """The rank is a real number until `pinv` returns it, so that every result has a tangent."""
    rank = OutputSpec((), task.real_dtype) if task.options.rank else None
    return OutputSpec((task.n, task.m), task.dtype), rank, *factor_outputs(task)
