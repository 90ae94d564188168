"""Cuts a stack into pieces that fit the cache, and spreads them over the cores."""

from __future__ import annotations

import sys

from xlinalg._backends.cpu import threads
from xlinalg._backends.cpu.pieces import Cost, PartRead, PieceSolver, solve_finite
from xlinalg._core.arrays import SMALL_ORDER
from xlinalg._core.call import Stack, Task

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


def spread(
    solver: PieceSolver, task: Task, stack: Stack, cost: Cost, part_read: PartRead | None = None
) -> None:
    if task.batch == 1 and task.n not in _IDLY_THREADED_ORDERS:
        solve_finite(solver, task, stack, part_read)
        return
    count = 1 if task.batch == 1 else _thread_count(task, cost)

    def solve() -> None:
        if task.batch == 1:
            solve_finite(solver, task, stack, part_read)
            return
        pieces = _piece_count(task, cost, count)

        def solve_piece(index: int) -> None:
            span = slice(task.batch * index // pieces, task.batch * (index + 1) // pieces)
            piece = stack.map(lambda x: x if len(x) == 1 else x[span])
            solve_finite(solver, task._replace(batch=len(piece.status)), piece, part_read)

        threads.for_each(solve_piece, pieces, count)

    if count == 1 and task.n in _IDLY_THREADED_ORDERS and "torch" in sys.modules:
        threads.without_blas_threads(solve)
    else:
        solve()


def _thread_count(task: Task, cost: Cost) -> int:
    wanted = min(task.batch, int(cost.microseconds(task) / _MICROSECONDS_PER_THREAD))
    cores = threads.available() if wanted > 1 else 1
    count, blas_speedup = min(wanted, cores), min(cores / 2, task.n / cost.blas_order)
    return 1 if count <= max(1, blas_speedup) else count


def _piece_count(task: Task, cost: Cost, threads: int) -> int:
    pieces = -(-task.batch * task.matrix_bytes // _PIECE_BYTES)
    if threads == 1:
        return min(pieces, task.batch)
    each = min(_PIECES_PER_THREAD, int(cost.microseconds(task) / threads / _MICROSECONDS_PER_PIECE))
    each = max(each, -(-pieces // threads))
    if task.n <= SMALL_ORDER:
        each = min(each, task.batch // threads // cost.shortest_without_gil(task))
    return min(threads * max(1, each), task.batch)
