"""torch tensors, on the CPU and on CUDA and ROCm GPUs.

A call takes the shortest way that serves it: `direct` when nobody watches, `operator` under tracers
and for tensors without ordinary memory, and `autograd` when a derivative may be asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from array_api_compat import torch as xp

from xlinalg._core.support import require_version

# Before the modules below use what an older torch lacks.
require_version(torch)

from xlinalg._adapters.numpy import for_transfer
from xlinalg._adapters.torch import autograd, direct, elementwise, function, private
from xlinalg._adapters.torch.watchers import is_unobserved
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, Layout
from xlinalg._engine.routing import Device

__all__ = ["locate", "on_gpu", "recompose", "solve", "xp"]


def solve(call: Call, *given: Any) -> tuple[Array, ...]:
    operands = _as_operands(given)
    if torch.compiler.is_dynamo_compiling():
        # Dynamo runs an import statement for real, so only those who compile load it.
        from xlinalg._adapters.torch import compiled

        return tuple(compiled.solve(list(operands), call.name, tuple(call.options), *call[2:]))
    return autograd.solve(call, *operands)


def locate(call: Call, *given: Any) -> tuple[Device, Layout]:
    operands = _as_operands(given)
    return direct.device_of(operands[0]), direct.layout_of(call, operands)


def on_gpu(tensor: Any, function: Callable[[Any, Array], Any]) -> Any:
    if torch.compiler.is_dynamo_compiling() or not (tensor.is_cuda and is_unobserved(tensor)):
        return None
    return direct.on_gpu_of(tensor, lambda device: function(device, direct.as_cupy(device, tensor)))


def recompose(
    a: Any, w: Any, v: Any, mapped: Any, func: Callable[[Any], Any], inverse: Any = None
) -> Array:
    """V diag(mapped) V^-1, differentiable as func(A). Without an inverse, V is unitary."""
    if private.is_exporting():
        return torch.ops.xlinalg.compose(v, mapped, inverse)
    if torch.compiler.is_dynamo_compiling():
        from xlinalg._adapters.torch import compiled

        slopes, check = elementwise.slopes_by_transform(func, w)
        return compiled.recompose(a, w, v, mapped, slopes, check, inverse)
    return function.recompose(a, w, v, mapped, func, inverse)


def _as_operands(given: Sequence[Any]) -> Sequence[Any]:
    if len(given) == 1:
        return (_dense(given[0]),)
    model = given[0] if isinstance(given[0], torch.Tensor) else given[1]
    operands = [_dense(_as_tensor(x, model)) for x in given]
    a, b = operands[:2]
    if a.device != b.device:
        raise ValueError(f"a and b must be on one device, got {a.device} and {b.device}")
    return operands


def _as_tensor(operand: Any, model: Any) -> Any:
    if isinstance(operand, torch.Tensor):
        return operand
    # Dynamo's own NumPy has neither masks nor byte orders.
    operand = np.array(operand) if torch.compiler.is_dynamo_compiling() else for_transfer(operand)
    return torch.as_tensor(operand, device=model.device)


def _dense(tensor: Any) -> Any:
    if tensor.is_nested:
        raise TypeError("nested tensors are not supported: pass `.unbind()` to xlinalg.foreach")
    if tensor.layout != torch.strided:
        raise TypeError(
            f"tensors of layout {tensor.layout} are not supported: pass `.to_dense()`, or use "
            "torch.lobpcg for a few eigenvalues of a sparse matrix"
        )
    return tensor
