"""Any other Array API array. It is seen as a NumPy or CuPy array through DLPack."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import array_api_compat
import numpy as np

from xlinalg._adapters import adapter_for, solve_natively
from xlinalg._backends.gpu.cupy_device import import_cupy
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, Layout
from xlinalg._engine.routing import Device

_DLPACK_GPUS = (2, 10, 13)  # CUDA, ROCm, CUDA managed memory


def solve(call: Call, *operands: Any) -> tuple[Array, ...]:
    return delegate(solve_natively, call, *operands)


def delegate(solver: Callable[..., Any], call: Call, *operands: Any) -> tuple[Array, ...]:
    model = next(x for x in operands if hasattr(x, "__array_namespace__"))
    xp, device = array_api_compat.array_namespace(model), array_api_compat.device(model)
    results = solver(call, *map(_view, operands))
    return tuple(xp.asarray(xp.from_dlpack(result), device=device) for result in results)


def locate(call: Call, *operands: Any) -> tuple[Device, Layout]:
    views = [_view(x) for x in operands]
    return adapter_for(*views[:2]).locate(call, *views)


def _view(operand: Any) -> Any:
    if isinstance(operand, np.ndarray) or not hasattr(operand, "__array_namespace__"):
        return operand
    if not hasattr(operand, "__dlpack__"):
        raise TypeError(
            f"{type(operand).__name__} arrays cannot share their memory through DLPack: "
            "convert them to a dense NumPy or CuPy array"
        )
    if operand.__dlpack_device__()[0] in _DLPACK_GPUS:
        return import_cupy().from_dlpack(operand)
    return np.from_dlpack(operand)
