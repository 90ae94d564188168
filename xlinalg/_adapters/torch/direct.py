"""Solves on the memory of ordinary tensors, unseen by autograd and compilers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from xlinalg import _engine
from xlinalg._adapters import borrowed
from xlinalg._adapters.torch import private
from xlinalg._backends.gpu.cupy_device import CupyGpu
from xlinalg._backends.gpu.recording import Recording
from xlinalg._core.arrays import Array, DType, Shape
from xlinalg._core.call import Call, Layout, OutputSpec, describe
from xlinalg._engine import replayed

_Result = TypeVar("_Result")

_GPUS: dict[int, CupyGpu | None] = {}


class _Output(NamedTuple):
    shape: Shape
    torch_dtype: Any
    flat_shape: Shape
    dtype: DType
    size: int


class _Prepared(NamedTuple):
    layout: Layout
    specs: list[_Output]
    """The statuses come last."""
    recordings: dict[CupyGpu | None, Recording | None] | None
    """None if the operands would have to be converted or broadcast."""


def solve(call: Call, *given: Any) -> tuple[Array, ...]:
    prepared = layout, specs, _ = _prepare(call, *[(x.shape, x.dtype) for x in given])
    if given[0].is_cuda and (results := _replay(prepared, given)):
        return results
    operands = list(map(_readable, given))
    a = operands[0]
    # On a GPU, the statuses come quicker from here than by way of CuPy's allocator.
    specs = specs[:-1] if a.is_cpu else specs
    outputs = [a.new_empty(size=spec.shape, dtype=spec.torch_dtype) for spec in specs]
    if a.is_cpu:
        arrays = tuple([x.numpy() for x in operands])
        _engine.solve(None, layout, arrays, [output.numpy() for output in outputs])
        return tuple(outputs)
    on_gpu_of(a, _solve_on_gpu, layout, specs, operands, outputs)
    return tuple(outputs[:-1])


def layout_of(call: Call, operands: Sequence[Any]) -> Layout:
    return _prepare(call, *[(x.shape, x.dtype) for x in operands])[0]


@functools.lru_cache(maxsize=1024)
def _prepare(call: Call, *operands: tuple[Any, Any]) -> _Prepared:
    shapes = tuple(tuple(shape) for shape, _ in operands)
    layout = describe(call, shapes, tuple(dtype_name(dtype) for _, dtype in operands))
    specs = []
    for spec in (*layout.outputs, OutputSpec(layout.batch_shape, np.dtype(np.uint8))):
        flat = (layout.task.batch, *spec.shape[len(layout.batch_shape) :])
        specs.append(_Output(spec.shape, torch_dtype(spec.dtype), flat, spec.dtype, spec.size))
    is_ready = all(dtype is torch_dtype(layout.task.dtype) for _, dtype in operands)
    return _Prepared(layout, specs, {} if is_ready and replayed.suits(layout, shapes) else None)


def _replay(prepared: _Prepared, operands: Sequence[Any]) -> tuple[Array, ...] | None:
    """The short way on a GPU. None if it cannot serve, or if there is a failure to report."""
    (layout, specs, recordings), a = prepared, operands[0]
    if recordings is None:
        return None
    for x in operands:
        if not x.is_contiguous() or x.is_conj() or x.is_neg():
            return None
    index, may_raise = a.get_device(), layout.task.call.raising_statuses
    device: Any = device_of(a)
    if not device.can_record() or index != private.current_gpu():
        return None
    # Neither a wait nor a new plan, which may ask a vendor's library, is safe in a capture.
    if (may_raise or device not in recordings) and private.is_capturing():
        return None
    if device not in recordings:
        recordings[device] = on_gpu_of(a, replayed.recording_for, layout.task)
    if (recording := recordings[device]) is None:
        return None
    try:
        outputs = [a.new_empty(spec.shape, dtype=spec.torch_dtype) for spec in specs[:-1]]
        workspace = a.new_empty(recording.workspace_bytes, dtype=torch.uint8)
    except torch.OutOfMemoryError:
        return None
    stream = private.current_stream_address(index)
    addresses = [x.data_ptr() for x in (workspace, *operands, *outputs)]
    if not may_raise:
        recording.replay(stream, *addresses, 0)
        return tuple(outputs)
    words, flag = device.host_words()
    words[0] = 0
    recording.replay(stream, *addresses, flag)
    recording.wait(stream)
    return None if words[0] else tuple(outputs)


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
    if device.index == private.current_gpu():
        with borrowed.stream(device, private.current_stream_address(device.index)):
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
    device: CupyGpu, layout: Layout, specs: list[_Output], operands: Sequence[Any], outputs: Any
) -> None:
    views = [
        _view(device, output.data_ptr(), size, shape, dtype)
        for (_, _, shape, dtype, size), output in zip(specs, outputs, strict=True)
    ]
    arrays = tuple([as_cupy(device, x) for x in operands])
    with device.xp.cuda.using_allocator(_allocator(device)):
        _engine.solve(device, layout, arrays, views)


def as_cupy(device: CupyGpu, tensor: Any) -> Array:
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
            block = torch.empty(size, dtype=torch.uint8, device=place)
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        return borrowed.memory(device, block.data_ptr(), size, block)

    return allocate
