"""Any other Array API array. It is seen as a NumPy or CuPy array through DLPack."""

from __future__ import annotations

from typing import Any

import array_api_compat
import numpy as np

from xlinalg._adapters import adapter_for
from xlinalg._gpu.cupy_device import import_cupy
from xlinalg._problem import Array, Layout, Problem
from xlinalg._routes import Device

_DLPACK_GPUS = (2, 10, 13)  # CUDA, ROCm, CUDA managed memory


def solve(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    model = a if hasattr(a, "__array_namespace__") else b
    xp, device = array_api_compat.array_namespace(model), array_api_compat.device(model)
    a, b = _view(a), _view(b)
    results = adapter_for(a, b).solve(problem, a, b)
    return tuple(xp.asarray(xp.from_dlpack(result), device=device) for result in results)


def locate(problem: Problem, a: Any, b: Any) -> tuple[Device, Layout]:
    a, b = _view(a), _view(b)
    return adapter_for(a, b).locate(problem, a, b)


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
