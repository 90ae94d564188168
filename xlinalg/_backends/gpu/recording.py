"""Launches that the compiled launcher queues in one call, without CuPy and without Python."""

from __future__ import annotations

import array
import ctypes
import functools
import importlib
import sys
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, cast

DRIVER_FUNCTIONS = (
    "cuLaunchKernel",
    "cuLaunchCooperativeKernel",
    "cuStreamSynchronize",
    "cuCtxGetCurrent",
    "cuCtxPushCurrent_v2",
    "cuCtxPopCurrent_v2",
)


@functools.cache
def launcher() -> ModuleType | str:
    """The compiled module, or why there is none."""
    try:
        return importlib.import_module("xlinalg._replay.launcher")
    except ModuleNotFoundError:
        return "was not compiled: install xlinalg again with a C++17 compiler (GCC or Clang)"
    except ImportError as error:
        return f"does not load: {error}"


@functools.cache
def driver() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def call_driver(name: str, *arguments: object) -> None:
    if status := getattr(driver(), name)(*arguments):
        raise RuntimeError(f"the CUDA driver failed in {name} with status {status}")


@functools.cache
def primary_context(index: int) -> int:
    """The one that CuPy, torch and JAX share on the GPU of this number."""
    device, context = ctypes.c_int(), ctypes.c_void_p()
    call_driver("cuDeviceGet", ctypes.byref(device), index)
    call_driver("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context.value or 0


class Recorded(NamedTuple):
    """One launch."""

    function: int
    """The driver's handle of the kernel."""
    blocks: tuple[int, ...]
    threads: int
    shared_bytes: int
    cooperative: bool
    arguments: Sequence[tuple[int, int]]
    """Each is a source and an offset. Source 0 is zero, 1 the workspace, and the rest are given."""


class Recording:
    """Needs the launcher. Any thread may replay it, whichever device is current there."""

    def __init__(self, context: int, launches: Iterable[Recorded], workspace_bytes: int) -> None:
        self.workspace_bytes = workspace_bytes
        self._launcher = cast(ModuleType, launcher())
        words, last_source = [], 1
        for function, blocks, threads, shared_bytes, cooperative, arguments in launches:
            words += [function, *(*blocks, 1, 1)[:3], threads, shared_bytes, cooperative]
            words += [len(arguments), *(number for pair in arguments for number in pair)]
            last_source = max([last_source, *(source for source, _ in arguments)])
        functions = [getattr(driver(), name) for name in DRIVER_FUNCTIONS]
        table = _packed(ctypes.cast(f, ctypes.c_void_p).value or 0 for f in functions)
        self.capsule = self._launcher.record(
            table, context, workspace_bytes, last_source + 1, _packed(words)
        )

    def replay(self, stream: int, workspace: int, *addresses: int) -> None:
        """Queue the launches on the stream with this raw handle."""
        if status := self._launcher.replay(self.capsule, stream, workspace, *addresses):
            raise _failure("a launch", status)

    def wait(self, stream: int) -> None:
        if status := self._launcher.wait(self.capsule, stream):
            raise _failure("waiting for a stream", status)


def _packed(words: Iterable[int]) -> bytes:
    return array.array("Q", [int(word) % 2**64 for word in words]).tobytes()


def _failure(what: str, status: int) -> RuntimeError:
    name = ctypes.c_char_p()
    driver().cuGetErrorName(status, ctypes.byref(name))
    return RuntimeError(f"{what} failed with status {status}, {(name.value or b'').decode()}")
