"""`sqrtm` on the host by SciPy's compiled loop, for the matrices that need none of our rules.

Those have no eigenvalue near zero or on the negative axis. The others go on to `host_roots`.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from xlinalg._backends.cpu import threads
from xlinalg._backends.cpu.pieces import solve_again
from xlinalg._backends.cpu.spread import spread
from xlinalg._core.arrays import Array, DType
from xlinalg._core.call import Layout, Stack, Task
from xlinalg._core.decomposition import Method, Shortcut
from xlinalg._decompositions.matrix_functions import host_roots
from xlinalg._stages.schur_form.host import COST

# How far one vector may underestimate the inverse's norm. A miss only leaves a positive eigenvalue
# of the size of rounding as it is.
_MARGIN = 30
# For fewer matrices, a solve costs less than the many calls to NumPy of a determinant.
_LEAST_BATCH = 100
# At order 512, `host_roots` is 7 to 16% faster than SciPy, and at 256 it is 5 to 12% slower.
_LARGEST_ORDER = 400
# SciPy keeps the GIL, so above this order `host_roots` gains more by its threads.
_IN_STACKS = 128
# From here the checks would wake NumPy's BLAS, whose threads then spin while SciPy's own work.
_THREADED_ORDER = 64
# Above this, keeping BLAS's threads asleep gains more than the shortcut does.
_LARGEST_SHORT_ORDER = 96


def _solve_stack(device: None, task: Task, stack: Stack) -> None:
    solve = functools.partial(spread, _solve, task, stack, COST)
    if task.batch == 1 and task.n >= _THREADED_ORDER:
        threads.without_blas_threads(solve)
    else:
        solve()


def _shortcut(layout: Layout) -> Shortcut | None:
    """`_solve` for one matrix, of whose time the calls to NumPy would take up to a third."""
    task, ((shape, dtype),) = layout.task, layout.outputs
    if task.batch > 1 or not 2 < task.n <= _LARGEST_SHORT_ORDER:
        return None
    from scipy.linalg import get_blas_funcs, get_lapack_funcs

    gemv, nrm2, dotc = get_blas_funcs(("gemv", "nrm2", "dotc"), dtype=dtype)
    gesv, probe = get_lapack_funcs("gesv", dtype=dtype), _probe(task.n, dtype)
    most, allowed = _least_singular_value(task) ** -2, _allowed_residual(task) / task.n**0.5

    def squares(x: Array) -> float:
        return float(dotc(entries := x.ravel(), entries).real)

    def solve(given: Array) -> tuple[Array] | None:
        a = np.ascontiguousarray(given, dtype).reshape(1, task.n, task.n)
        if not math.isfinite(size := squares(a)):
            return None
        # To BLAS, both matrices are transposed.
        _, _, image, is_singular = gesv(a[0].T, probe)
        if is_singular or not size * squares(image) < most:
            return None
        if (x := _root_by_scipy(a)).dtype != dtype:
            return None
        residual = gemv(1, x[0].T, gemv(1, x[0].T, probe), -1, gemv(1, a[0].T, probe))
        is_root = nrm2(residual) < allowed * squares(x) < math.inf
        if is_root and (dtype.kind == "f" or _keeps_structure(task, a, x)):
            return (x.reshape(shape),)
        return None

    return solve


def _least_singular_value(task: Task) -> float:
    """Beside the Frobenius norm, as one vector estimates it."""
    return _MARGIN * host_roots.rounding_unit(task)


def _allowed_residual(task: Task) -> float:
    """Beside the sum of the root's squares."""
    return 10 * task.n * float(np.finfo(task.dtype).eps)


def _solve(task: Task, stack: Stack) -> None:
    (a,), (result,) = stack.operands, stack.outputs
    is_solved = _is_far_from_singular(task, a)
    if count := np.count_nonzero(is_solved):
        chosen = slice(None) if count == task.batch else is_solved.copy()
        regular = a[chosen]
        x = _root_of_order_two(regular) if task.n == 2 else _root_by_scipy(regular)
        # The real part of a root that is not real fails the check.
        result[chosen] = x = x.real if task.dtype.kind == "f" else x
        is_solved[chosen] = _is_root(task, regular, x)
    # At the input's precision, which says what counts as zero.
    solve_again(
        lambda part, rest: host_roots.solve(part._replace(dtype=task.dtype), rest),
        task,
        stack,
        is_solved,
    )


@functools.lru_cache(maxsize=64)
def _probe(n: int, dtype: DType) -> Array:
    return np.cos(np.arange(n) ** 2.0).astype(dtype)


def _squares(x: Array) -> Array:
    entries = x.reshape(len(x), -1)
    return np.vecdot(entries, entries).real


def _is_far_from_singular(task: Task, a: Array) -> Array:
    least = _least_singular_value(task)
    if task.n == 2:
        return np.abs(_determinant(a)) > least * _squares(a)
    if task.n in (3, 4) and task.batch >= _LEAST_BATCH:
        # A cheaper bound on the least singular value, which is too low if two of them are small.
        floor = least * _squares(a) ** (task.n / 2) + np.finfo(task.dtype).tiny
        if (is_far := np.abs(_determinant(a)) > floor).all():
            return is_far
    try:
        image = np.linalg.solve(a, _probe(task.n, task.dtype))
    except np.linalg.LinAlgError:
        return np.zeros(len(a), bool)
    return _squares(a) * _squares(image) < least**-2


def _determinant(a: Array) -> Array:
    """For orders two to four, by Laplace's expansion along the first two rows."""
    n = a.shape[-1]

    def minor(top: int, columns: Sequence[int]) -> Array:
        if len(columns) < 2:
            return a[:, top, columns[0]] if columns else 1
        j, k = columns
        return a[:, top, j] * a[:, top + 1, k] - a[:, top, k] * a[:, top + 1, j]

    return sum(
        minor(0, pair) * minor(2, [k for k in range(n) if k not in pair]) * (-1) ** (sum(pair) + 1)
        for pair in itertools.combinations(range(n), 2)
    )


def _root_of_order_two(a: Array) -> Array:
    """(A + r s I) / (r + s), where r and s are the eigenvalues' roots."""
    mean, product = (a[:, 0, 0] + a[:, 1, 1]) / 2, np.sqrt(_determinant(a))
    if a.dtype.kind == "c":
        gap = np.sqrt(((a[:, 0, 0] - a[:, 1, 1]) / 2) ** 2 + a[:, 0, 1] * a[:, 1, 0])
        first, second = np.sqrt(mean + gap), np.sqrt(mean - gap)
        product[((first * second) * product.conj()).real < 0] *= -1
        # These roots are too rough to tell the side of the negative axis that a value is close to.
        product[np.minimum(first.real, second.real) < (abs(first) + abs(second)) / 256] = np.nan
    # Near the negative axis this sum cancels, and then the root fails its check.
    total = np.sqrt(2 * (mean + product))
    x = a / total[:, None, None]
    x[:, 0, 0], x[:, 1, 1] = (a[:, 0, 0] + product) / total, (a[:, 1, 1] + product) / total
    return x


def _root_by_scipy(a: Array) -> Array:
    import scipy.linalg

    try:
        return scipy.linalg.sqrtm(a)
    except np.linalg.LinAlgError:
        # LAPACK has not converged on one of them, and SciPy does not say which.
        return np.full_like(a, np.nan)


def _is_root(task: Task, a: Array, x: Array) -> Array:
    """By one vector: LAPACK's Schur form can be inaccurate without saying so."""
    n, probe = task.n, _probe(task.n, task.dtype)
    by_a, by_x = ((y.reshape(-1, n) @ probe).reshape(-1, n) for y in (a, x))
    residual = np.einsum("ki->k", np.abs(np.einsum("kij,kj->ki", x, by_x) - by_a))
    is_root = residual < _allowed_residual(task) * _squares(x)
    return is_root if task.dtype.kind == "f" else is_root & _keeps_structure(task, a, x)


def _keeps_structure(task: Task, a: Array, x: Array) -> Array | bool:
    """A real or Hermitian matrix has such a root, unless an eigenvalue is negative."""
    if a[:, 0, 0].imag.all():
        return True
    is_hermitian, is_real = host_roots.structure_of(task, a)
    allowed = np.finfo(x.dtype).eps * _squares(x)
    return (~is_hermitian | (_squares(x - x.conj().mT) < allowed)) & (
        ~is_real | (_squares(x.imag) < allowed)
    )


METHOD = Method(
    "lapack_regular",
    "lapack",
    "SciPy's sqrtm, checked, and lapack_driver for eigenvalues near zero or negative",
    _solve_stack,
    prefers=lambda device, task: task.n <= (_LARGEST_ORDER if task.batch == 1 else _IN_STACKS),
    shortcut=_shortcut,
)
