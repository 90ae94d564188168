"""The SVD by LAPACK. Each result is checked, and a matrix that fails is solved in another basis."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import eigh, svd

from xlinalg._backends.cpu import lapack
from xlinalg._backends.cpu.lapack import Work, scratch
from xlinalg._backends.cpu.pieces import (
    MIXED_ATTEMPTS,
    Cost,
    column_major,
    random_basis,
    scale_to_one,
    solve_again,
    working_dtype,
)
from xlinalg._backends.cpu.spread import spread
from xlinalg._core.arrays import SMALL_ORDER, Array
from xlinalg._core.call import Stack, Task
from xlinalg._core.decomposition import Method
from xlinalg._core.status import Status
from xlinalg._decompositions.svd.options import Options

_Factorize: TypeAlias = Callable[[Array, Options], tuple[Array, Array, Array]]
"""Gives U, S and Vh of a stack, with NaN in S where it failed. U and Vh may be None."""


def _by_gufunc(a: Array, options: Options) -> tuple[Array, Array, Array]:
    try:
        return svd(a, options.full) if options.vectors else (None, svd(a, compute_uv=False), None)
    except np.linalg.LinAlgError:
        # NumPy does not say which matrix failed.
        return _by_driver(a, options)


def _by_driver(a: Array, options: Options) -> tuple[Array, Array, Array]:
    (batch, m, n), k, real = a.shape, min(a.shape[1:]), a.real.dtype
    columns, rows = (m, n) if options.full else (k, k) if options.vectors else (1, 1)
    job = "A" if options.full else "S" if options.vectors else "N"
    s = np.empty((batch, k), real)
    u, vh = np.empty((batch, columns, m), a.dtype), np.empty((batch, n, rows), a.dtype)
    arguments = (m, n, column_major(a, a.dtype), m, s, u, m, vh, rows, Work(a.dtype))
    if options.driver == "gesvd":
        reals = [scratch(5 * k, real)] if a.dtype.kind == "c" else []
        info = lapack.run("gesvd", a.dtype, batch, job, job, *arguments, *reals)
    else:
        length = k * max(5 * k + 7, 2 * (m + n) + 1) if options.vectors else 7 * k
        reals = [scratch(length, real)] if a.dtype.kind == "c" else []
        integers = scratch(8 * k, lapack.integer())
        info = lapack.run("gesdd", a.dtype, batch, job, *arguments, *reals, integers)
    s[info != 0] = np.nan
    return (u.mT, s, vh.mT) if options.vectors else (None, s, None)


def _in_random_basis(a: Array, options: Options, attempt: int) -> tuple[Array, Array, Array]:
    """Of the shorter side. QR iteration is slower than divide and conquer, and fails less."""
    (m, n), options = a.shape[1:], options._replace(driver="gesvd")
    mixing = random_basis(min(m, n), attempt)
    u, s, vh = _by_driver(a @ mixing if m >= n else mixing.T @ a, options)
    if not options.vectors:
        return u, s, vh
    return _refined(a, *((u, s, vh @ mixing.T) if m >= n else (mixing @ u, s, vh)))


def _refined(a: Array, u: Array, s: Array, vh: Array) -> tuple[Array, Array, Array]:
    """Puts back the couplings between close values, which LAPACK drops in any basis.

    To first order U^H A V = (I + turn) H, with `turn` skew and H Hermitian, and the eigensolver
    neglects far less. Between small values what was dropped is small too.
    """
    k, eps = s.shape[1], np.finfo(s.dtype).eps
    middle = u[..., :k].conj().mT @ a @ vh[:, :k].conj().mT
    middle[~np.isfinite(middle) | (np.abs(middle) < eps**2)] = 0
    sums = s[:, None] + s[..., None]
    turn = np.where(sums > 1e-3 * s[:, :1, None], (middle - middle.conj().mT) / sums, 0)
    hermitian = middle - turn * np.nan_to_num(s)[:, None]
    # Negated, so that the values descend.
    values, basis = eigh(-(hermitian + hermitian.conj().mT) / 2)
    u[..., :k] = u[..., :k] @ (basis + turn @ basis)
    vh[:, :k] = basis.conj().mT @ vh[:, :k]
    return u, np.maximum(-values, 0), vh


def _solve(factorize: _Factorize, task: Task, stack: Stack, attempt: int = 0) -> None:
    a = stack.operands[0].astype(working_dtype(task), order="C")
    exponents = scale_to_one(a)
    u, s, vh = factorize(a, task.options)
    # Zero may come with a minus sign.
    results = u, np.ldexp(np.abs(s), exponents[:, None]), vh
    for output, result in zip(stack.outputs, results, strict=True):
        if output is not None:
            output[...] = result
    eps = float(np.finfo(stack.outputs[1].dtype).eps)
    # A second attempt can change the signs, which a caller who names a driver may want kept.
    residual = 15 if task.options.driver else 10
    solved = _keeps_norm(a, s, eps) if u is None else _is_accurate(a, u, s, vh, eps, residual)
    if attempt == MIXED_ATTEMPTS:
        stack.status[~solved] = Status.NOT_CONVERGED
        return
    mixed = functools.partial(_in_random_basis, attempt=attempt)
    solve_again(functools.partial(_solve, mixed, attempt=attempt + 1), task, stack, solved)


def _keeps_norm(a: Array, s: Array, eps: float) -> Array:
    parts = a.view(s.dtype)
    given = np.einsum("kij,kij->k", parts, parts, dtype=np.float64)
    found = np.einsum("ki,ki->k", s, s, dtype=np.float64)
    return np.abs(found - given) <= 40 * max(a.shape[1:]) * eps * given


def _is_accurate(a: Array, u: Array, s: Array, vh: Array, eps: float, residual: float) -> Array:
    """LAPACK drops couplings of up to 50 eps, which can take a small matrix past the bound.

    The limits leave room for `polar` and `pinv`, in which the factors' errors add up.
    """
    k, size = s.shape[1], max(a.shape[1:])
    u, vh, bound = u[..., :k], vh[:, :k], residual * size * eps
    # Large products would wake the threads of NumPy's BLAS, so one vector stands in for all.
    times = functools.partial(np.einsum, "kij,kj->ki")
    x = np.broadcast_to(np.cos(np.arange(k) ** 2.0).astype(a.dtype), s.shape)
    left, right = times(u, x), times(vh.mT, x)
    if size <= SMALL_ORDER:
        solved = _norm((u * s[:, None]) @ vh - a) <= bound * _norm(a)
    else:
        solved = (np.abs(times(a, right.conj()) - times(u, s * x)) <= bound * s[:, :1]).all(axis=1)
    skew_bound = 2 * (size + 12) * eps
    for basis, image in ((u.mT, left), (vh, right)):
        solved &= (np.abs(times(basis, image.conj()) - x) <= skew_bound).all(axis=1)
    return solved


def _norm(matrices: Array) -> Array:
    return np.einsum("kij->kj", np.abs(matrices)).max(axis=1)


def _cost(task: Task) -> Cost:
    return Cost(factor=1 + task.options.vectors, blas_order=400, has_matrices=task.options.vectors)


def _refusal_of_driver(device: None, task: Task) -> str | None:
    """NumPy's LAPACK counts in 64 bits."""
    short, long = sorted((task.m, task.n))
    longest_array = long * (long if task.options.full else short)
    if task.options.vectors and task.options.driver != "gesvd":
        longest_array = max(longest_array, 5 * short**2 + 2 * short * long)
    return None if lapack.can_count(longest_array) else "needs arrays that 32-bit integers index"


def _method(name: str, summary: str, factorize: _Factorize, **rules: Any) -> Method:
    def solve(device: None, task: Task, stack: Stack) -> None:
        spread(functools.partial(_solve, factorize), task, stack, _cost(task))

    return Method(name, "lapack", summary, solve, **rules)


BY_DRIVER = _method(
    "lapack_driver",
    "xGESDD from SciPy's LAPACK, or the driver asked for",
    _by_driver,
    supports=_refusal_of_driver,
)
METHODS = (
    _method(
        "numpy_gufunc",
        "small matrices: xGESDD in double precision, in NumPy's loop",
        _by_gufunc,
        supports=lambda device, task: "has no xGESVD" if task.options.driver == "gesvd" else None,
        prefers=lambda device, task: (
            max(task.m, task.n) <= SMALL_ORDER and _cost(task).suits_gufunc(task)
        ),
    ),
    BY_DRIVER,
)
