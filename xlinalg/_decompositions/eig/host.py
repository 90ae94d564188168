"""General problems: the QR algorithm, and QZ for pencils."""

from __future__ import annotations

import cmath
import functools
from typing import Any

import numpy as np

# Bound now, since a program may put xlinalg's functions in their place.
from numpy.linalg import eig, eigvals

from xlinalg._backends.cpu import lapack
from xlinalg._backends.cpu.lapack import Work, scratch
from xlinalg._backends.cpu.pieces import (
    MIXED_ATTEMPTS,
    Cost,
    PieceSolver,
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
from xlinalg._decompositions.eig.options import EigStack, refusal_of_pencils

# LAPACK scales up what is much smaller, and in scaling back can round a pair's imaginary parts to
# zero, after which nothing tells that its vectors are packed.
_LIFTED_BELOW = 2.0**-30
_LEAST_CYCLING_ORDER = 4
_LARGEST_QUICKLY_JUDGED = 6


def _solve_by_gufunc(task: Task, stack: EigStack) -> None:
    if task.call.route != "numpy_gufunc" and not _cost(task).suits_gufunc(task):
        solve(task, stack)
        return
    matrices, scales = _lifted(stack.a.astype(working_dtype(task), copy=False))
    try:
        values, vectors = (eigvals(matrices), None) if stack.right is None else eig(matrices)
    except np.linalg.LinAlgError:
        solve(task, stack)  # NumPy does not say which matrix did not converge.
        return
    if isinstance(scales, int) and task.dtype.char != "f":
        stack.values[...] = values
    else:
        _store_values(task, stack, values * scales, _conjugate_pairs(values))
    if vectors is None:
        _retry(task, stack, _has_traces(task, matrices, values), 0)
    else:
        stack.right[...] = vectors
        solve_again(_solve_unbalanced, task, stack, _has_small_residual(matrices, values, vectors))


def solve(task: Task, stack: EigStack, attempt: int = 0) -> None:
    options, n = task.options, task.n
    matrices, scales = _lifted(stack.a.astype(working_dtype(task), copy=False))
    a = column_major(matrices, matrices.dtype)
    real, integer = a.real.dtype, lapack.integer()
    parts, left, right = _allocate_results(task, a)
    (first, last), factors = np.empty((2, task.batch), integer), np.empty((task.batch, n), real)
    # A norm, and condition numbers that are not computed.
    unused = [scratch(n, real) for _ in range(3)]
    # Also when balancing: the xGEEV shipped with SciPy 1.17 forgets to undo its scaling.
    info = lapack.run(
        "geevx", a.dtype, task.batch,
        "B" if options.balance else "P", *_jobs(task), "N", n, a, n, *parts, left, n, right, n,
        first, last, factors, *unused, Work(a.dtype),
        scratch(2 * n, real if a.dtype.kind == "c" else integer),
    )  # fmt: skip
    values = _joined(parts)
    pairs = _conjugate_pairs(values)
    _store_values(task, stack, values * scales, pairs)
    for result, rows in ((stack.left, left), (stack.right, right)):
        if result is not None:
            result[...] = _unpacked(rows, pairs).mT
    solved = (info == 0) & _has_finite_vectors(stack)
    # Uneven scaling can ruin the vectors, and so can the hundreds of sweeps that a cycle takes. In
    # a large matrix those are lost in the bound.
    doubtful = solved & (attempt < MIXED_ATTEMPTS)
    if n > SMALL_ORDER:
        rows = np.arange(1, n + 1)
        doubtful &= ((factors != 1) & (rows >= first[:, None]) & (rows <= last[:, None])).any(
            axis=1
        )
    if not (options.left or options.right):
        if n <= SMALL_ORDER and attempt < MIXED_ATTEMPTS:
            solved &= _has_traces(task, matrices, values)
    elif (chosen := np.flatnonzero(doubtful)).size:
        given, values = matrices[chosen], values[chosen]
        if stack.right is not None:
            solved[chosen] &= _has_small_residual(given, values, stack.right[chosen])
        if stack.left is not None:
            solved[chosen] &= _has_small_residual(given.mT, values, stack.left[chosen].conj())
    if options.balance:
        solve_again(_solve_unbalanced, task, stack, solved)
    else:
        _retry(task, stack, solved, attempt)


def _has_traces(task: Task, a: Array, values: Array) -> Array:
    """The hundreds of sweeps that a cycle takes leave errors, which show in the trace of A^2."""
    if task.dtype.char != "d" or task.n < _LEAST_CYCLING_ORDER:
        return np.True_
    flat = a.reshape(len(a), -1)
    error = np.abs(np.einsum("kij,kji->k", a, a) - np.einsum("ki,ki->k", values, values))
    # Squares that are out of range prove nothing.
    return ~(error > 8 * task.n * np.finfo(float).eps * np.vecdot(flat, flat))


def _solve_unbalanced(task: Task, stack: EigStack) -> None:
    solve(task.with_options(balance=False), stack)


def _has_small_residual(a: Array, values: Array, vectors: Array) -> Array:
    """NaN and overflow never pass."""
    (batch, n), eps = values.shape, np.finfo(vectors.dtype).eps
    # Not NumPy's product for large matrices: its BLAS's threads would spin beside SciPy's.
    if n <= SMALL_ORDER:
        is_split = a.dtype.kind != vectors.dtype.kind and vectors.flags.c_contiguous
        parts = vectors.view(vectors.real.dtype) if is_split else vectors
        difference = (a @ parts).view(np.result_type(a, vectors))
    else:
        difference, one = np.empty(vectors.shape, values.dtype), np.ones(1, values.dtype)
        x, y = (np.ascontiguousarray(x, values.dtype) for x in (vectors, a))
        lapack.run(
            "gemm", values.dtype, batch, "N", "N", n, n, n, one, x, n, y, n, 0 * one, difference, n
        )
    difference -= vectors * values[:, None, :]
    if n <= _LARGEST_QUICKLY_JUDGED:
        # Frobenius norms take a third of the time, and are nearly always enough to tell.
        squares = [
            np.vecdot(x, x).real for x in (difference.reshape(batch, -1), a.reshape(batch, -1))
        ]
        passes = squares[0] < (16 * eps) ** 2 * squares[1]
        if np.count_nonzero(passes) == batch and squares[1].max() < np.inf:
            return np.True_
    residuals, norms = np.einsum("kij->kj", np.abs(difference)), np.einsum("kij->kj", np.abs(a))
    bounds = 10 * n * eps * norms.max(axis=1)
    return (residuals.max(axis=1) <= bounds) & np.isfinite(bounds)


def solve_pencils(task: Task, stack: EigStack, attempt: int = 0) -> None:
    # Never in a higher precision: that would move the line between a huge and an infinite value.
    a = column_major(stack.a, task.dtype)
    b = np.empty_like(a)
    b.mT[...] = stack.b
    n, is_real = task.n, task.dtype.kind == "f"
    parts, left, right = _allocate_results(task, a)
    beta = np.zeros((task.batch, n), a.dtype)
    info = lapack.run(
        "ggev", a.dtype, task.batch, *_jobs(task), n, a, n, b, n, *parts, beta, left, n, right, n,
        Work(a.dtype), *([] if is_real else [scratch(8 * n, task.real_dtype)]),
    )  # fmt: skip
    alpha = _joined(parts)
    pairs = _conjugate_pairs(alpha)
    if is_real:
        # QZ scales the two members of a pair differently, so their ratios differ by rounding.
        matrices, first = pairs
        alpha[matrices, first + 1] = alpha[matrices, first].conj()
        beta[matrices, first + 1] = beta[matrices, first]
    if task.options.homogeneous:
        stack.values[:, 0], stack.values[:, 1] = alpha, beta
    else:
        _store_values(task, stack, _ratios(alpha, beta), pairs)
    for result, rows in ((stack.left, left), (stack.right, right)):
        if result is not None:
            result[...] = _normalised(_unpacked(rows, pairs)).mT
    _retry(task, stack, (info == 0) & _has_finite_vectors(stack), attempt)


def _has_finite_vectors(stack: EigStack) -> Array:
    """LAPACK's back-substitution can overflow, and then its normalising spreads NaN."""
    finite: Array = np.True_
    for vectors in (stack.left, stack.right):
        if vectors is not None and not cmath.isfinite(vectors.sum()):
            finite = finite & np.isfinite(vectors).all(axis=(1, 2))
    return finite


def _retry(task: Task, stack: EigStack, solved: Array, attempt: int) -> None:
    """What single precision did not solve goes to double, and what that did not is mixed."""
    if solved.all():
        return
    if attempt == MIXED_ATTEMPTS:
        stack.status[~solved] = Status.NOT_CONVERGED
    elif task.real_dtype == np.float32:
        solve_again(solve if stack.b is None else solve_pencils, task, stack, solved)
    else:
        solve_again(functools.partial(_solve_mixed, attempt + 1), task, stack, solved)


def _solve_mixed(attempt: int, task: Task, stack: EigStack) -> None:
    basis = random_basis(task.n, attempt)
    a = stack.a.astype(task.dtype, order="C")
    scales = np.ldexp(1.0, scale_to_one(a))
    values = np.empty(stack.values.shape, task.complex_dtype)
    operands = tuple(basis.T @ x @ basis for x in (a, *stack.operands[1:]))
    mixed = EigStack(operands, (values, stack.left, stack.right), stack.status)
    (solve if stack.b is None else solve_pencils)(task, mixed, attempt)
    scaled = values[:, 0] if task.options.homogeneous else values
    pairs = _conjugate_pairs(scaled)
    for part in (scaled.real, scaled.imag):
        part *= scales[:, None]
    if task.options.homogeneous:
        stack.values[...] = values
    else:
        _store_values(task, stack, values, pairs)
    for vectors in (stack.left, stack.right):
        if vectors is not None:
            rows = _normalised(vectors.mT @ basis.T)
            if task.dtype.kind == "f":
                rows[pairs[0], pairs[1] + 1] = rows[pairs].conj()
            vectors[...] = rows.mT


def _lifted(matrices: Array) -> tuple[Array, Array]:
    """Tiny real matrices scaled up exactly, and the factors that take their values back."""
    if matrices.dtype.kind == "c":
        return matrices, 1
    if np.abs(matrices[:, 0, 0]).min() >= _LIFTED_BELOW:
        return matrices, 1
    peaks = np.abs(matrices).max(axis=(1, 2))
    exponents = np.where(peaks < _LIFTED_BELOW, np.frexp(peaks)[1], 0)[:, None]
    if not exponents.any():
        return matrices, 1
    return np.ldexp(matrices, -exponents[:, None]), np.ldexp(peaks.dtype.type(1), exponents)


def _store_values(task: Task, stack: EigStack, values: Array, pairs: tuple[Array, ...]) -> None:
    """A real matrix's pair stays one, even where its imaginary parts underflow."""
    stack.values[...] = values
    if task.dtype.kind == "f":
        stored = stack.values[pairs]
        matrices, first = (index[(stored.imag == 0) & np.isfinite(stored)] for index in pairs)
        least = np.finfo(stack.values.dtype).smallest_subnormal
        stack.values.imag[matrices, first], stack.values.imag[matrices, first + 1] = least, -least


def _jobs(task: Task) -> tuple[str, str]:
    return "V" if task.options.left else "N", "V" if task.options.right else "N"


def _allocate_results(task: Task, a: Array) -> tuple[Array, Array, Array]:
    """The values, in two parts for real input, and the left and right vectors as rows."""
    parts = np.zeros((2 if a.dtype.kind == "f" else 1, task.batch, task.n), a.dtype)
    left, right = (np.empty_like(a) if job == "V" else scratch(1, a.dtype) for job in _jobs(task))
    return parts, left, right


def _joined(parts: Array) -> Array:
    values = parts[0].astype(np.promote_types(parts.dtype, np.complex64))
    if len(parts) == 2:
        values.imag = parts[1]
    return values


def _conjugate_pairs(values: Array) -> tuple[Array, ...]:
    """Where each pair starts. QZ can round the imaginary part of just one member to zero."""
    return np.nonzero((values.imag[:, :-1] > 0) | (values.imag[:, 1:] < 0))


def _unpacked(rows: Array, pairs: tuple[Array, ...]) -> Array:
    """Complex vectors. Real LAPACK keeps a conjugate pair's as a real and an imaginary row."""
    if rows.dtype.kind == "c":
        return rows
    vectors = rows.astype(np.promote_types(rows.dtype, np.complex64))
    matrices, first = pairs
    imaginary = rows[matrices, first + 1]
    vectors.real[matrices, first + 1] = rows[matrices, first]
    vectors.imag[matrices, first] = imaginary
    vectors.imag[matrices, first + 1] = -imaginary
    return vectors


def _normalised(rows: Array) -> Array:
    """With unit 2-norm and a real largest component, which keeps its sign if it was real."""
    sizes = np.abs(rows)
    where = sizes.argmax(axis=2, keepdims=True)
    largest = np.take_along_axis(rows, where, axis=2)
    phase = np.where(largest.imag == 0, 1, largest.conj() / np.abs(largest))
    rows = rows * (phase / np.linalg.norm(sizes, axis=2, keepdims=True))
    np.put_along_axis(rows.imag, where, 0, axis=2)
    return rows


def _ratios(alpha: Array, beta: Array) -> Array:
    """alpha / beta, with SciPy's spelling of the infinite and the undefined."""
    is_real = (alpha.imag == 0).all(axis=1, keepdims=True)
    undefined = np.where(is_real, complex(np.nan, 0), complex(np.nan, np.nan))
    # LAPACK's beta is real even where its type is not; a complex division could overflow.
    ratios = _joined(np.stack([alpha.real / beta.real, alpha.imag / beta.real]))
    return np.where(beta != 0, ratios, np.where(alpha != 0, np.inf, undefined))


def _cost(task: Task) -> Cost:
    return Cost(factor=3, blas_order=1000, has_matrices=task.options.right)


def _method(name: str, summary: str, solver: PieceSolver, **rules: Any) -> Method:
    def solve_stack(device: None, task: Task, stack: Stack) -> None:
        spread(solver, task, EigStack(*stack), _cost(task))

    return Method(name, "lapack", summary, solve_stack, **rules)


def _refusal_of_gufunc(device: None, task: Task) -> str | None:
    if task.n > SMALL_ORDER or task.options.left or not task.options.balance:
        return f"needs n <= {SMALL_ORDER}, balancing and no left vectors"
    return refusal_of_pencils(task)


BY_DRIVER = _method(
    "lapack_driver",
    "xGEEVX from SciPy's LAPACK",
    solve,
    supports=lambda device, task: refusal_of_pencils(task),
)
METHODS = (
    _method(
        "numpy_gufunc",
        "n <= 32: xGEEV in double precision, in NumPy's loop",
        _solve_by_gufunc,
        supports=_refusal_of_gufunc,
        prefers=lambda device, task: _cost(task).suits_gufunc(task),
    ),
    BY_DRIVER,
    _method(
        "lapack_qz",
        "xGGEV from SciPy's LAPACK",
        solve_pencils,
        supports=lambda device, task: None if task.options.generalized else "needs b",
    ),
)
