"""Solves on the memory of ordinary tensors, unseen by autograd and compilers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from xlinalg import _solve
from xlinalg._adapters import borrowed
from xlinalg._gpu import interval
from xlinalg._gpu.cupy_device import CupyGpu
from xlinalg._problem import Array, DType, Layout, Problem, Shape, describe

_Result = TypeVar("_Result")

_GPUS: dict[int, CupyGpu | None] = {}


class _Output(NamedTuple):
    shape: Shape
    torch_dtype: Any
    flat_shape: Shape
    dtype: DType
    size: int


def solve(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    if b is None:
        layout, specs = _prepare(problem, a.shape, a.dtype)
    else:
        layout, specs = _prepare(problem, a.shape, a.dtype, b.shape, b.dtype)
        b = _readable(b)
    a = _readable(a)
    outputs = tuple([a.new_empty(size=spec.shape, dtype=spec.torch_dtype) for spec in specs])
    if a.is_cpu:
        views = [output.numpy() for output in outputs]
        _solve.solve(None, layout, a.numpy(), None if b is None else b.numpy(), views)
    else:
        on_gpu_of(a, _solve_on_gpu, layout, specs, a, b, outputs)
    return outputs


def common_slice(values: Any, bounds: tuple[float, float]) -> slice | None:
    def find(device: CupyGpu) -> slice | None:
        return interval.common_slice(device, _as_cupy(device, values), bounds)

    return on_gpu_of(values, find)


def layout_of(problem: Problem, a: Any, b: Any) -> Layout:
    return _prepare(problem, a.shape, a.dtype, *(() if b is None else (b.shape, b.dtype)))[0]


@functools.lru_cache(maxsize=1024)
def _prepare(
    problem: Problem, a_shape: Any, a_dtype: Any, b_shape: Any = None, b_dtype: Any = None
) -> tuple[Layout, list[_Output]]:
    for_b = (None, None) if b_shape is None else (tuple(b_shape), dtype_name(b_dtype))
    layout = describe(problem, tuple(a_shape), dtype_name(a_dtype), *for_b)
    specs = []
    for shape, dtype in layout.outputs:
        flat = (layout.task.batch, *shape[len(layout.batch_shape) :])
        specs.append(
            _Output(shape, torch_dtype(dtype), flat, dtype, math.prod(flat) * dtype.itemsize)
        )
    return layout, specs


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


def on_gpu_of(tensor: Any, function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call ``function(device, *arguments)`` with CuPy on the tensor's GPU and torch's stream."""
    device: Any = device_of(tensor)
    # torch.cuda.current_device and current_stream wrap these, which a small call notices.
    if device.index == torch._C._cuda_getDevice():
        with borrowed.stream(device, torch._C._cuda_getCurrentRawStream(device.index)):
            return function(device, *arguments)
    with torch.cuda.device(device.index), device.xp.cuda.Device(device.index):
        return on_gpu_of(tensor, function, *arguments)


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


@functools.cache
def torch_dtype(dtype: DType) -> Any:
    return getattr(torch, dtype.name)


@functools.cache
def numpy_dtype(dtype: Any) -> DType:
    return np.dtype(dtype_name(dtype))


def _readable(tensor: Any) -> Any:
    """The tensor with its values as they stand in memory, in a dtype that NumPy has."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    return tensor.float() if tensor.dtype is torch.bfloat16 else tensor


def _solve_on_gpu(
    device: CupyGpu, layout: Layout, specs: list[_Output], a: Any, b: Any, outputs: Any
) -> None:
    views = [
        _view(device, output.data_ptr(), size, shape, dtype)
        for (_, _, shape, dtype, size), output in zip(specs, outputs, strict=True)
    ]
    operands = _as_cupy(device, a), None if b is None else _as_cupy(device, b)
    with device.xp.cuda.using_allocator(_allocator(device)):
        _solve.solve(device, layout, *operands, views)


def _as_cupy(device: CupyGpu, tensor: Any) -> Array:
    dtype, size, strides = numpy_dtype(tensor.dtype), tensor.nbytes, None
    if not tensor.is_contiguous():
        strides = tuple(step * dtype.itemsize for step in tensor.stride())
        size = tensor.untyped_storage().nbytes() - tensor.storage_offset() * dtype.itemsize
    return _view(device, tensor.data_ptr(), size, tensor.shape, dtype, strides)


@functools.lru_cache(maxsize=256)
def _view(
    device: CupyGpu,
    address: int,
    size: int,
    shape: Shape,
    dtype: DType,
    strides: Shape | None = None,
) -> Array:
    """A CuPy array that owns nothing, so the caller must hold the tensor while it is in use.

    That is several times cheaper than DLPack, and in a loop torch hands out the same addresses.
    """
    return device.xp.ndarray(shape, dtype, borrowed.memory(device, address, size, None), strides)


@functools.cache
def _allocator(device: CupyGpu) -> Any:
    """Takes workspace from torch, whose pool knows its streams and the graph being captured."""
    place = torch.device("cuda", device.index)

    def allocate(size: int) -> Any:
        try:
            block = torch.UntypedStorage(size, device=place)
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        return borrowed.memory(device, block.data_ptr(), size, block)

    return allocate
