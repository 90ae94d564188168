"""The Python side of the compiled custom call, by which JAX solves on NVIDIA's GPUs."""

from __future__ import annotations

import functools
import math
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xlinalg import _engine
from xlinalg._adapters import borrowed
from xlinalg._backends.gpu.cupy_device import gpu
from xlinalg._backends.gpu.recording import launcher
from xlinalg._core.arrays import Array, DType, Shape
from xlinalg._core.call import Layout, describe
from xlinalg._core.encoding import decode
from xlinalg._engine import replayed

TARGET = "xlinalg_solve"
# Those of XLA's interface that _replay/xla_interface.hpp is known to fit.
_MINOR_VERSIONS = range(1, 5)
_DTYPES = {11: "float32", 12: "float64", 15: "complex64", 18: "complex128"}


@functools.cache
def platform() -> str | None:
    """The platform for which `TARGET` is registered, or None if it cannot serve."""
    if jax.default_backend() != "gpu" or (handler := capsule()) is None:
        return None
    jax.ffi.register_ffi_target(TARGET, handler, platform="CUDA")
    return "cuda"


def capsule() -> Any:
    module, minor = launcher(), _minor_version()
    if isinstance(module, str) or minor not in _MINOR_VERSIONS:
        return None
    return module.xla_handler(minor, _find_recording, _solve)


def _minor_version() -> int | None:
    """Of the installed XLA's interface, if the major one is 0. Only its header tells."""
    header = Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h")
    text = header.read_text(encoding="utf-8") if header.exists() else ""
    found = dict(re.findall(r"#define XLA_FFI_API_(MAJOR|MINOR) (\d+)", text))
    return int(found["MINOR"]) if found.get("MAJOR") == "0" else None


def _find_recording(text: str, signature: bytes, index: int) -> Any:
    layout, shapes, dtype = _described(text, signature)
    if dtype != layout.task.dtype or not replayed.suits(layout, shapes):
        return None
    device = gpu(index)
    with device.xp.cuda.Device(index):
        recording = replayed.recording_for(device, layout.task)
    return recording and recording.capsule


def _solve(text: str, signature: bytes, index: int, stream: int, addresses: bytes) -> None:
    (layout, shapes, dtype), device = _described(text, signature), gpu(index)
    starts = iter(np.frombuffer(addresses, np.uint64).tolist())

    def next_buffer(shape: Shape, dtype: DType) -> Array:
        memory = borrowed.memory(device, next(starts), math.prod(shape) * dtype.itemsize, None)
        return device.xp.ndarray(shape, dtype, memory)

    with device.xp.cuda.Device(index), borrowed.stream(device, stream):
        operands = tuple([next_buffer(shape, dtype) for shape in shapes])
        _engine.solve(device, layout, operands, [next_buffer(*spec) for spec in layout.outputs])


def _described(text: str, signature: bytes) -> tuple[Layout, list[Shape], DType]:
    """The signature holds the operands' dtype, and then the rank and the shape of each."""
    code, *numbers = np.frombuffer(signature, np.int64).tolist()
    shapes = []
    while numbers:
        rank, *numbers = numbers
        shapes.append(tuple(numbers[:rank]))
        numbers = numbers[rank:]
    layout = describe(decode(text), tuple(shapes), (_DTYPES[code],) * len(shapes))
    return layout, shapes, np.dtype(_DTYPES[code])
