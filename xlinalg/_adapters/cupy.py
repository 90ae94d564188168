"""CuPy arrays."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import cupy

from xlinalg import _solve
from xlinalg._adapters.eager import for_transfer, layout_of
from xlinalg._gpu import interval
from xlinalg._gpu.capture import memory_owned_by_graph
from xlinalg._gpu.cupy_device import CupyGpu, gpu
from xlinalg._problem import Array, Layout, Problem
from xlinalg._routes import Device


def solve(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    if b is None and a.data.device_id == cupy.cuda.runtime.getDevice():
        # Switching devices costs microseconds, which a small call notices.
        device = gpu(a.data.device_id)
        if not device.is_capturing():
            return _solve.solve(device, layout_of(problem, a, None), a, None)
    index, a, b = _as_operands(a, b)
    with cupy.cuda.Device(index), _scratch_on(gpu(index)):
        return _solve.solve(gpu(index), layout_of(problem, a, b), a, b)


def locate(problem: Problem, a: Any, b: Any) -> tuple[Device, Layout]:
    index, a, b = _as_operands(a, b)
    return gpu(index), layout_of(problem, a, b)


def common_slice(values: Any, bounds: tuple[float, float]) -> slice | None:
    with values.device:
        return interval.common_slice(gpu(values.data.device_id), values, bounds)


def scratch_for(array: Any) -> AbstractContextManager[None]:
    with array.device:
        return _scratch_on(gpu(array.device.id))


def _scratch_on(device: CupyGpu) -> AbstractContextManager[None]:
    return memory_owned_by_graph(device) if device.is_capturing() else nullcontext()


def _as_operands(a: Any, b: Any) -> tuple[int, Array, Array | None]:
    a, b = for_transfer(a), for_transfer(b)
    indices = {x.device.id for x in (a, b) if isinstance(x, cupy.ndarray)}
    if len(indices) > 1:
        raise ValueError(f"a and b must be on one device, got {a.device} and {b.device}")
    index = indices.pop()
    with cupy.cuda.Device(index):
        return index, cupy.asarray(a), None if b is None else cupy.asarray(b)
