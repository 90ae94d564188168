"""The operations for torch. torch.compile traces them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from xlinalg._adapters.operations.eager import BareOperations
from xlinalg._adapters.torch import _as_operands, operator
from xlinalg._adapters.torch.algebra import ALGEBRA
from xlinalg._adapters.torch.watchers import is_tracked, is_unobserved
from xlinalg._core.arrays import Array, Shape
from xlinalg._core.call import Call
from xlinalg._core.decomposition import require_square

_KEPT_DTYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)


class TorchOperations(BareOperations):
    def scope(self) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def operands(self, call: Call, *given: Any) -> list[Array]:
        tensors = _as_operands(given)
        if torch.compiler.is_dynamo_compiling():
            require_square([x.shape for x in tensors])
        else:
            operator.layout_of(call, tensors)
        dtype = torch.promote_types(_solving_dtype(tensors[0]), _solving_dtype(tensors[-1]))
        return [x.to(dtype) for x in tensors]

    def is_on_gpu(self) -> bool:
        return bool(self.model.is_cuda)

    def has_values(self) -> bool:
        if _is_traced(self.model):
            return False
        return not (self.model.is_cuda and torch.cuda.is_current_stream_capturing())

    def is_tracked(self, x: Array) -> bool:
        return _is_traced(x) or is_tracked(x)

    def detach(self, x: Array) -> Array:
        return x.detach()

    def matmul(self, x: Array, y: Array) -> Array:
        # Comparing shapes of two ranks would tie an exported stack's length to the order.
        x, y = x[(None,) * (y.ndim - x.ndim)], y[(None,) * (x.ndim - y.ndim)]
        if torch.compiler.is_dynamo_compiling():
            from xlinalg._adapters.torch import compiled

            return compiled.matmul(x, y)
        return ALGEBRA.matmul(x, y)

    def take(self, x: Array, places: Array) -> Array:
        # `take_along_dim` would fix the length of the stack in a compiled program.
        return x.gather(-1, places.expand_as(x))

    def indices(self, count: int) -> Array:
        return torch.arange(count, device=self.model.device)

    def contiguous(self, x: Array) -> Array:
        return x.contiguous()

    def unstack(self, x: Array) -> list[Array]:
        # Here and below, the gradient of each slice would be as large as the whole.
        return list(x.unbind())

    def split(self, x: Array, lengths: Sequence[int]) -> Sequence[Array]:
        return list(x.split(list(lengths)))

    def padded(self, stacks: Sequence[Array], order: int) -> Array:
        return torch.cat([torch.nn.functional.pad(x, (0, order - x.shape[-1]) * 2) for x in stacks])

    def are_bare(self, arrays: Sequence[Array]) -> bool:
        return self.is_on_gpu() and self.has_values() and not any(map(self.is_tracked, arrays))

    def in_memory(self, x: Array) -> Array:
        if x.is_conj() or x.is_neg():
            x = x.resolve_conj().resolve_neg()
        return x.contiguous()

    def addresses(self, arrays: Sequence[Array]) -> list[int]:
        return [x.data_ptr() for x in arrays]

    def empty(self, shape: Shape, dtype: Any) -> Array:
        return self.model.new_empty(shape, dtype=dtype)

    def copied(self, x: Array) -> Array:
        return x.clone()

    def uploaded(self, table: Array) -> Array:
        return torch.from_numpy(table).pin_memory().to(self.model.device, non_blocking=True)

    @contextlib.contextmanager
    def on_stream(self, stream: Any) -> Iterator[None]:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr, self.model.device)):
            yield

    def carved(self, flat: Array, shapes: Sequence[Shape]) -> list[Array]:
        parts = zip(flat.split(list(map(math.prod, shapes))), shapes, strict=True)
        return [part if len(shape) == 1 else part.view(shape) for part, shape in parts]


def _is_traced(x: Array) -> bool:
    return torch.compiler.is_dynamo_compiling() or not is_unobserved(x)


def _solving_dtype(x: Array) -> Any:
    """As `solving_dtype`, which torch.compile cannot trace."""
    if x.dtype in _KEPT_DTYPES:
        return x.dtype
    return torch.float32 if x.is_floating_point() else torch.float64
