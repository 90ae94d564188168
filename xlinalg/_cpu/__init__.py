"""The solver for the host: LAPACK, with a stack spread over the cores.

The stack is cut into pieces that fit the cache. Small matrices go through NumPy's gufuncs, whose
loop is in C; larger ones, and problems that NumPy lacks, through SciPy's LAPACK (`lapack.run`).
"""

from __future__ import annotations

import sys

from xlinalg._cpu import general, hermitian, pencil, threads
from xlinalg._cpu.pieces import (
    SMALL_ORDER,
    PieceSolver,
    microseconds,
    shortest_without_gil,
    solve_finite,
)
from xlinalg._problem import Stack, Task

_PIECE_BYTES = 2**18
# Starting a thread and limiting BLAS take about a tenth of this.
_MICROSECONDS_PER_THREAD = 1000
# Several pieces a thread even out matrices of unequal cost, and cores of unequal speed.
_PIECES_PER_THREAD = 16
# Between pieces the threads queue for the GIL.
_MICROSECONDS_PER_PIECE = 4000
# OpenBLAS wakes its threads for these orders and gains next to nothing. They then spin, as torch's
# do, and each pool's next job waits milliseconds for a core.
_IDLY_THREADED_ORDERS = range(26, 257)


def supports(device: object, task: Task) -> str | None:
    return None


def prefers(device: object, task: Task) -> bool:
    return True


def workspace(device: object, task: Task) -> int:
    """Nothing that grows with the stack: each thread holds a few copies of one piece."""
    return 0


def solve(device: object, task: Task, stack: Stack) -> None:
    count = 1 if task.batch == 1 else _thread_count(task)
    if count == 1 and task.n in _IDLY_THREADED_ORDERS and "torch" in sys.modules:
        threads.without_blas_threads(lambda: _solve_on_threads(task, stack, 1))
    else:
        _solve_on_threads(task, stack, count)


def _thread_count(task: Task) -> int:
    wanted = min(task.batch, int(microseconds(task) / _MICROSECONDS_PER_THREAD))
    cores = threads.available() if wanted > 1 else 1
    count = min(wanted, cores)
    return 1 if count <= max(1, _blas_speedup(task, cores)) else count


def _solve_on_threads(task: Task, stack: Stack, count: int) -> None:
    solver = _solver(task, stack)
    if task.batch == 1:
        solve_finite(solver, task, stack)
        return
    pieces = _piece_count(task, count)

    def solve_piece(index: int) -> None:
        span = slice(task.batch * index // pieces, task.batch * (index + 1) // pieces)
        piece = Stack(*(x if x is None or len(x) == 1 else x[span] for x in stack))
        solve_finite(solver, task._replace(batch=len(piece.a)), piece)

    threads.for_each(solve_piece, pieces, count)


def _solver(task: Task, stack: Stack) -> PieceSolver:
    if task.problem.hermitian:
        return hermitian.solve if stack.b is None else pencil.solver(task, stack.b)
    return general.solve if stack.b is None else general.solve_pencils


def _piece_count(task: Task, threads: int) -> int:
    pieces = -(-task.batch * task.matrix_bytes // _PIECE_BYTES)
    if threads == 1:
        return min(pieces, task.batch)
    each = min(_PIECES_PER_THREAD, int(microseconds(task) / threads / _MICROSECONDS_PER_PIECE))
    each = max(each, -(-pieces // threads))
    if task.n <= SMALL_ORDER:
        each = min(each, task.batch // threads // shortest_without_gil(task))
    return min(threads * max(1, each), task.batch)


def _blas_speedup(task: Task, cores: int) -> float:
    """About what BLAS's own threads gain on one matrix."""
    return min(cores / 2, task.n / (400 if task.problem.hermitian else 1000))
