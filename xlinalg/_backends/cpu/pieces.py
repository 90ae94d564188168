"""What the solvers of a piece of a stack share: cost, screening, precision and second tries."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xlinalg._core.arrays import SMALL_ORDER, Array, DType
from xlinalg._core.call import Stack, Task
from xlinalg._core.status import Status

PieceSolver: TypeAlias = Callable[[Any, Any], None]
"""Takes a `Task` and a `Stack` of finite operands in any strides, and writes the status of the
matrices that fail."""
PartRead: TypeAlias = Callable[[Any, Array], Array]
"""Takes a `Task` and an operand, and gives that with zeros in what the solver does not read."""

MIXED_ATTEMPTS = 4
"""How many random bases are tried for a matrix on which LAPACK fails."""


class Cost(NamedTuple):
    """A rough fit to a solver's times. It only has to tell a tenth of a millisecond from ten."""

    factor: float
    """Beside the Hermitian eigenproblem."""
    blas_order: int
    """BLAS's own threads speed up one matrix by its order over this."""
    has_matrices: bool
    """Whether the results hold a matrix."""

    def microseconds(self, task: Task) -> float:
        each = task.m * task.n * (0.12 + min(task.m, task.n) / 4000) * self.factor
        return task.batch * each * (2 if task.dtype.kind == "c" else 1)

    def shortest_without_gil(self, task: Task) -> int:
        """NumPy's gufuncs keep the GIL unless the results' dimensions multiply to more than 500."""
        return 500 // (max(min(task.m, task.n), 1) ** (3 if self.has_matrices else 1)) + 1

    def suits_gufunc(self, task: Task) -> bool:
        """Whether NumPy would not keep other threads waiting for long."""
        return self.microseconds(task) < 800 or task.batch >= self.shortest_without_gil(task)


def working_dtype(task: Task) -> DType:
    """For small matrices, single precision is no faster than double."""
    return np.promote_types(task.dtype, np.float64) if task.n <= SMALL_ORDER else task.dtype


def column_major(matrices: Array, dtype: DType) -> Array:
    """A copy for LAPACK to overwrite. To NumPy it is the transpose."""
    return np.array(matrices.mT, dtype, order="C")


def random_basis(n: int, attempt: int) -> Array:
    """In it a matrix has none of the zeros and symmetries on which LAPACK's iterations stall."""
    return np.linalg.qr(np.random.default_rng(attempt).standard_normal((n, n))).Q


def solve_finite(
    solver: PieceSolver, task: Task, stack: Stack, part_read: PartRead | None = None
) -> None:
    """Fill every status, and keep from LAPACK what is not finite: it may hang or crash on that."""
    stack.status.fill(0)
    # A result out of range becomes infinite or zero, as on a GPU, without a warning.
    with np.errstate(all="ignore"):
        for operand in stack.operands:
            if np.count_nonzero(np.isfinite(operand)) < operand.size:
                break
        else:
            solver(task, stack)
            return
        if part_read:
            stack = stack._replace(operands=tuple(part_read(task, x) for x in stack.operands))
        finite = np.ones(task.batch, bool)
        for operand in stack.operands:
            finite &= np.isfinite(operand).all(axis=(1, 2))
        stack.status[~finite] = Status.NOT_FINITE
        solve_chosen(solver, task, stack, finite)


def solve_again(solver: PieceSolver, task: Task, stack: Stack, solved: Array) -> None:
    """Hand the matrices that are not `solved` to a more careful solver, in double precision."""
    if not solved.all():
        double = np.promote_types(task.dtype, np.float64)
        solve_chosen(solver, task._replace(dtype=double), stack, ~solved)


def scale_to_one(matrices: Array) -> Array:
    """Bring each largest entry of a contiguous stack near 1, exactly. Returns the exponents."""
    parts = matrices.view(matrices.real.dtype)
    exponents = np.frexp(np.maximum(parts.max(axis=(1, 2)), -parts.min(axis=(1, 2))))[1]
    limit = np.finfo(parts.dtype).maxexp - 2
    exponents = exponents.clip(-limit, limit)
    parts *= np.ldexp(parts.dtype.type(1), -exponents)[:, None, None]
    return exponents


def solve_chosen(solver: PieceSolver, task: Task, stack: Stack, chosen: Array) -> None:
    if not chosen.any():
        return
    chosen = np.broadcast_to(chosen, task.batch)
    part = stack.map(lambda x: x if len(x) < task.batch else x[chosen])
    solver(task._replace(batch=len(part.status)), part)
    for result, solved in zip(stack.results, part.results, strict=True):
        result[chosen] = solved
