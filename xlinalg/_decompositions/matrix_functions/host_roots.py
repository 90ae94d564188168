"""`sqrtm` and `logm` on the host, from LAPACK's Schur form. spectrum.cuh has the same rules."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from xlinalg._backends.cpu.pieces import working_dtype
from xlinalg._backends.cpu.spread import spread
from xlinalg._core.arrays import COMPLEX_DTYPES, Array
from xlinalg._core.call import Stack, Task
from xlinalg._core.decomposition import Method
from xlinalg._core.status import Status
from xlinalg._decompositions.matrix_functions import host_triangular
from xlinalg._stages.schur_form.host import COST, find_form


class _Pairs(NamedTuple):
    """The standard 2 x 2 blocks of real forms. G = [[cos, i sin], [i sin, cos]] splits each."""

    matrix: Array
    top: Array
    cosine: Array
    sine: Array

    def rotate(self, t: Array, sign: int) -> None:
        """T <- G^H T G, or with a negative sign G T G^H."""
        matrix, top, cosine, sine = self
        for lines, factor in ((t, -1j * sign * sine), (t.mT, 1j * sign * sine)):
            first, second = lines[matrix, top], lines[matrix, top + 1]
            lines[matrix, top] = cosine * first + factor * second
            lines[matrix, top + 1] = cosine * second + factor * first


def rounding_unit(task: Task) -> float:
    """What rounding does to a simple eigenvalue, in a matrix whose squared entries sum to one."""
    return float(np.finfo(task.dtype).eps * (4 + 2 * task.n**0.5))


def structure_of(task: Task, a: Array) -> tuple[Array, Array]:
    """Whether each of the caller's matrices is Hermitian, and whether it is real."""
    order = task.n // task.options.copies
    own = a[:, :order, :order]
    return (own == own.conj().mT).all(axis=(1, 2)), ~own.imag.any(axis=(1, 2))


def solve(task: Task, stack: Stack) -> None:
    (a,), (result,), status = stack
    is_root, n = task.call.name == "sqrtm", task.n
    form, basis = np.empty((2, *a.shape), working_dtype(task))
    find_form(task, Stack((a,), (form, basis), status))
    parts = form.view(form.real.dtype).reshape(task.batch, -1)
    # An even exponent, whose root is exact.
    limit = np.finfo(form.dtype).maxexp // 2 - 1
    halves = (np.frexp(np.abs(parts).max(axis=1))[1] // 2).clip(-limit, limit)
    root_scales = np.ldexp(parts.dtype.type(1), halves)[:, None]
    parts /= root_scales**2
    rounding = rounding_unit(task) * np.sqrt(np.vecdot(parts, parts))

    t, pairs = _triangular(form)
    values = t.diagonal(0, 1, 2).copy()
    if (np.abs(values) <= rounding[:, None]).any():
        sizes = np.abs(a) / root_scales[..., None] ** 2
        values[_is_zero(task, sizes, basis, pairs, values)] = 0
    is_negative = _is_negative(task, a, values, rounding)
    if task.dtype.kind == "f":
        _fail(status, is_negative.any(axis=1), Status.NOT_REAL)
    if is_root:
        roots = np.sqrt(values)
        roots[is_negative] = 1j * np.sqrt(-values[is_negative])
        x, left_over = host_triangular.square_root(t, roots)
        _fail(status, left_over > 16 * rounding, Status.SINGULAR)
        x *= root_scales[..., None]
    else:
        _fail(status, (values == 0).any(axis=1), Status.SINGULAR)
        logs = np.log(values)
        logs[is_negative] = np.log(-values[is_negative]) + 1j * math.pi
        x = host_triangular.logarithm(t, logs)
        # Scaled back first, since the sum of two logarithms would cancel near the identity.
        x.real[:, range(n), range(n)] = np.log(values * root_scales**2).real
    if pairs:
        pairs.rotate(x, -1)
    x = np.ascontiguousarray(x.real) if task.dtype.kind == "f" else x
    result[...] = basis @ x @ basis.conj().mT
    _fail(status, ~np.isfinite(result).all(axis=(1, 2)), Status.OVERFLOWED)


def _fail(status: Array, failed: Array, reason: Status) -> None:
    if failed.any():
        status[failed & (status == 0)] = reason


def _triangular(form: Array) -> tuple[Array, _Pairs | None]:
    """The complex Schur form."""
    t = form.astype(COMPLEX_DTYPES[form.dtype.char], copy=False)
    matrix, top = np.nonzero(form.diagonal(-1, 1, 2))
    if not len(top):
        return t, None
    above, below = form[matrix, top, top + 1], form[matrix, top + 1, top]
    first, second = np.sqrt(np.abs(above)), np.sqrt(np.abs(below))
    length = np.hypot(first, second)[:, None]
    pairs = _Pairs(
        matrix, top, first[:, None] / length, np.copysign(second, above)[:, None] / length
    )
    pairs.rotate(t, 1)
    # In closed form, since a root near the negative axis magnifies these entries' errors.
    value = form[matrix, top, top] + 1j * first * second
    t[matrix, top, top], t[matrix, top + 1, top + 1] = value, value.conj()
    t[matrix, top, top + 1], t[matrix, top + 1, top] = above + below, 0
    return t, pairs


def _is_zero(task: Task, sizes: Array, basis: Array, pairs: _Pairs | None, values: Array) -> Array:
    """Which eigenvalues are rounding errors, in matrices whose entries have these sizes."""
    # Scaling rows against columns does not change this measure.
    squares = np.maximum(np.einsum("kij,kji->k", sizes, sizes), np.vecdot(values, values).real)
    is_tiny = np.abs(values) <= rounding_unit(task) * np.sqrt(squares)[:, None]
    # What rounding the entries does to each, which is less in graded and triangular matrices.
    shares = np.abs(basis.mT)
    if pairs:
        both = pairs.matrix, pairs.top + np.arange(2)[:, None]
        shares[both] = shares[both].max(axis=0)
    own = np.vecdot(shares @ np.minimum(sizes, sizes.mT), shares)
    is_noise = np.abs(values) <= 4 * np.finfo(task.dtype).eps * own
    return is_tiny & (is_noise | ((task.call.name == "sqrtm") & (values.real < 0)))


def _is_negative(task: Task, a: Array, values: Array, rounding: Array) -> Array:
    """Which eigenvalues lie on the negative axis, where the principal branch is the upper one."""
    is_left = values.real < 0
    is_negative = is_left & (values.imag == 0)
    if task.dtype.kind == "f" or not (is_under := is_left & (values.imag < 0)).any():
        return is_negative
    # Rounding moves the real eigenvalues of a real or Hermitian matrix off the axis.
    is_hermitian, is_real = structure_of(task, a)
    is_negative |= is_under & is_hermitian[:, None]
    if is_real.any():
        distances = np.abs(values[:, :, None] - values[:, None, :].conj()).min(axis=2)
        is_single = (distances > -values.imag) | (-values.imag <= rounding[:, None])
        is_negative |= is_under & is_real[:, None] & is_single
    return is_negative


METHOD = Method(
    "lapack_driver",
    "lapack",
    "xGEES from SciPy's LAPACK, and the triangular factor's roots in NumPy",
    lambda device, task, stack: spread(solve, task, stack, COST),
)
