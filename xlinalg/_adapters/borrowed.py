"""Lets CuPy work on GPU memory and streams that belong to another library."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from xlinalg._backends.gpu.cupy_device import CupyGpu, OnStream, gpu
from xlinalg._core.arrays import Array

DLPACK_CUDA = 2
DLPACK_ROCM = 10
_PLATFORMS = {DLPACK_CUDA: "cuda", DLPACK_ROCM: "rocm"}
_PACKAGES = {"cuda": "cupy-cuda13x or cupy-cuda12x", "rocm": "cupy-rocm-7-0"}


def device_of(array: Array) -> CupyGpu | None:
    """The GPU that holds an array, or None for the host, which includes pinned memory.

    Only DLPack tells the vendors apart: torch calls an AMD GPU "cuda" too.
    """
    kind, index = array.__dlpack_device__()
    platform = _PLATFORMS.get(kind)
    if platform is None:
        return None
    device = gpu(index)
    if device.facts.platform != platform:
        raise RuntimeError(
            f"the array is on a {platform} GPU, but CuPy is built for {device.facts.platform}: "
            f"install {_PACKAGES[platform]} in its place"
        )
    return device


class _StreamHandle(NamedTuple):
    address: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.address


def stream(device: CupyGpu, address: int) -> OnStream:
    """The stream with this raw handle, as a context in which CuPy queues its work there.

    A raw handle of 0 is the default stream on CUDA and ROCm alike, unlike DLPack's numbers.
    """
    return OnStream(device, _stream_at(device, address))


@functools.lru_cache(maxsize=256)
def _stream_at(device: CupyGpu, address: int) -> Any:
    streams = device.xp.cuda.Stream
    return streams.from_external(_StreamHandle(address)) if address else streams.null


def memory(device: CupyGpu, address: int, size: int, owner: object) -> Any:
    """A CuPy pointer to `size` bytes, which keeps their owner alive."""
    cuda = device.xp.cuda
    return cuda.MemoryPointer(cuda.UnownedMemory(address, size, owner, device.index), 0)
