"""Gives a CUDA graph the memory that is allocated while it is being captured.

A pool would hand that memory out again, and each replay would then overwrite its new owner's data.
"""

from __future__ import annotations

import contextlib
import ctypes
import threading
from collections.abc import Iterator
from ctypes import byref, c_int, c_uint64, c_void_p
from typing import Any

from xlinalg._backends.gpu.cupy_device import CupyGpu
from xlinalg._backends.gpu.recording import call_driver

# The driver's flags: a destructor that no call waits for, and a reference that is handed over.
_NO_DESTRUCTOR_SYNC = _MOVE = 1

_pools: dict[int, Any] = {}
"""By the number of the capture. Each lives as long as its graph, and the graph's instances."""


@contextlib.contextmanager
def memory_owned_by_graph(device: CupyGpu) -> Iterator[None]:
    """The current stream must be capturing."""
    cuda, number, graph = device.xp.cuda, c_uint64(), c_void_p()
    stream = c_void_p(cuda.get_current_stream().ptr)
    call_driver(
        "cuStreamGetCaptureInfo_v2", stream, byref(c_int()), byref(number), byref(graph), None, None
    )
    if not graph:  # An earlier error has ruined the capture.
        yield
        return
    if number.value not in _pools:
        _pools[number.value] = cuda.MemoryPool(cuda.get_allocator())
        _drop_pool_with(graph, number.value)
    with cuda.using_allocator(_pools[number.value].malloc):
        yield


def _drop_pool_with(graph: c_void_p, number: int) -> None:
    """The driver calls a destructor on a thread where neither Python nor CUDA may run. So the
    destructor is the C function that releases a lock, for which a thread of ours waits."""
    python = ctypes.pythonapi
    acquire = ctypes.CFUNCTYPE(c_int, c_void_p, c_int)(("PyThread_acquire_lock", python))
    lock = c_void_p(ctypes.CFUNCTYPE(c_void_p)(("PyThread_allocate_lock", python))())
    acquire(lock, 1)
    owned = c_void_p()
    call_driver(
        "cuUserObjectCreate",
        byref(owned),
        lock,
        python.PyThread_release_lock,
        1,
        _NO_DESTRUCTOR_SYNC,
    )
    call_driver("cuGraphRetainUserObject", graph, owned, 1, _MOVE)

    def wait_and_drop() -> None:
        acquire(lock, 1)
        del _pools[number]

    threading.Thread(target=wait_and_drop, name="xlinalg-graph", daemon=True).start()
