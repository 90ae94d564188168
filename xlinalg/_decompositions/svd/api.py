"""`svd` and `svdvals`: signatures and docstrings. They describe the call and pass it on."""

from __future__ import annotations

from typing import Any, NamedTuple

import array_api_compat

from xlinalg._adapters import namespace_of, solve
from xlinalg._core.arrays import Array
from xlinalg._core.call import Errors
from xlinalg._decompositions.svd.options import svd_call
from xlinalg._stages.phase import phases_of, with_fixed_phases


class SVDResult(NamedTuple):
    """The result of `svd`: left vectors as columns, descending values, right vectors as rows."""

    U: Array
    S: Array
    Vh: Array


# Pickles name the class by this module, which will never move.
SVDResult.__module__ = "xlinalg"


def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
    *,
    fix_phase: bool = False,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    """The singular value decomposition of matrices of any shape.

    Finds ``a = (U[..., :k] * S[..., None, :]) @ Vh[..., :k, :]``, where ``k = min(m, n)``. The
    columns of `U` and the rows of `Vh` are orthonormal, whatever the rank of `a`.

    Parameters
    ----------
    a : (..., m, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists.
    full_matrices : bool
        Whether `U` and `Vh` are both square. Otherwise each holds k vectors.
    compute_uv : bool
        If false, only `S` is returned.
    overwrite_a : bool
        Accepted for SciPy's sake. The input is never written.
    check_finite : bool
        If false, a matrix with NaN or infinity gets NaN results and does not raise.
    lapack_driver : {"gesdd", "gesvd"}, optional
        The LAPACK driver on the CPU. The default is divide and conquer. On a GPU it is only
        checked, and the route chooses the algorithm.
    fix_phase : bool
        Whether to make one entry of each column of `U` real and positive: the first whose size is
        within 1% of the largest. The rows of `Vh` follow. The vectors of simple values that are
        not zero then agree across devices and precisions.
    errors, route, device, progress : optional
        As for `eig`.

    Returns
    -------
    U : (..., m, m) or (..., m, k) array
    S : (..., k) array
        Real, not negative, and descending.
    Vh : (..., n, n) or (..., k, n) array
        The three come as an `SVDResult`.

    Raises
    ------
    LinAlgError
        If a matrix is not finite or does not converge. It names the batch indices.

    Examples
    --------
    >>> import xlinalg
    >>> u, s, vh = xlinalg.svd([[3.0, 0.0], [4.0, 0.0], [0.0, 2.0]], full_matrices=False)
    >>> u.shape, s, vh.shape
    ((3, 2), array([5., 2.]), (2, 2))
    """
    common = (check_finite, errors, route, device, progress)
    results = solve(svd_call(full_matrices, compute_uv, lapack_driver, *common), a)
    if not compute_uv:
        return results[0]
    u, s, vh = results
    if s.shape[-1] == 0:
        u, vh = _with_identity(u), _with_identity(vh)
    elif fix_phase:
        u, vh = with_fixed_phases(u), _following(vh, phases_of(u[..., : s.shape[-1]]))
    return SVDResult(u, s, vh)


def svdvals(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Array:
    """The singular values of matrices of any shape.

    Parameters
    ----------
    a : (..., m, n) array
    overwrite_a, check_finite, errors, route, device, progress : optional
        As for `svd`.

    Returns
    -------
    (..., min(m, n)) array
        Real, not negative, and descending.

    Examples
    --------
    >>> import xlinalg
    >>> xlinalg.svdvals([[3.0, 4.0, 0.0], [0.0, 0.0, 2.0]])
    array([5., 2.])
    """
    return solve(svd_call(False, False, None, check_finite, errors, route, device, progress), a)[0]


def _following(vh: Array, phases: Array) -> Array:
    """The rows that undo these factors of the leading columns of U."""
    k = phases.shape[-1]
    leading = vh[..., :k, :] / phases[..., 0, :, None]
    if k == vh.shape[-2]:
        return leading
    return namespace_of(vh).concat([leading, vh[..., k:, :]], axis=-2)


def _with_identity(zeros: Array) -> Array:
    """A matrix without entries is not solved, but one of its full bases may have some."""
    if 0 in zeros.shape:
        return zeros
    xp = namespace_of(zeros)
    return zeros + xp.eye(zeros.shape[-1], dtype=zeros.dtype, device=array_api_compat.device(zeros))
