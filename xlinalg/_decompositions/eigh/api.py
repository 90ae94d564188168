"""`eigh` and `eigvalsh`: signatures and docstrings. They describe the call and pass it on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from xlinalg._adapters import solve
from xlinalg._core.arrays import Array
from xlinalg._core.call import Errors
from xlinalg._decompositions.eigh.options import eigh_call
from xlinalg._decompositions.eigh.steps import solve_with_steps


class EighResult(NamedTuple):
    """The result of `eigh`: real ascending eigenvalues, and eigenvectors as columns."""

    eigenvalues: Array
    eigenvectors: Array


# Pickles name the class by this module, which will never move.
EighResult.__module__ = "xlinalg"


def eigh(
    a: Array,
    b: Array | None = None,
    *,
    lower: bool = True,
    UPLO: str | None = None,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    driver: str | None = None,
    fix_phase: bool = False,
    b_rtol: float | None = None,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Any:
    """Eigenvalues and eigenvectors of real symmetric or complex Hermitian matrices.

    Solves ``a @ v = w * v``, or a generalized problem with `b`, for every matrix of a stack.

    Parameters
    ----------
    a : (..., n, n) array
        A NumPy, CuPy, torch, JAX, Dask or other Array API array, or nested lists. Only one
        triangle is read, and of the diagonal only the real part.
    b : (..., n, n) array, optional
        Hermitian positive definite matrices, read like `a`. Its batch dimensions broadcast with
        those of `a`, and a single `b` is factored once. With `b_rtol` they may be semidefinite.
    lower : bool
        Whether the lower or the upper triangle is read.
    UPLO : {"L", "U"}, optional
        NumPy's way to say `lower`. ``UPLO="U"`` wins over ``lower=True``, which is the default.
        ``UPLO="L"`` with ``lower=False`` raises `ValueError`.
    eigvals_only : bool
        Return the eigenvalues alone.
    overwrite_a, overwrite_b : bool
        Accepted for SciPy's sake. The input is never written.
    check_finite : bool
        If false, a matrix with NaN or infinity gets NaN results and does not raise.
    type : {1, 2, 3}
        The generalized problem: 1 is ``a @ v = w * b @ v``, 2 is ``a @ b @ v = w * v``, and 3 is
        ``b @ a @ v = w * v``.
    subset_by_index : (int, int), optional
        The indices, from 0, of the first and the last eigenvalue wanted. Both are included.
        Negative ones count from the end, so ``(-3, -1)`` gives the three largest.
    subset_by_value : (float, float), optional
        The interval ``(low, high]`` of the eigenvalues wanted. Every matrix of the stack must have
        equally many in it. The shape then depends on the data, so the call waits for the GPU and
        cannot be compiled or lazy.
    driver : str, optional
        The LAPACK driver on the CPU: ``"ev"``, ``"evd"``, ``"evr"`` or ``"evx"``, and with `b`
        ``"gv"``, ``"gvd"`` or ``"gvx"``. The default is divide and conquer. On a GPU it is only a
        hint: it is checked, and the route chooses the algorithm.
    fix_phase : bool
        Make one entry of each vector real and positive: the first whose size is within 1% of the
        largest. The vectors of simple eigenvalues then agree across devices, precisions and stack
        lengths.
    b_rtol : float, optional
        Solve in the space where the eigenvalues of `b` exceed `b_rtol` times its largest. The pairs
        that are left out come last, as ``inf`` with a zero vector, and subsets count them too. A
        `b` still fails if it has an eigenvalue below minus that threshold, and beyond rounding.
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
    eigenvalues : (..., k) real array
        Ascending. k is n unless a subset is asked for.
    eigenvectors : (..., n, k) array
        Orthonormal columns. With `b` they are orthonormal in the inner product of `b` for types 1
        and 2, and in that of its inverse for type 3.

    Raises
    ------
    LinAlgError
        If a matrix is not finite or does not converge, or its `b` is not positive definite. It
        names the batch indices.

    See Also
    --------
    eigvalsh : Eigenvalues alone.
    funmh : Functions of Hermitian matrices, with exact derivatives at repeated eigenvalues.

    Notes
    -----
    The results form an `EighResult`, in the library and on the device of `a`.

    Examples
    --------
    >>> import xlinalg
    >>> w, v = xlinalg.eigh([[2.0, 1.0], [1.0, 2.0]])
    >>> w
    array([1., 3.])
    """
    call = eigh_call(
        b, lower, UPLO, eigvals_only, type, check_finite, subset_by_index, subset_by_value, driver,
        errors, route, device, progress,
    )  # fmt: skip
    if subset_by_index is None and subset_by_value is None and b_rtol is None and not fix_phase:
        results = solve(call, a, b)
    else:
        results = solve_with_steps(call, a, b, fix_phase, b_rtol)
    return results[0] if eigvals_only else EighResult(*results)


def eigvalsh(
    a: Array,
    b: Array | None = None,
    *,
    lower: bool = True,
    UPLO: str | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    driver: str | None = None,
    b_rtol: float | None = None,
    errors: Errors | None = None,
    route: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Array:
    """Eigenvalues of real symmetric or complex Hermitian matrices.

    The arguments and the failures are those of `eigh`.

    Returns
    -------
    (..., k) real array
        The eigenvalues, ascending. k is n unless a subset is asked for.

    Examples
    --------
    >>> import xlinalg
    >>> xlinalg.eigvalsh([[2.0, 1.0], [1.0, 2.0]], subset_by_index=(1, 1))
    array([3.])
    """
    call = eigh_call(
        b, lower, UPLO, True, type, check_finite, subset_by_index, subset_by_value, driver,
        errors, route, device, progress,
    )  # fmt: skip
    if subset_by_index is None and subset_by_value is None and b_rtol is None:
        return solve(call, a, b)[0]
    return solve_with_steps(call, a, b, False, b_rtol)[0]
