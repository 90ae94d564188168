"""Standard Hermitian problems, by the LAPACK driver that was asked for."""

from __future__ import annotations

import functools
from typing import Literal

import numpy as np

# Bound now, since a program may put xlinalg's functions in their place.
from numpy.linalg import eigh, eigvalsh

from xlinalg._backends.cpu import lapack
from xlinalg._backends.cpu.lapack import Work, scratch
from xlinalg._backends.cpu.pieces import (
    solve_again,
    working_dtype,
)
from xlinalg._core.arrays import SMALL_ORDER, Array, DType
from xlinalg._core.status import Status
from xlinalg._decompositions.eigh.host import steps
from xlinalg._decompositions.eigh.host.operands import (
    cost_of,
    hermitian_copy,
    lapack_triangle,
    part_read,
)
from xlinalg._decompositions.eigh.options import EighStack, EighTask

_Solution = tuple[Array, Array, Array]
"""Values, conjugated vectors as rows, and whether each matrix got all that was asked for."""
_LARGEST_CLOSED_FORM = 2
_LARGEST_UNDIVIDED = 25
_LARGEST_UNTHREADED = 60
_EPS = {char: float(np.finfo(char).eps) for char in "fd"}
_UNSCALED_RANGES = {"F": 1e15, "D": 1e145}
_LEAST_SQUARES = {"f": 2.0**-100, "d": 2.0**-960}


def solve_by_gufunc(task: EighTask, stack: EighStack) -> None:
    # A piece may be too short, even if the stack was long enough.
    suits = task.batch == 1 and task.n <= _LARGEST_UNDIVIDED
    suits = suits or task.call.route == "numpy_gufunc" or cost_of(task).suits_gufunc(task)
    if not (suits and _is_safe_for_evd(task, stack.a) and _try_gufunc(task, stack)):
        (solve_by_steps if needs_steps(task) else solve_by_driver)(task, stack)


def needs_steps(task: EighTask) -> bool:
    options, is_whole = task.options, task.count == task.n
    # For all the values alone, every driver takes the same steps, and none checks them.
    if is_whole and not options.vectors:
        return True
    return options.driver is None and (not is_whole or options.interval is not None)


def solve_by_steps(task: EighTask, stack: EighStack) -> None:
    _finish(task, stack, *steps.solve(task, hermitian_copy(task, stack.a)))


def solve_by_driver(task: EighTask, stack: EighStack) -> None:
    driver = task.options.driver or "evd"
    if driver == "evd" and not _is_safe_for_evd(task, stack.a):
        solve_by_steps(task, stack)
        return
    # Inside a cluster the drivers for ranges return too few pairs, or none.
    run = _by_range_driver if driver in ("evr", "evx") else _by_full_driver
    _finish(task, stack, *run(task, hermitian_copy(task, stack.a), driver), slice(None))


def _finish(
    task: EighTask, stack: EighStack, values: Array, rows: Array, solved: Array, wanted: slice
) -> None:
    _store(stack, values, rows, wanted)
    solve_again(_solve_carefully, task, stack, solved)
    _mend_orthogonality(task, stack)


def _is_safe_for_evd(task: EighTask, a: Array) -> bool:
    """xHEEVD writes beyond its values if it has scaled a matrix, divided it, and then failed."""
    if task.n <= _LARGEST_UNDIVIDED or not task.options.vectors:
        return True
    if not lapack.can_count(2 * task.n**2):
        return False
    if task.dtype.kind != "c":
        return True
    limit = _UNSCALED_RANGES[working_dtype(task).char]
    # The diagonal is enough to tell for most, and lies in either triangle.
    least = np.abs(a.diagonal(0, 1, 2).real).max(axis=1).min()
    if float(least) < 1 / limit:
        least = np.abs(part_read(task, a)).max(axis=(1, 2)).min()
    parts = np.ascontiguousarray(a).view(a.real.dtype)
    return bool(1 / limit <= float(least) and float(max(parts.max(), -parts.min())) <= limit)


def _solve_carefully(task: EighTask, stack: EighStack) -> None:
    values, rows, solved, wanted = steps.solve(task, hermitian_copy(task, stack.a), careful=True)
    _store(stack, values, rows, wanted)
    stack.status[~solved] = Status.NOT_CONVERGED


def _store(stack: EighStack, values: Array, rows: Array, wanted: slice) -> None:
    stack.values[...] = values
    if stack.vectors is not None:
        if rows.dtype.kind == "c":
            np.conj(rows, out=rows)
        stack.vectors[:, :, wanted] = rows.mT


def _try_gufunc(task: EighTask, stack: EighStack) -> bool:
    """False if some matrix did not converge, since NumPy does not say which, or is in doubt."""
    triangle: Literal["L", "U"] = "L" if task.options.lower else "U"
    wanted = slice(task.first, task.first + task.count)
    try:
        if stack.vectors is None:
            values = eigvalsh(stack.a, triangle)
            if task.n > _LARGEST_CLOSED_FORM and not _is_consistent(task, stack.a, values):
                return False
        else:
            values, vectors = eigh(stack.a, triangle)
            stack.vectors[...] = vectors[:, :, wanted]
    except np.linalg.LinAlgError:
        return False
    stack.values[...] = values[:, wanted]
    _mend_orthogonality(task, stack)
    return True


def _mend_orthogonality(task: EighTask, stack: EighStack) -> None:
    """Divide and conquer can lose orthogonality by many digits, even on a lattice with flux."""
    if stack.vectors is None or task.n <= _LARGEST_UNDIVIDED or task.options.interval:
        return
    if task.options.driver not in (None, "evd"):
        return
    errors = np.abs(_probed_gram_error(stack.vectors))
    bound = (4 if task.n <= SMALL_ORDER else 1.2) * task.n * _EPS[stack.vectors.dtype.char.lower()]
    if errors.max() <= bound:
        return
    solve_again(_solve_carefully, task, stack, errors.max(axis=(1, 2)) <= bound)


def _probed_gram_error(v: Array) -> Array:
    """The row x^T (V^H V - I) for each matrix."""
    (batch, n, count), probe = v.shape, _probe(v.shape[2], v.dtype)
    if n <= _LARGEST_UNTHREADED:
        return (probe @ v.mT).conj() @ v - probe
    # For a large matrix the threads of NumPy's BLAS would spin beside those of SciPy's.
    one, zero = np.array([[1], [0]], v.dtype)
    image, back = np.empty((batch, n), v.dtype), np.empty((batch, 1, count), v.dtype)
    lapack.run("gemv", v.dtype, batch, "C", count, n, one, v, count, probe, 1, zero, image, 1)
    lapack.run("gemv", v.dtype, batch, "N", count, n, one, v, count, image, 1, zero, back, 1)
    return back - probe


@functools.lru_cache(maxsize=64)
def _probe(count: int, dtype: DType) -> Array:
    """A real row, with entries of sizes from 1/2 to 1."""
    uniform = np.random.default_rng(0).uniform(-0.5, 0.5, (1, count))
    return (uniform + np.copysign(0.5, uniform)).astype(dtype)


def _is_consistent(task: EighTask, a: Array, values: Array) -> bool:
    """Squares out of range prove nothing. The other way to the values scales them first."""
    parts = np.ascontiguousarray(a).reshape(len(a), -1).view(values.dtype)
    squares = np.vecdot(parts * _weights(task.n, a.dtype, task.options.lower), parts)
    is_right = steps.has_squares(values, squares)
    if len(a) == 1 and squares.item() > _LEAST_SQUARES[values.dtype.char]:
        return bool(is_right[0])
    in_range = (squares > _LEAST_SQUARES[values.dtype.char]) | (values[:, 0] == values[:, -1])
    return bool((is_right & in_range).all())


@functools.cache
def _weights(n: int, dtype: DType, lower: bool) -> Array:
    """How often each real number of a matrix in memory stands in the Hermitian matrix."""
    real = np.finfo(dtype).dtype
    beside = 2 * np.tri(n, k=-1, dtype=real)
    beside = beside if lower else beside.T
    parts = (beside + np.eye(n, dtype=real), beside)
    return np.stack(parts[: dtype.itemsize // real.itemsize], axis=-1).ravel()


def _by_full_driver(task: EighTask, a: Array, driver: str) -> _Solution:
    n, real, is_complex = task.n, a.real.dtype, a.dtype.kind == "c"
    values = np.empty((task.batch, n), real)
    # What xHEEVD asks for is too little for a blocked back-transform, which is twice as fast.
    work: list[Work | Array] = [Work(a.dtype, extra=64 * (n + 65))]
    if is_complex:
        work.append(Work(real) if driver == "evd" else scratch(3 * n, real))
    if driver == "evd":
        work.append(Work(lapack.integer()))
    info = lapack.run(
        "sy" + driver,
        a.dtype,
        task.batch,
        _job(task),
        lapack_triangle(task),
        n,
        a,
        n,
        values,
        *work,
    )
    wanted = slice(task.first, task.first + task.count)
    return values[:, wanted], a[:, wanted], info == 0


def _by_range_driver(task: EighTask, a: Array, driver: str) -> _Solution:
    n, count, real, integer = task.n, task.count, a.real.dtype, lapack.integer()
    values, found = np.empty((task.batch, n), real), np.zeros(task.batch, integer)
    rows = np.empty((task.batch, count if task.options.vectors else 1, n), a.dtype)
    zero, is_complex = np.zeros(1, real), a.dtype.kind == "c"
    work: list[Work | Array]
    if driver == "evr":
        work = [scratch(2 * n, integer), Work(a.dtype), *[Work(real)] * is_complex, Work(integer)]
    else:
        work = [Work(a.dtype), *[scratch(7 * n, real)] * is_complex]
        work += [scratch(5 * n, integer), scratch(n, integer)]
    info = lapack.run(
        "sy" + driver, a.dtype, task.batch,
        _job(task), "I" if count < n else "A", lapack_triangle(task), n, a, n,
        zero, zero, task.first + 1, task.first + count, zero, found, values, rows, n, *work,
    )  # fmt: skip
    return values[:, :count], rows, (info == 0) & (found == count)


def _job(task: EighTask) -> str:
    return "V" if task.options.vectors else "N"
