"""The derivative of an elementwise torch function at each eigenvalue."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from xlinalg._adapters.torch import private
from xlinalg._core.arrays import Array


def slopes_of_one_operation(w: Any, mapped: Any) -> Array | None:
    """For a built-in real operation on `w` and constants, such as `log`. None for anything else.

    Its node is asked directly, in a fraction of the time that autograd's engine takes to start.
    """
    node = mapped.grad_fn
    if node is None or isinstance(node, torch.autograd.function.BackwardCFunction):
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
    # Inside another backward pass, as when a checkpoint is recomputed, a node may give nothing.
    return slopes if slopes is not None and slopes.dtype == w.dtype else None


def slopes_of_any_function(func: Callable[[Any], Any], w: Any, mapped: Any) -> Array:
    """`mapped` is what `func` gave for `w`."""
    if private.are_transforms_active() or not w.requires_grad:
        return slopes_by_transform(func, w)
    # Plain autograd also works inside a checkpoint, and for any Function that `func` calls.
    if not mapped.requires_grad:
        return torch.zeros_like(mapped)
    # Handing so little work to the GPU's autograd thread would take longer than doing it.
    with torch.autograd.set_multithreading_enabled(False):
        return _pull_back_ones(
            lambda seed: torch.autograd.grad(
                mapped, w, seed, create_graph=True, materialize_grads=True
            ),
            mapped,
        )


def slopes_by_transform(func: Callable[[Any], Any], w: Any) -> Array:
    mapped, pull_back = torch.func.vjp(func, w)
    return _pull_back_ones(pull_back, mapped)


def _pull_back_ones(pull_back: Callable[[Any], Any], mapped: Any) -> Array:
    ones = torch.ones_like(mapped)
    real = pull_back(ones)[0]
    return torch.complex(real, pull_back(1j * ones)[0]) if mapped.is_complex() else real
