"""The vendor library's routines without any guard, as peers for the benchmark.

Each takes a CuPy stack of shape (batch, n, n), leaves it untouched, and waits for its results. It
returns the values, or the values and the vectors as columns. The vectors are transposed views.
"""

import cupy

from xlinalg._backends.gpu.cupy_device import gpu
from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.vendor import Backend, Call, backend_for

STREAMS = 16
SCRATCH_BYTES = 16 * 2**30


def xsyev_batched(a, vectors):
    """XsyevBatched, in chunks as large as the routine and the workspace limit allow."""
    backend, (batch, n, _) = _backend(a, "XsyevBatched"), a.shape
    call = Call("XsyevBatched", a.dtype, n, vectors, min(batch, Backend.largest_batch(n)))
    while call.batch > 1 and backend.scratch_bytes(call)[0] > SCRATCH_BYTES:
        call = call._replace(batch=blocks_for(call.batch, 2))
    return _solve_hermitian(backend, call, a, streams=1)


def xsyevd_on_streams(a, vectors):
    """Xsyevd from 16 threads, each with its own handle and stream."""
    call = Call("Xsyevd", a.dtype, a.shape[-1], vectors)
    return _solve_hermitian(_backend(a, "Xsyevd"), call, a, STREAMS)


def xgeev_on_streams(a, vectors):
    """Xgeev from 16 threads, each with its own handle and stream.

    Real input gives real vectors, packed as LAPACK packs them: see `unpack_pairs`.
    """
    backend, work = _backend(a, "Xgeev"), _column_major_copy(a)
    values = cupy.empty(a.shape[:-1], a.dtype.char.upper())
    right = cupy.empty_like(work) if vectors else None
    call = Call("Xgeev", a.dtype, a.shape[-1], vectors)
    backend.solve(call, work, values, right, streams=STREAMS)
    return (values, right.swapaxes(1, 2)) if vectors else values


def unpack_pairs(values, vectors):
    """Complex vectors from those of `xgeev_on_streams`. To be called outside the timing."""
    if vectors.dtype.kind == "c":
        return vectors
    sign = cupy.sign(values.imag)[:, None, :]
    before, after = cupy.roll(vectors, 1, axis=2), cupy.roll(vectors, -1, axis=2)
    unpacked = cupy.empty(vectors.shape, values.dtype)
    unpacked.real = cupy.where(sign < 0, before, vectors)
    unpacked.imag = sign * cupy.where(sign > 0, after, vectors)
    return unpacked


def _backend(a, routine):
    backend = backend_for(gpu(a.device.id))
    if isinstance(backend, str):
        raise RuntimeError(f"this peer needs {backend}")
    if not backend.library.has(routine):
        raise RuntimeError(f"{backend.library.path} has no {routine}")
    return backend


def _column_major_copy(a):
    return a.swapaxes(1, 2).copy(order="C")


def _solve_hermitian(backend, call, a, streams):
    work, values = _column_major_copy(a), cupy.empty(a.shape[:-1], a.dtype.char.lower())
    backend.solve(call, work, values, streams=streams)
    return (values, work.swapaxes(1, 2)) if call.vectors else values
