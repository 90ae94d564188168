"""The public functions: signatures and docstrings. They describe the call and pass it on."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from xlinalg._adapters import adapter_for
from xlinalg._arguments import general_problem, hermitian_problem
from xlinalg._problem import Array, Errors, Problem
from xlinalg._results import EighResult, EigResult
from xlinalg._selection import homogeneous, within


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
        of `a`. GPU arrays are then solved on the host, with a `FallbackWarning`.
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
    errors : {"raise", "nan"}, optional
        What a failed matrix does: raise `LinAlgError`, or get NaN results while the others are
        solved. ``"nan"`` never waits for the GPU on xlinalg's own kernels. The default is
        ``"raise"``, and ``"nan"`` for JAX arrays.
    route : str, optional
        The name of the solver to use. `explain` lists them.
    device : str, optional
        ``"cpu"``, ``"cuda"`` or ``"cuda:<number>"``: solve there, and return the results where
        `a` lives.
    progress : bool
        Show a progress bar, counted in matrices.

    Returns
    -------
    eigenvalues : (..., n) complex array
        In no particular order, except that the conjugate pairs of a real matrix are adjacent, the
        positive imaginary part first. With `b`, an infinite eigenvalue is ``inf`` and an undefined
        one ``nan``.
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
    problem = general_problem(
        b, left, right, check_finite, homogeneous_eigvals, balance, errors, route, device, progress
    )
    results = adapter_for(a, b).solve(problem, a, b)
    if homogeneous_eigvals and b is None:
        results = (homogeneous(results[0]), *results[1:])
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
    problem = general_problem(
        b, False, False, check_finite, homogeneous_eigvals, balance, errors, route, device, progress
    )
    values = adapter_for(a, b).solve(problem, a, b)[0]
    return homogeneous(values) if homogeneous_eigvals and b is None else values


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
        those of `a`, and a single `b` is factored once.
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
    subset_by_value : (float, float), optional
        The interval ``(low, high]`` of the eigenvalues wanted. Every matrix of the stack must have
        equally many in it. The shape then depends on the data, so the call waits for the GPU and
        cannot be compiled or lazy.
    driver : str, optional
        The LAPACK driver on the CPU: ``"ev"``, ``"evd"``, ``"evr"`` or ``"evx"``, and with `b`
        ``"gv"``, ``"gvd"`` or ``"gvx"``. The default is divide and conquer. On a GPU it is only a
        hint: it is checked, and the route chooses the algorithm.
    errors : {"raise", "nan"}, optional
        What a failed matrix does: raise `LinAlgError`, or get NaN results while the others are
        solved. ``"nan"`` never waits for the GPU on xlinalg's own kernels. The default is
        ``"raise"``, and ``"nan"`` for JAX arrays.
    route : str, optional
        The name of the solver to use. `explain` lists them.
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
    problem = hermitian_problem(
        b, lower, UPLO, eigvals_only, type, check_finite, subset_by_index, subset_by_value, driver,
        errors, route, device, progress,
    )  # fmt: skip
    results = adapter_for(a, b).solve(problem, a, b)
    if problem.interval is not None:
        results = within(results, *problem.interval)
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
    problem = hermitian_problem(
        b, lower, UPLO, True, type, check_finite, subset_by_index, subset_by_value, driver,
        errors, route, device, progress,
    )  # fmt: skip
    results = adapter_for(a, b).solve(problem, a, b)
    if problem.interval is not None:
        results = within(results, *problem.interval)
    return results[0]


def parse_call(
    function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> tuple[Problem, Array, Array | None]:
    """The problem, `a` and `b` that ``function(*args, **kwargs)`` would hand to its adapter."""
    builder: Callable[..., Problem]
    if function is eig or function is eigvals:
        builder = general_problem
    elif function is eigh or function is eigvalsh:
        builder = hermitian_problem
    else:
        raise TypeError(f"expected xlinalg's eig, eigvals, eigh or eigvalsh, got {function!r}")
    call = inspect.signature(function).bind(*args, **kwargs)
    call.apply_defaults()
    given = {"left": False, "right": False, "eigvals_only": True, **call.arguments}
    problem = builder(*(given[name] for name in inspect.signature(builder).parameters))
    return problem, given["a"], given["b"]
