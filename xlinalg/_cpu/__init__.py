"""The solver for the host: LAPACK, with a stack spread over the cores.

The stack is cut into pieces that fit the cache. Small matrices go through NumPy's gufuncs, whose
loop is in C; larger ones, and problems that NumPy lacks, through SciPy's LAPACK (`lapack.run`).
"""

from __future__ import annotations

from xlinalg._cpu import general, hermitian, pencil, threads
from xlinalg._cpu.pieces import PieceSolver, solve_finite
from xlinalg._problem import Stack, Task

_PIECE_BYTES = 2**18
# Starting a thread and limiting BLAS take about a tenth of this.
_MICROSECONDS_PER_THREAD = 1000
# Several pieces a thread even out matrices of unequal cost, and cores of unequal speed.
_PIECES_PER_THREAD = 16
_MICROSECONDS_PER_PIECE = 500


def supports(device: object, task: Task) -> str | None:
    return None


def prefers(device: object, task: Task) -> bool:
    return True


def workspace(device: object, task: Task) -> int:
    """Nothing that grows with the stack: each thread holds a few copies of one piece."""
    return 0


def solve(device: object, task: Task, stack: Stack) -> None:
    solver = _solver(task, stack)
    if task.batch == 1:
        solve_finite(solver, task, stack)
        return
    microseconds = _microseconds(task)
    wanted = min(task.batch, int(microseconds / _MICROSECONDS_PER_THREAD))
    cores = threads.available() if wanted > 1 else 1
    count = min(wanted, cores)
    if count <= _blas_speedup(task, cores):
        count = 1
    pieces = -(-task.batch * task.matrix_bytes // _PIECE_BYTES)
    if count > 1:
        each = min(_PIECES_PER_THREAD, int(microseconds / count / _MICROSECONDS_PER_PIECE))
        pieces = count * max(each, -(-pieces // count))
    pieces = min(pieces, task.batch)

    def solve_piece(index: int) -> None:
        span = slice(task.batch * index // pieces, task.batch * (index + 1) // pieces)
        piece = Stack(*(x if x is None or len(x) == 1 else x[span] for x in stack))
        solve_finite(solver, task._replace(batch=len(piece.a)), piece)

    threads.for_each(solve_piece, pieces, count)


def _solver(task: Task, stack: Stack) -> PieceSolver:
    if task.problem.hermitian:
        return hermitian.solve if stack.b is None else pencil.solver(task, stack.b)
    return general.solve if stack.b is None else general.solve_pencils


def _microseconds(task: Task) -> float:
    # A rough fit to one core's times; it only has to tell a tenth of a millisecond from ten.
    microseconds = task.n**2 * (0.12 + task.n / 4000)
    microseconds *= (1 if task.problem.hermitian else 3) * (2 if task.dtype.kind == "c" else 1)
    return task.batch * microseconds


def _blas_speedup(task: Task, cores: int) -> float:
    """About what BLAS's own threads gain on one matrix."""
    return min(cores / 2, task.n / (400 if task.problem.hermitian else 1000))
