"""Launches the Hermitian kernels for n <= 32."""

from __future__ import annotations

import functools
from typing import NamedTuple

from xlinalg._gpu.device import Gpu, Kernel, blocks_for
from xlinalg._problem import DType, Stack, Task

_LARGEST_ORDER = 32
_LARGEST_TINY_ORDER = 4
_TINY_THREADS = 128
# Up to so many threads for each multiprocessor, Jacobi's low latency outweighs its extra work.
_FEW_THREADS = 256
# A lane reduces two rows if one takes at most so many bytes of its registers.
_PAIRED_ROW_BYTES = 128
_QL_THREADS = 64
# For each capacity, the rows of the eigenvector matrix that one thread rotates, in single and in
# double precision. More rows spread the recurrence's cost, until registers limit occupancy.
_QL_ROWS = {8: (4, 4), 12: (6, 4), 16: (4, 4), 24: (4, 3), 32: (4, 2)}


def supports(device: Gpu, task: Task) -> str | None:
    return None if task.n <= _LARGEST_ORDER else f"needs n <= {_LARGEST_ORDER}"


def prefers(device: Gpu, task: Task) -> bool:
    return True


def workspace(device: Gpu, task: Task) -> int:
    if task.n <= _LARGEST_TINY_ORDER or _is_few(device, task):
        return 0
    return task.batch * _scratch_bytes(task)


def solve(device: Gpu, task: Task, stack: Stack) -> None:
    if task.n <= _LARGEST_TINY_ORDER:
        _solve_tiny(device, task, stack)
    elif _is_few(device, task):
        _solve_few(device, task, stack)
    else:
        _solve_by_ql(device, task, stack)


def _is_few(device: Gpu, task: Task) -> bool:
    return task.batch * _tile_threads(task.n) <= _FEW_THREADS * device.facts.processors


def _tile_threads(n: int) -> int:
    return 64 if n <= 16 else 256


def _solve_tiny(device: Gpu, task: Task, stack: Stack) -> None:
    n, count = task.n, task.count
    kernel = device.kernel(
        "tiny_hermitian",
        "tiny_hermitian",
        task.dtype,
        N=n,
        COUNT=count,
        VECTORS=task.problem.right,
        THREADS=_TINY_THREADS,
    )
    thread_bytes = (n * n | 1) * task.dtype.itemsize + (count | 1) * stack.values.itemsize
    kernel(
        blocks_for(task.batch, _TINY_THREADS),
        _TINY_THREADS,
        stack.a,
        task.batch,
        int(task.problem.lower),
        task.first,
        stack.values,
        stack.right,
        stack.status,
        shared_bytes=_TINY_THREADS * thread_bytes,
    )


def _solve_few(device: Gpu, task: Task, stack: Stack) -> None:
    problem, dtype, n, batch = task
    a, _, values, _, vectors, status = stack
    threads, order = _tile_threads(n), n + n % 2
    kernel = device.kernel(
        "few_hermitian", "few_hermitian", dtype, VECTORS=problem.right, THREADS=threads
    )
    arguments = (a, n, int(problem.lower), task.first, task.count, values, vectors, status)
    shared_bytes = (2 + problem.right) * order * (order + 1) * dtype.itemsize
    kernel(batch, threads, *arguments, shared_bytes=shared_bytes)


class _Stage(NamedTuple):
    kernel: Kernel
    threads: int
    threads_per_matrix: int
    shared_bytes: int

    def launch(self, batch: int, *arguments: object) -> None:
        blocks = blocks_for(batch, self.threads // self.threads_per_matrix)
        self.kernel(blocks, self.threads, *arguments, shared_bytes=self.shared_bytes)


@functools.cache
def _stages(device: Gpu, dtype: DType, n: int, vectors: bool) -> tuple[_Stage, _Stage, _Stage]:
    capacity = min(capacity for capacity in _QL_ROWS if capacity >= n)
    team = 1 << (capacity - 1).bit_length()
    threads = 64
    # Four more than needed, so that the teams of a warp read from different banks.
    team_scratch = capacity * (capacity + 1) + 4
    real_bytes = dtype.itemsize // (1 + (dtype.kind == "c"))
    rows = _QL_ROWS[capacity][real_bytes == 8] if vectors else 0
    reduce_rows = 2 if capacity * dtype.itemsize <= _PAIRED_ROW_BYTES else 1
    kernel = functools.partial(
        device.kernel,
        "small_hermitian",
        dtype=dtype,
        CAPACITY=capacity,
        TEAM=team,
        TEAM_SCRATCH=team_scratch,
        THREADS=threads,
        REDUCE_ROWS=reduce_rows,
        QL_ROWS=rows,
        QL_THREADS=_QL_THREADS,
    )
    team_bytes = threads // team * team_scratch * dtype.itemsize
    sharers = blocks_for(capacity, rows) if vectors else 1
    return (
        _Stage(kernel("reduce"), threads, team // reduce_rows, team_bytes * reduce_rows),
        _Stage(kernel("iterate"), _QL_THREADS, sharers, _QL_THREADS * 2 * capacity * real_bytes),
        _Stage(kernel("transform"), threads, team, team_bytes),
    )


def _solve_by_ql(device: Gpu, task: Task, stack: Stack) -> None:
    problem, dtype, n, batch = task
    a, _, values, _, vectors, status = stack
    reduce, iterate, transform = _stages(device, dtype, n, problem.right)
    scratch = device.xp.empty(batch * _scratch_bytes(task), "uint8")
    tridiagonals = device.address(scratch)
    reflectors = tridiagonals + batch * _tridiagonal_bytes(task) if problem.right else None
    reduce.launch(batch, a, batch, n, int(problem.lower), tridiagonals, reflectors, status)
    iterate.launch(batch, tridiagonals, batch, n, task.first, task.count, values, vectors, status)
    if problem.right:
        transform.launch(batch, reflectors, batch, n, task.count, vectors)


def _tridiagonal_bytes(task: Task) -> int:
    return (2 * task.n + 2) * task.real_dtype.itemsize


def _scratch_bytes(task: Task) -> int:
    """A matrix's tridiagonal and, for vectors, its reflectors."""
    reflectors = task.problem.right * task.n * (task.n - 1) // 2 * task.dtype.itemsize
    return _tridiagonal_bytes(task) + reflectors
