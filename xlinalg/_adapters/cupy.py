"""CuPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import cupy

from xlinalg import _engine
from xlinalg._adapters.numpy import for_transfer, layout_of
from xlinalg._backends.gpu.capture import memory_owned_by_graph
from xlinalg._backends.gpu.cupy_device import CupyGpu, gpu
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, Layout
from xlinalg._engine.routing import Device


def solve(call: Call, *operands: Any) -> tuple[Array, ...]:
    if len(operands) == 1 and operands[0].data.device_id == cupy.cuda.runtime.getDevice():
        # Switching devices costs microseconds, which a small call notices.
        device = gpu(operands[0].data.device_id)
        if not device.is_capturing():
            return _engine.solve(device, layout_of(call, operands), operands)
    index, arrays = _as_operands(operands)
    with cupy.cuda.Device(index), _scratch_on(gpu(index)):
        return _engine.solve(gpu(index), layout_of(call, arrays), arrays)


def locate(call: Call, *operands: Any) -> tuple[Device, Layout]:
    index, arrays = _as_operands(operands)
    return gpu(index), layout_of(call, arrays)


def on_gpu(array: Any, function: Callable[[CupyGpu, Array], Any]) -> Any:
    with array.device:
        return function(gpu(array.data.device_id), array)


@contextmanager
def scratch_for(array: Any) -> Iterator[None]:
    with cupy.cuda.Device(array.device.id), _scratch_on(gpu(array.device.id)):
        yield


def _scratch_on(device: CupyGpu) -> AbstractContextManager[None]:
    return memory_owned_by_graph(device) if device.is_capturing() else nullcontext()


def _as_operands(operands: Sequence[Any]) -> tuple[int, tuple[Array, ...]]:
    operands = [for_transfer(x) for x in operands]
    devices = [x.device for x in operands if isinstance(x, cupy.ndarray)]
    if len({device.id for device in devices}) > 1:
        raise ValueError(f"a and b must be on one device, got {devices[0]} and {devices[1]}")
    with devices[0]:
        return devices[0].id, tuple(map(cupy.asarray, operands))
