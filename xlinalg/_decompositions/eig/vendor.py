"""General matrices by the vendor's Xgeev, guarded against input that crashes it.

Such a crash ends the CUDA context, so it must be prevented: every matrix is balanced here and then
mixed by a random reflector. Every set of vectors is probed for its residual. A matrix that fails is
solved again, without the diagonal scaling that can ruin vectors, and with another reflector.
"""

from __future__ import annotations

import numpy as np

from xlinalg._backends.gpu.device import Gpu, pinned_size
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
from xlinalg._decompositions.eig.options import EigStack, refusal_of_pencils

_MOST_STREAMS = 16
_MOST_PINNED_BYTES = 2**33
_RECORD_INTS = 6


def supports(device: Gpu, task: Task) -> str | None:
    if refusal := refusal_of_pencils(task):
        return refusal
    backend = backend_for(device)
    if isinstance(backend, str):
        return f"needs {backend}"
    if not backend.library.has("Xgeev"):
        return f"needs Xgeev, which came with {backend.library.dialect.first_with_xgeev}"
    if task.options.left:
        return "gives no left eigenvectors"
    if device.facts.platform == "rocm" and task.call.route is None:
        return "runs only when named, since hipSOLVER's Xgeev works on the host"
    return None if task.n <= LARGEST_ORDER else f"needs n <= {LARGEST_ORDER}"


def workspace(device: Gpu, task: Task) -> int:
    backend, call = backend_of(device), _call(task)
    per_index = call.vectors * PROBES * task.dtype.itemsize + 3 * task.real_dtype.itemsize + 16
    per_matrix = (1 + call.vectors) * task.matrix_bytes + task.n * per_index + 4 * _RECORD_INTS + 8
    streams = min(task.batch, _streams(backend, call))
    return task.batch * per_matrix + streams * backend.scratch_bytes(call)[0]


def solve(device: Gpu, task: Task, stack: Stack) -> None:
    solve_in_attempts(device, "vendor_general", task, stack, _attempt)


def _call(task: Task) -> Call:
    return Call("Xgeev", task.dtype, task.n, task.options.right)


def _streams(backend: Backend, call: Call) -> int:
    """Each pins twice a matrix's size on the host."""
    _, pinned = backend.scratch_bytes(call)
    return max(1, min(_MOST_STREAMS, _MOST_PINNED_BYTES // pinned_size(pinned)))


def _attempt(attempt: Attempt, arrays: Stack) -> None:
    stack = EigStack(*arrays)
    task, a = attempt.task, stack.a
    n, call, backend = task.n, _call(task), backend_of(attempt.device)
    records, exponents = attempt.zeros(_RECORD_INTS), attempt.zeros(n)
    neighbours, origins = attempt.empty(np.int32, n, 2), attempt.empty(np.int32, n)
    reflectors, values = attempt.empty(task.real_dtype, n), attempt.empty(task.complex_dtype, n)
    work = attempt.empty(task.dtype, n, n)
    packed = attempt.empty(task.dtype, n, n) if call.vectors else None

    attempt.on_lines("measure", a, records)
    attempt.on_lines("survey", a, records, neighbours)
    attempt.on_matrices("arrange", a, records, neighbours, attempt.number, origins, reflectors)
    attempt.on_lines("load", a, records, origins, work)
    if task.options.balance and attempt.number == 0:
        attempt.on_matrices("equalize", records, work, exponents)
    attempt.on_lines("measure_balanced", work, records)
    for rows in (0, 1):
        attempt.on_lines("mix", records, reflectors, rows, work)

    info = backend.solve(call, work, values, packed, streams=_streams(backend, call))

    attempt.on_lines("store_values", records, values, info, stack.values, stack.status)
    if call.vectors:
        sketches = attempt.empty(task.dtype, n, PROBES)
        attempt.on_lines(
            "store_vectors", values, packed, reflectors, exponents, origins, stack.right
        )
        attempt.on_lines("sketch", a, records, sketches)
        attempt.on_lines("check", a, records, sketches, values, stack.right, stack.status)


METHOD = Method(
    "vendor_geev",
    "vendor_general",
    "cuSOLVER's Xgeev on several streams, guarded against input that crashes it",
    solve,
    supports,
    workspace=workspace,
    on_gpu=True,
)
