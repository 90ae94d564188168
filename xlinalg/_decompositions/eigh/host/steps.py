"""Hermitian problems by LAPACK's separate steps, where its drivers cannot be trusted or afforded.

The drivers for subsets lose pairs, or their orthogonality, inside clusters. Here their method is
used only where it is much cheaper and its result proves right; divide and conquer does the rest.
Either way only the wanted vectors are transformed back.
"""

from __future__ import annotations

import functools

import numpy as np

from xlinalg._backends.cpu import lapack
from xlinalg._backends.cpu.lapack import Work, scratch
from xlinalg._backends.cpu.pieces import (
    scale_to_one,
)
from xlinalg._core.arrays import Array
from xlinalg._decompositions.eigh.host.operands import (
    lapack_triangle,
)
from xlinalg._decompositions.eigh.options import EighTask

# Bisection wins for up to about one pair in so many.
_FEW_PAIRS = 12
_FEW_VALUES = 24
_SAFE_FROM_UNDERFLOW = {"f": 1e-12, "d": 1e-40}


def solve(task: EighTask, a: Array, *, careful: bool = False) -> tuple[Array, Array, Array, slice]:
    """Values, vectors as rows, which matrices converged, and the values that have a vector.

    Overwrites a `hermitian_copy`. `careful` always drops the entries under rounding error, at the
    price of a graded matrix's least eigenvalues, and takes the slow and sure iterations.
    """
    n, batch, real = task.n, task.batch, a.real.dtype
    triangle = lapack_triangle(task)
    # Bisection and xSTERF square the entries.
    np.copyto(a, 0, where=_unread(n, task.options.lower))
    exponents = scale_to_one(a)
    diagonal, beside = tridiagonal = np.zeros((2, batch, n), real)
    tau = np.empty((batch, n), a.dtype)
    lapack.run("sytrd", a.dtype, batch, triangle, n, a, n, diagonal, beside, tau, Work(a.dtype))
    sizes = np.abs(tridiagonal)
    is_tiny = (sizes < _SAFE_FROM_UNDERFLOW[real.char]) & (sizes > 0)
    if careful or is_tiny.any():
        # LAPACK's iterations stall on entries whose powers underflow, or go wrong in silence.
        is_doubtful = careful | np.atleast_1d(is_tiny.any(axis=(0, 2)))[:, None]
        tridiagonal[is_doubtful & (sizes < np.finfo(real).eps / 4)] = 0

    all_values, wanted = np.full((batch, task.count), np.inf, real), slice(None)
    if task.options.interval:
        wanted = _indices_around(task.options.interval, diagonal, beside, exponents)
        all_values[:, : wanted.start] = -np.inf
        task = task.with_options(subset=(wanted.start, wanted.stop - 1))
    values = all_values[:, wanted]
    rows = np.empty((batch, task.count if task.options.vectors else 0, n), a.dtype)
    solved = np.zeros(batch, bool)
    few = task.count * (_FEW_PAIRS if task.options.vectors else _FEW_VALUES) <= n
    if not task.options.vectors if careful else few:
        solved = _bisect(task, diagonal, beside, values, rows)
    if not solved.all():
        rest = ~solved
        values[rest], rows[rest], solved[rest] = _solve_whole(
            task, diagonal[rest], beside[rest], careful
        )
    if task.options.vectors:
        # xORMTR's query leaves out the block reflector's triangular factor.
        work = Work(a.dtype, extra=64 * (task.count + 65))
        lapack.run(
            "ormtr", a.dtype, batch, "L", triangle, "N", n, task.count, a, n, tau, rows, n, work
        )
    return np.ldexp(all_values, exponents[:, None]), rows, solved, wanted


def _indices_around(
    interval: tuple[float, float], diagonal: Array, beside: Array, exponents: Array
) -> slice:
    """One or more indices, among which are those of each matrix's eigenvalues in the interval."""
    (batch, n), real, integer = diagonal.shape, diagonal.dtype, lapack.integer()
    # The scaled spectrum is well within this reach, and rounding moves it less than the margin.
    reach = np.full(1, 64 * n, real)
    margin = reach * np.finfo(real).eps

    def count_up_to(bound: float, shift: Array) -> Array:
        limits = (np.ldexp(bound, -exponents) + shift).clip(-reach / 2, reach / 2).astype(real)
        found, results = np.zeros(batch, integer), (scratch(n, x) for x in (real, integer, integer))
        # With so wide a tolerance, xSTEBZ only counts.
        lapack.run(
            "stebz", real, batch, "V", "B", n, -reach, limits, 0, 0, 2 * reach, diagonal, beside,
            found, scratch(1, integer), *results, scratch(4 * n, real), scratch(3 * n, integer),
        )  # fmt: skip
        return found

    first = min(int(count_up_to(interval[0], -margin).min()), n - 1)
    return slice(first, max(int(count_up_to(interval[1], margin).max()), first + 1))


@functools.lru_cache(maxsize=4)
def _unread(n: int, lower: bool) -> Array:
    # A view of 2 n flags, so that the cache holds nothing large.
    above = np.lib.stride_tricks.sliding_window_view(np.arange(2 * n - 1) >= n, n)[::-1]
    return above if lower else above.T


def _solve_whole(
    task: EighTask, diagonal: Array, beside: Array, careful: bool
) -> tuple[Array, Array, Array]:
    (batch, n), real = diagonal.shape, diagonal.dtype
    wanted = slice(task.first, task.first + task.count)
    rows = np.empty((batch, n if task.options.vectors else 0, n), real)
    if not task.options.vectors:
        diagonal, solved = _all_values(diagonal, beside)
    elif not careful and lapack.can_count(n * n):
        work = Work(real), Work(lapack.integer())
        solved = lapack.run("stedc", real, batch, "I", n, diagonal, beside, rows, n, *work) == 0
    else:
        # Slow, but its vectors are always orthogonal, and its workspace is not a matrix.
        operands = (diagonal, beside, rows, n, scratch(2 * n, real))
        solved = lapack.run("steqr", real, batch, "I", n, *operands) == 0
    return diagonal[:, wanted], rows[:, wanted], solved


def _all_values(diagonal: Array, beside: Array) -> tuple[Array, Array]:
    """The values, and which are right. xSTERF goes wrong in silence if a square underflows."""
    (batch, n), eps = diagonal.shape, np.finfo(diagonal.dtype).eps
    if diagonal.dtype == np.float32 and np.abs(beside[:, :-1]).min(initial=1) < eps**0.5:
        diagonal, beside = diagonal.astype(np.float64), beside.astype(np.float64)
    squares = np.vecdot(diagonal, diagonal) + 2 * np.vecdot(beside, beside)
    info = lapack.run("sterf", diagonal.dtype, batch, n, diagonal, beside)
    return diagonal, (info == 0) & has_squares(diagonal, squares)


def has_squares(values: Array, squares: Array) -> Array:
    """Whether the squares of each spectrum add up to those of its matrix, to rounding."""
    tolerance = (32 + 2 * values.shape[-1]) * np.finfo(values.dtype).eps
    return np.abs(np.vecdot(values, values) - squares) <= tolerance * squares


def _bisect(task: EighTask, diagonal: Array, beside: Array, values: Array, rows: Array) -> Array:
    """Fill `values` and `rows` by bisection and inverse iteration, and say which are right."""
    n, batch, count, real, integer = task.n, task.batch, task.count, values.dtype, lapack.integer()
    zero, found = np.zeros(1, real), np.zeros(batch, integer)
    by_block = np.zeros((batch, n), real)
    blocks, splits = np.ones((2, batch, n), integer)
    work = scratch(5 * n, real), scratch(3 * n, integer)
    info = lapack.run(
        "stebz", real, batch, "I", "B", n, zero, zero, task.first + 1, task.first + count, zero,
        diagonal, beside, found, scratch(1, integer), by_block, blocks, splits, *work,
    )  # fmt: skip
    solved: Array = (info == 0) & (found == count)
    order = np.argsort(by_block[:, :count], axis=1)
    values[...] = np.take_along_axis(by_block, order, axis=1)
    if not task.options.vectors:
        return solved
    vectors = np.zeros((batch, count, n), real)
    found[~solved] = 0
    info = lapack.run(
        "stein", real, batch, n, diagonal, beside, found, by_block, blocks, splits, vectors, n,
        *work, scratch(count, integer),
    )  # fmt: skip
    rows[...] = vectors = vectors[np.arange(batch)[:, None], order]
    return solved & (info == 0) & _is_accurate(diagonal, beside, values, vectors)


def _is_accurate(diagonal: Array, beside: Array, values: Array, rows: Array) -> Array:
    """Whether residual and orthogonality are well within what is promised."""
    (batch, count, n), real = rows.shape, rows.dtype
    bound = n * np.finfo(real).eps
    residual = (diagonal[:, None] - values[:, :, None]) * rows
    residual[:, :, 1:] += beside[:, None, :-1] * rows[:, :, :-1]
    residual[:, :, :-1] += beside[:, None, :-1] * rows[:, :, 1:]
    norm = np.maximum(np.abs(diagonal), np.abs(beside)).max(axis=1)
    # The back-transform keeps only the 2-norm, and may raise the 1-norm to sqrt(n) times it.
    is_small = np.linalg.norm(residual, axis=2).max(axis=1) * n**0.5 <= 2 * bound * norm

    # Not NumPy's product: its BLAS may have other threads, which would spin beside SciPy's.
    gram, one = np.tile(-np.eye(count, dtype=real), (batch, 1, 1)), np.ones(1, real)
    lapack.run("syrk", real, batch, "L", "T", count, n, one, rows, n, one, gram, count)
    return is_small & (np.abs(gram + gram.mT).sum(axis=1).max(axis=1) <= bound)
