"""Moves data between the host and a GPU without waiting: streams, events and pinned memory."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from xlinalg._backends.gpu import cupy_device
from xlinalg._backends.gpu.device import Gpu
from xlinalg._core.arrays import Array


class Link(Protocol):
    """The host's connection to one GPU. The tests provide one for the emulator."""

    @property
    def device(self) -> Gpu: ...

    def selected(self) -> AbstractContextManager[object]:
        """Makes the device the current one, which the methods below require."""

    def stream(self, number: int) -> AbstractContextManager[object]:
        """Makes one of the link's own streams the current one."""

    def pinned(self, size: int) -> Array:
        """A NumPy array of so many bytes, which the GPU can reach while the host works on."""

    def upload(self, target: Array, pinned: Array) -> None:
        """Queue a copy between contiguous arrays of one size on the current stream."""

    def download(self, pinned: Array, source: Array) -> None:
        """As `upload`, the other way."""

    def mark(self) -> Callable[[], None]:
        """A function with which any thread waits for what the current stream holds now."""


def link_to(index: int | None) -> Link:
    """The link to the GPU of this number, or to the current one."""
    count = _gpu_count()
    if index is None:
        index = cupy_device.import_cupy().cuda.runtime.getDevice()
    if index >= count:
        found = ", ".join(f'"cuda:{number}"' for number in range(count))
        raise ValueError(f'device "cuda:{index}" does not exist: the GPUs here are {found}')
    return _cupy_link(index)


@functools.cache
def _gpu_count() -> int:
    cupy_device.import_cupy()  # Its error gives the install command.
    gpus, reason = cupy_device.find_gpus()
    if not gpus:
        raise RuntimeError(f'device="cuda" needs a GPU, and {reason}. Leave `device` out.')
    return len(gpus)


class _CupyLink:
    def __init__(self, index: int) -> None:
        self.device = cupy_device.gpu(index)
        self._cuda = self.device.xp.cuda
        # CuPy's pool keeps freed memory by stream, so new streams on every call would strand it.
        self._streams: dict[int, Any] = {}

    def selected(self) -> Any:
        return self._cuda.Device(self.device.index)

    def stream(self, number: int) -> Any:
        if number not in self._streams:
            self._streams.setdefault(number, self._cuda.Stream(non_blocking=True))
        return cupy_device.OnStream(self.device, self._streams[number])

    def pinned(self, size: int) -> Array:
        return self.device.pinned(size)

    def upload(self, target: Array, pinned: Array) -> None:
        stream = self._cuda.get_current_stream()
        target.data.copy_from_host_async(pinned.ctypes.data, pinned.nbytes, stream)

    def download(self, pinned: Array, source: Array) -> None:
        stream = self._cuda.get_current_stream()
        source.data.copy_to_host_async(pinned.ctypes.data, pinned.nbytes, stream)

    def mark(self) -> Callable[[], None]:
        # The waiting threads sleep, which leaves the cores to those that copy.
        event = self._cuda.Event(block=True, disable_timing=True)
        event.record()

        def wait() -> None:
            # A fresh thread starts on GPU 0, and would open a context there.
            self._cuda.runtime.setDevice(self.device.index)
            event.synchronize()

        return wait


_cupy_link = functools.cache(_CupyLink)
