"""The derivative of a torch function at each eigenvalue."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch
from array_api_compat import torch as xp

from xlinalg._adapters.torch import private
from xlinalg._core.arrays import Array
from xlinalg._derivatives.matrix_function import slopes_from

# Other operations may couple the values, as softmax and cumsum do.
_ELEMENTWISE_NODE = re.compile(
    r"(Abs|Add|Clamp|ClampMax|ClampMin|Cos|Div|Exp|Expm1|Log|Log1P|Mul|Pow|Reciprocal|Relu|Rsqrt"
    r"|Sigmoid|Sin|Softplus|Sqrt|Tanh)Backward\d"
)


def slopes_of_one_operation(w: Any, mapped: Any) -> Array | None:
    """For a real elementwise operation on `w` and constants, such as `log`. None for any other.

    Its node is asked directly, in a fraction of the time that autograd's engine takes to start.
    """
    node = mapped.grad_fn
    if node is None or not _ELEMENTWISE_NODE.fullmatch(node.name()):
        return None
    edges = node.next_functions
    if edges[0] != (w.grad_fn, w.output_nr) or any(other is not None for other, _ in edges[1:]):
        return None
    if private.needs_autograd_engine(node, mapped, w):
        return None
    if mapped.dtype != w.dtype:
        return None
    slopes = node(torch.ones_like(mapped))
    slopes = slopes[0] if isinstance(slopes, tuple) else slopes
    if slopes is None:
        # Inside another backward pass, as when a checkpoint is recomputed, a node may give nothing.
        slopes = torch.autograd.grad(mapped, w, torch.ones_like(mapped), create_graph=True)[0]
    return slopes if slopes.dtype == w.dtype else None


def slopes_of_any_function(func: Callable[[Any], Any], w: Any, mapped: Any) -> tuple[Array, Array]:
    """A spectrum's `slopes` and `check`. `mapped` is what `func` gave for `w`."""
    if private.are_transforms_active() or not w.requires_grad:
        return slopes_by_transform(func, w)
    # Plain autograd also works inside a checkpoint, and for any Function that `func` calls.
    if not mapped.requires_grad:
        return torch.zeros_like(mapped), torch.zeros_like(mapped)

    def pull_back(seed: Any) -> Array:
        return torch.autograd.grad(mapped, w, seed, create_graph=True, materialize_grads=True)[0]

    # Handing so little work to the GPU's autograd thread would take longer than doing it.
    with torch.autograd.set_multithreading_enabled(False):
        return slopes_from(xp, pull_back, w, mapped)


def slopes_by_transform(func: Callable[[Any], Any], w: Any) -> tuple[Array, Array]:
    mapped, pull_back = torch.func.vjp(func, w)
    return slopes_from(xp, lambda seed: pull_back(seed)[0], w, mapped)
