"""The calls that Dynamo records whole, since it cannot trace a Function that has a `jvp`.

They may take only tensors and constants. torch's later stages trace through them.
"""

from __future__ import annotations

from typing import Any

import torch

from xlinalg._adapters.torch import autograd, function
from xlinalg._adapters.torch.algebra import ALGEBRA
from xlinalg._core.arrays import Array
from xlinalg._core.call import DECOMPOSITIONS, Call


def solve(
    operands: list[Any], name: str, options: tuple[Any, ...], *common: Any
) -> tuple[Array, ...]:
    call = Call(name, DECOMPOSITIONS[name].options(*_constant(options)), *common)
    return autograd.solve(call, *operands)


def recompose(a: Any, w: Any, v: Any, mapped: Any, slopes: Any) -> Array:
    return function.recompose_with_slopes(a, w, v, mapped, slopes)


def matmul(x: Any, y: Any) -> Array:
    return ALGEBRA.matmul(x, y)


def _constant(field: Any) -> Any:
    """Dynamo makes a number symbolic once it has seen it change."""
    if isinstance(field, list | tuple):
        return tuple(map(_constant, field))
    if isinstance(field, torch.SymFloat):
        return float(field)
    return int(field) if isinstance(field, torch.SymInt) else field


torch.compiler.allow_in_graph([solve, recompose, matmul])
