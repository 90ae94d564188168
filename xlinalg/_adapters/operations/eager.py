"""The operations for NumPy and CuPy, which nothing traces or differentiates."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import array_api_compat
import numpy as np

from xlinalg._adapters import adapter_for
from xlinalg._adapters.numpy import for_transfer
from xlinalg._backends.gpu.cupy_device import OnStream
from xlinalg._backends.gpu.device import Gpu
from xlinalg._core.arrays import SMALL_ORDER, Array, Shape
from xlinalg._core.call import Call
from xlinalg._derivatives import kernels


class Operations:
    """For arrays of the library and on the device of `model`."""

    raises_by_default = True

    def __init__(self, adapter: Any, model: Array) -> None:
        self.adapter, self.model = adapter, model
        self.xp = getattr(adapter, "xp", None) or (
            array_api_compat.array_namespace(model)
            if array_api_compat.is_array_api_obj(model)
            else np
        )

    def scope(self) -> AbstractContextManager[object]:
        """The context in which to work. A failed matrix's NaN must pass without a warning."""
        return np.errstate(all="ignore")

    def solve(self, call: Call, *operands: Array) -> tuple[Array, ...]:
        results: tuple[Array, ...] = self.adapter.solve(call, *operands)
        return results

    def operands(self, call: Call, *given: Any) -> list[Array]:
        """Checked as the call checks them, as arrays of this library in the solving dtype."""
        dtype = self.adapter.locate(call, *given)[1].task.dtype
        arrays = [x if adapter_for(x) is self.adapter else for_transfer(x) for x in given]
        return [self.xp.asarray(x, dtype=dtype) for x in arrays]

    def is_on_gpu(self) -> bool:
        return False

    def has_values(self) -> bool:
        """Whether results can be read now: not in a trace, a graph's capture or a lazy array."""
        return not array_api_compat.is_dask_array(self.model)

    def is_tracked(self, x: Array) -> bool:
        """Whether a derivative may be asked for, now or when a trace is run."""
        return False

    def detach(self, x: Array) -> Array:
        return x

    def matmul(self, x: Array, y: Array) -> Array:
        """In full precision, whatever the library's settings."""
        return x @ y

    def argsort(self, keys: Array) -> Array:
        """Along the last axis, stable, and with NaN last."""
        return self.xp.argsort(keys, axis=-1, stable=True)

    def take(self, x: Array, places: Array) -> Array:
        """Along the last axis. The other axes of `places` broadcast."""
        return self.xp.take_along_axis(x, places, axis=-1)

    def indices(self, count: int) -> Array:
        return self.xp.arange(count)

    def contiguous(self, x: Array) -> Array:
        return x if x.flags.c_contiguous else x.copy(order="C")

    def unstack(self, x: Array) -> list[Array]:
        # NumPy's own would turn a vector into scalars.
        return [x[k, ...] for k in range(x.shape[0])]

    def split(self, x: Array, lengths: Sequence[int]) -> Sequence[Array]:
        """Along the first axis."""
        bounds = itertools.pairwise([0, *itertools.accumulate(lengths)])
        return [x[start:stop, ...] for start, stop in bounds]

    def padded(self, stacks: Sequence[Array], order: int) -> Array:
        """One stack of this order from flat ones, with zeros below and right of each matrix."""
        lengths = [x.shape[0] for x in stacks]
        whole = self.xp.zeros_like(stacks[0], shape=(sum(lengths), order, order), order="C")
        for part, x in zip(self.split(whole, lengths), stacks, strict=True):
            part[:, : x.shape[1], : x.shape[2]] = x
        return whole


class BareOperations(Operations):
    """For work by address, on a GPU."""

    def are_bare(self, arrays: Sequence[Array]) -> bool:
        """Whether the rest may be used: nothing tracks, traces or captures the arrays."""
        return self.has_values()

    def in_memory(self, x: Array) -> Array:
        """With its values as they stand in contiguous memory."""
        return self.contiguous(x)

    def addresses(self, arrays: Sequence[Array]) -> list[int]:
        found: list[int] = self._device.addresses(arrays)
        return found

    def empty(self, shape: Shape, dtype: Any) -> Array:
        return self.xp.empty_like(self.model, dtype=dtype, order="C", shape=shape)

    def copied(self, x: Array) -> Array:
        return x.copy()

    def uploaded(self, table: Array) -> Array:
        """A NumPy array's copy on the GPU, without a wait."""
        return self._device.xp.asarray(table)

    def carved(self, flat: Array, shapes: Sequence[Shape]) -> list[Array]:
        """Views of these shapes, one after another."""
        parts = zip(self.split(flat, list(map(math.prod, shapes))), shapes, strict=True)
        return [part if len(shape) == 1 else part.reshape(shape) for part, shape in parts]

    @contextlib.contextmanager
    def side_streams(self, count: int) -> Iterator[list[Any]]:
        """Their work comes after what the caller's stream holds now, and before what follows."""
        with self.scope():
            anchor = self.empty((1,), self.xp.float32)
        streams = self.adapter.on_gpu(anchor, lambda device, _: device.fork(count))
        try:
            yield streams
        finally:
            self.adapter.on_gpu(anchor, lambda device, _: device.join(streams))

    @contextlib.contextmanager
    def on_stream(self, stream: Any) -> Iterator[None]:
        """Makes one of the `side_streams` the current one."""
        with self.model.device, OnStream(self._device, stream):
            yield

    @functools.cached_property
    def _device(self) -> Any:
        return self.adapter.on_gpu(self.model, lambda device, _: device)


class GpuOperations(BareOperations):
    """None of these waits for the GPU."""

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        with (
            super().scope(),
            getattr(self.adapter, "scratch_for", contextlib.nullcontext)(self.model),
        ):
            yield

    def is_on_gpu(self) -> bool:
        return True

    def has_values(self) -> bool:
        return not self.adapter.on_gpu(self.model, lambda device, _: device.is_capturing())

    def matmul(self, x: Array, y: Array) -> Array:
        # CuPy may be set to round singles to TF32, and refuses cuBLAS during a graph's capture.
        if x.dtype.char in "dD" and not _are_small_squares(x, y) and self.has_values():
            return x @ y
        return self.adapter.on_gpu(self.model, lambda device, _: _own_product(device, x, y))

    def argsort(self, keys: Array) -> Array:
        # By counting, since the library's sort may wait. That is n^2 after a solve of n^3.
        xp, index = self.xp, self.indices(keys.shape[-1])
        this, other = keys[..., None, :], keys[..., :, None]
        precedes = (other < this) | (xp.isnan(this) & ~xp.isnan(other))
        is_tie = ~(precedes | precedes.swapaxes(-1, -2))
        ranks = xp.sum(precedes | (is_tie & (index[:, None] < index)), axis=-2)
        return xp.argmax(ranks[..., None, :] == index[:, None], axis=-1)


def _are_small_squares(x: Array, y: Array) -> bool:
    """Such matrices would each get a tile meant for a far larger one."""
    return bool(0 < x.shape[-1] == x.shape[-2] == y.shape[-1] <= SMALL_ORDER)


def _own_product(device: Gpu, x: Array, y: Array) -> Array:
    batch_shape = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    batch, (rows, depth), columns = math.prod(batch_shape), x.shape[-2:], y.shape[-1]
    stacks = [
        device.xp.broadcast_to(z, batch_shape + z.shape[-2:]).reshape(batch, *z.shape[-2:])
        for z in (x, y)
    ]
    result = device.xp.empty((*batch_shape, rows, columns), x.dtype)
    *starts, end = device.addresses([*stacks, result])
    factors = [
        kernels.Factor._make((start, *(step // z.itemsize for step in z.strides), 0))
        for start, z in zip(starts, stacks, strict=True)
    ]
    operands = kernels.Operands(factors, x.dtype, batch, rows)
    if not result.size:
        return result
    if _are_small_squares(x, y):
        kernels.product(device, operands, end)
    else:
        kernels.tiled_product(device, operands, depth, columns, end)
    return result
