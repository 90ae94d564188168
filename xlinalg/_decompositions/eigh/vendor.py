"""Hermitian matrices by cuSOLVER or hipSOLVER, with the vectors checked and repaired.

On some matrices of low rank cuSOLVER returns vectors that are far from orthogonal, and no error.
Every result is probed for that. A matrix that fails is perturbed by a rounding error and solved
again, as is one that did not converge. The same fault can spoil the values, which no probe sees,
so a far smaller perturbation goes into the first attempt.
"""

from __future__ import annotations

from xlinalg._backends.gpu.device import Gpu, blocks_for
from xlinalg._backends.gpu.method import Planned
from xlinalg._backends.gpu.vendor import Backend, Call, backend_for
from xlinalg._backends.gpu.vendor.attempts import (
    LARGEST_ORDER,
    PROBES,
    Attempt,
    backend_of,
    solve_in_attempts,
)
from xlinalg._core.call import Stack, Task
from xlinalg._core.decomposition import Method
from xlinalg._decompositions.eigh.options import EighStack, EighTask
from xlinalg._decompositions.eigh.planning import as_interlude, for_eigh

# The Jacobi routines lose accuracy as the order grows, and miss the bounds from about 65.
_LARGEST_JACOBI_ORDER = 32
# From n = 512 on an H100, XsyevBatched takes as long as 5 to 9 single calls even for a short stack.
_LARGE_ORDER, _SHORTEST_LARGE_BATCH = 512, 8
_STREAMS = 8


def supports(device: Gpu, task: Task) -> str | None:
    backend = backend_for(device)
    if isinstance(backend, str):
        return f"needs {backend}"
    return None if task.n <= LARGEST_ORDER else f"needs n <= {LARGEST_ORDER}"


def workspace(device: Gpu, task: Task) -> int:
    backend = backend_of(device)
    call = _call(backend, task)
    streams = min(_streams(call), blocks_for(task.batch, call.batch))
    per_index = call.vectors * PROBES * task.dtype.itemsize + task.real_dtype.itemsize + 4
    per_matrix = task.matrix_bytes + task.n * per_index + 12
    pencils = _solve_pencils.workspace(device, task) if task.options.generalized else 0
    return task.batch * per_matrix + streams * backend.scratch_bytes(call)[0] + pencils


def solve(device: Gpu, task: Task, stack: Stack) -> None:
    if task.options.generalized:
        _solve_pencils(device, task, stack)
    else:
        solve_in_attempts(device, "vendor_hermitian", task, stack, _attempt)


_solve_pencils = Planned(for_eigh(as_interlude(solve)))


def _attempt(attempt: Attempt, arrays: Stack) -> None:
    stack = EighStack(*arrays)
    task, backend = EighTask(*attempt.task), backend_of(attempt.device)
    n, lower = task.n, int(task.options.lower)
    peaks, order = attempt.zeros(), attempt.zeros(n)
    work, values = attempt.empty(task.dtype, n, n), attempt.empty(task.real_dtype, n)
    attempt.on_lines("measure", stack.a, lower, peaks)
    attempt.on_lines("load", stack.a, lower, peaks, attempt.number, work)

    call = _call(backend, task)
    info = backend.solve(call, work, values, streams=_streams(call))

    results = (stack.values, stack.vectors, stack.status)
    attempt.on_lines("sort", values, order)
    attempt.on_lines("store", work, values, order, info, peaks, task.first, task.count, *results)
    if call.vectors:
        sketches = attempt.empty(task.dtype, n, PROBES)
        attempt.on_lines("sketch", work, sketches)
        attempt.on_lines("check", work, sketches, peaks, stack.status)


def _call(backend: Backend, task: Task) -> Call:
    """The best routine that the library has."""
    has, n = backend.library.has, task.n
    batch = min(task.batch, backend.largest_batch(n))
    shortest = _SHORTEST_LARGE_BATCH if n >= _LARGE_ORDER else 2
    if (
        batch >= shortest
        and n <= backend.library.dialect.largest_batched_order
        and has("XsyevBatched")
    ):
        routine = "XsyevBatched"
    elif batch > 1 and n <= _LARGEST_JACOBI_ORDER:
        routine = "syevjBatched"
    elif has("Xsyevd"):
        routine, batch = "Xsyevd", 1
    else:
        routine, batch = "syevj" if n <= _LARGEST_JACOBI_ORDER else "syevd", 1
    return Call(routine, task.dtype, n, task.options.vectors, batch)


def _streams(call: Call) -> int:
    return _STREAMS if call.batch == 1 else 1


METHOD = Method(
    "vendor_syev",
    "vendor_hermitian",
    "cuSOLVER or hipSOLVER, with the vectors' orthogonality checked and repaired",
    solve,
    supports,
    workspace=workspace,
    on_gpu=True,
)
