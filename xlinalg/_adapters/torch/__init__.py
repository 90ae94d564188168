"""torch tensors, on the CPU and on CUDA and ROCm GPUs.

A call takes the shortest way that serves it: `direct` when nobody watches, `operator` under tracers
and for tensors without ordinary memory, and `autograd` when a derivative may be asked for.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from array_api_compat import torch as xp

from xlinalg._support import require_version

# Before the modules below use what an older torch lacks.
require_version(torch)

from xlinalg._adapters.eager import for_transfer
from xlinalg._adapters.torch import autograd, direct, elementwise, function
from xlinalg._adapters.torch.watchers import is_unobserved
from xlinalg._problem import Array, Layout, Problem
from xlinalg._routes import Device

__all__ = ["common_slice", "locate", "recompose", "solve", "xp"]


def solve(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    a, b = _as_operands(a, b)
    if torch.compiler.is_dynamo_compiling():
        # Dynamo runs an import statement for real, so only those who compile load it.
        from xlinalg._adapters.torch import compiled

        return tuple(compiled.solve(a, b, *problem))
    return autograd.solve(problem, a, b)


def locate(problem: Problem, a: Any, b: Any) -> tuple[Device, Layout]:
    a, b = _as_operands(a, b)
    return direct.device_of(a), direct.layout_of(problem, a, b)


def common_slice(values: Any, bounds: tuple[float, float]) -> slice | None:
    if torch.compiler.is_dynamo_compiling() or not (values.is_cuda and is_unobserved(values)):
        return None
    return direct.common_slice(values, bounds)


def recompose(a: Any, w: Any, v: Any, mapped: Any, func: Callable[[Any], Any]) -> Array:
    """V diag(mapped) V^H, differentiable as func(A)."""
    # Some versions of Dynamo take `is_exporting()` for true whenever they compile.
    if getattr(torch.compiler, "_is_exporting_flag", False):
        return torch.ops.xlinalg.compose(v, mapped)
    if torch.compiler.is_dynamo_compiling():
        from xlinalg._adapters.torch import compiled

        return compiled.recompose(a, w, v, mapped, elementwise.slopes_by_transform(func, w))
    return function.recompose(a, w, v, mapped, func)


def _as_operands(a: Any, b: Any) -> tuple[Any, Any]:
    if b is None:
        return _dense(a), None
    model = a if isinstance(a, torch.Tensor) else b
    a, b = _dense(_as_tensor(a, model)), _dense(_as_tensor(b, model))
    if a.device != b.device:
        raise ValueError(f"a and b must be on one device, got {a.device} and {b.device}")
    return a, b


def _as_tensor(operand: Any, model: Any) -> Any:
    if isinstance(operand, torch.Tensor):
        return operand
    # Dynamo's own NumPy has neither masks nor byte orders.
    operand = np.array(operand) if torch.compiler.is_dynamo_compiling() else for_transfer(operand)
    return torch.as_tensor(operand, device=model.device)


def _dense(tensor: Any) -> Any:
    if tensor.is_nested:
        raise TypeError("nested tensors are not supported: solve each of `.unbind()` in turn")
    if tensor.layout != torch.strided:
        raise TypeError(
            f"tensors of layout {tensor.layout} are not supported: pass `.to_dense()`, or use "
            "torch.lobpcg for a few eigenvalues of a sparse matrix"
        )
    return tensor
