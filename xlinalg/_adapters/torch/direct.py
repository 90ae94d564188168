"""Solves on the memory of ordinary tensors, unseen by autograd and compilers."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch

from xlinalg import _solve
from xlinalg._adapters import borrowed
from xlinalg._gpu.cupy_device import CupyGpu
from xlinalg._problem import Array, DType, Layout, Problem, describe

_GPUS: dict[int, CupyGpu | None] = {}


def solve(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    layout = layout_of(problem, a, b)
    device = device_of(a)
    a, b = _readable(a), None if b is None else _readable(b)
    outputs = empty_outputs(layout, a)
    if device is None:
        views = [output.numpy() for output in outputs]
        _solve.solve(None, layout, a.numpy(), None if b is None else b.numpy(), views)
    elif device.index == torch.cuda.current_device():
        # Switching devices costs microseconds, which a small call notices.
        _solve_on_gpu(device, layout, a, b, outputs)
    else:
        with torch.cuda.device(device.index), device.xp.cuda.Device(device.index):
            _solve_on_gpu(device, layout, a, b, outputs)
    return outputs


def layout_of(problem: Problem, a: Any, b: Any) -> Layout:
    if b is None:
        return describe(problem, tuple(a.shape), dtype_name(a.dtype))
    return describe(
        problem, tuple(a.shape), dtype_name(a.dtype), tuple(b.shape), dtype_name(b.dtype)
    )


def empty_outputs(layout: Layout, a: Any) -> tuple[Array, ...]:
    return tuple([a.new_empty(shape, dtype=torch_dtype(dtype)) for shape, dtype in layout.outputs])


def device_of(tensor: Any) -> CupyGpu | None:
    if tensor.is_cuda:
        index = tensor.get_device()
        if index not in _GPUS:
            _GPUS[index] = borrowed.device_of(tensor)
        return _GPUS[index]
    if tensor.is_cpu:
        return None
    raise ValueError(
        f"tensors on {tensor.device} cannot be solved: expected a CPU, CUDA or ROCm tensor"
    )


@functools.cache
def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


@functools.cache
def torch_dtype(dtype: DType) -> Any:
    return getattr(torch, dtype.name)


@functools.cache
def _numpy_dtype(dtype: Any) -> DType:
    return np.dtype(dtype_name(dtype))


def _readable(tensor: Any) -> Any:
    """The tensor with its values as they stand in memory, in a dtype that NumPy has."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    return tensor.float() if tensor.dtype is torch.bfloat16 else tensor


def _solve_on_gpu(
    device: CupyGpu, layout: Layout, a: Any, b: Any, outputs: tuple[Array, ...]
) -> None:
    stream = _current_stream(device.index)
    views = [_as_cupy(device, output) for output in outputs]
    a, b = _as_cupy(device, a), None if b is None else _as_cupy(device, b)
    with borrowed.stream(device, stream), device.xp.cuda.using_allocator(_allocator(device)):
        _solve.solve(device, layout, a, b, views)


def _current_stream(index: int) -> int:
    # torch.cuda.current_stream builds an object around this number, in several microseconds.
    return int(torch._C._cuda_getCurrentRawStream(index))


def _as_cupy(device: CupyGpu, tensor: Any) -> Array:
    """A view through the raw pointer, which is several times cheaper than DLPack."""
    dtype, size, strides = _numpy_dtype(tensor.dtype), tensor.nbytes, None
    if not tensor.is_contiguous():
        strides = tuple(step * dtype.itemsize for step in tensor.stride())
        size = tensor.untyped_storage().nbytes() - tensor.storage_offset() * dtype.itemsize
    pointer = borrowed.memory(device, tensor.data_ptr(), size, tensor)
    return device.xp.ndarray(tensor.shape, dtype, pointer, strides)


@functools.cache
def _allocator(device: CupyGpu) -> Any:
    """Takes workspace from torch, whose pool knows its streams and the graph being captured."""
    place = torch.device("cuda", device.index)

    def allocate(size: int) -> Any:
        try:
            block = torch.empty(size, dtype=torch.uint8, device=place)
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        return borrowed.memory(device, block.data_ptr(), size, block)

    return allocate
