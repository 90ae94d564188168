"""A product of GPU tensors in true single precision, whatever TF32 and autocast are set to.

Turning those off would affect other threads, and would not last into a compiled graph. Double
precision runs at a thirty-second of the speed, or less, on most cards.
"""

from __future__ import annotations

from typing import Any

import torch

from xlinalg._adapters.torch import direct, operator
from xlinalg._adapters.torch.functions import Function, nested_forward_mode, save
from xlinalg._core.arrays import Array
from xlinalg._derivatives import kernels


def unrounded_product(x: Any, y: Any) -> Array:
    """As ``x @ y``, for stacks of one dtype."""
    batch_shape = torch.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    return _Product.apply(*(factor.expand(*batch_shape, -1, -1) for factor in (x, y)))


def _as_factor(stack: Any) -> kernels.Factor:
    return kernels.Factor._make((stack.data_ptr(), *stack.stride(), int(stack.is_conj())))


class _Product(Function):  # type: ignore[misc]
    @staticmethod
    def forward(x: Any, y: Any) -> Array:
        return torch.ops.xlinalg.product(x, y)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        save(ctx, *inputs)

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, Any]:
        x, y = ctx.saved_tensors
        if cotangent is None:
            return None, None
        return (
            unrounded_product(cotangent, y.mH) if ctx.needs_input_grad[0] else None,
            unrounded_product(x.mH, cotangent) if ctx.needs_input_grad[1] else None,
        )

    @staticmethod
    def jvp(ctx: Any, dx: Any, dy: Any) -> Array:
        with nested_forward_mode(ctx) as (x, y):
            pairs = [(p, q) for p, q in ((dx, y), (x, dy)) if p is not None and q is not None]
            return sum(unrounded_product(*pair) for pair in pairs)

    @staticmethod
    def vmap(info: Any, in_dims: Any, x: Any, y: Any) -> tuple[Any, int]:
        return unrounded_product(*operator.batch_first(in_dims, x, y)), 0


def _run_fake(x: Any, y: Any) -> Array:
    return x.new_empty((*x.shape[:-1], y.shape[-1]))


def _run(x: Any, y: Any) -> Array:
    result = _run_fake(x, y)
    if x.numel() == 0 or y.numel() == 0:
        return result.zero_()
    stacks = [factor.reshape(-1, *factor.shape[-2:]) for factor in (x, y)]
    (batch, rows, depth), dtype = stacks[0].shape, direct.numpy_dtype(x.dtype)
    operands = kernels.Operands([_as_factor(stack) for stack in stacks], dtype, batch, rows)
    direct.on_gpu_of(x, kernels.tiled_product, operands, depth, y.shape[-1], result.data_ptr())
    return result


_LIBRARY = torch.library.Library("xlinalg", "FRAGMENT")
_LIBRARY.define("product(Tensor x, Tensor y) -> Tensor", tags=(torch.Tag.pt2_compliant_tag,))
_LIBRARY.impl("product", _run, "CUDA")
torch.library.register_fake("xlinalg::product", _run_fake, lib=_LIBRARY)
