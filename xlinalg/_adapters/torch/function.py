"""Hands the derivatives of `funmh` to torch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from xlinalg._adapters.torch import elementwise, private
from xlinalg._adapters.torch.algebra import ALGEBRA, function_value, function_vjp
from xlinalg._adapters.torch.autograd import in_dtype
from xlinalg._adapters.torch.functions import Function, nested_forward_mode, save
from xlinalg._adapters.torch.watchers import is_tracked, is_unobserved
from xlinalg._core.arrays import Array
from xlinalg._derivatives import matrix_function
from xlinalg._derivatives.matrix_function import Spectrum


def recompose(a: Any, w: Any, v: Any, mapped: Any, func: Callable[[Any], Any]) -> Array:
    if not is_tracked(w):
        return function_value(v, mapped)
    is_plain = is_unobserved(w) and not private.may_have_tangents()
    slopes = elementwise.slopes_of_one_operation(w, mapped) if is_plain else None
    if slopes is None:
        slopes = elementwise.slopes_of_any_function(func, w, mapped)
        if not is_plain or is_tracked(func(w.detach())):
            return recompose_with_slopes(a, w, v, mapped, slopes)
    return _RecomposeWhole.apply(in_dtype(a, v.dtype), Spectrum(w, v, mapped, slopes))


def recompose_with_slopes(a: Any, w: Any, v: Any, mapped: Any, slopes: Any) -> Array:
    if private.is_exporting():
        return torch.ops.xlinalg.compose(v, mapped)
    if not is_tracked(w):
        return function_value(v, mapped)
    return _Recompose.apply(in_dtype(a, v.dtype), w, v, mapped, slopes)


def _compose(v: Any, mapped: Any) -> Array:
    # A view, which a product of stacks is, could not be changed in place by a Function's caller.
    return function_value(v, mapped).detach()


class _Recompose(Function):  # type: ignore[misc]
    """V diag(mapped) V^H, whose first derivative goes to `a` and `mapped`, bypassing V."""

    @staticmethod
    def forward(a: Any, w: Any, v: Any, mapped: Any, slopes: Any) -> Array:
        return _compose(v, mapped)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        save(ctx, *inputs[1:])

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, ...]:
        if cotangent is None:
            return (None,) * 5
        spectrum = Spectrum(*ctx.saved_tensors)
        for_a, for_mapped = function_vjp(spectrum, cotangent)
        return for_a, None, None, for_mapped, None

    @staticmethod
    def jvp(ctx: Any, da: Any, dw: Any, dv: Any, dmapped: Any, dslopes: Any) -> Array:
        with nested_forward_mode(ctx) as saved:
            return matrix_function.jvp(ALGEBRA, Spectrum(*saved), da, dmapped)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *operands: Any) -> tuple[Any, int]:
        stacks = [
            x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)
            for x, dim in zip(operands, in_dims, strict=True)
        ]
        return _Recompose.apply(*stacks), 0


class _RecomposeWhole(Function):  # type: ignore[misc]
    """As `_Recompose`, for plain reverse mode and a function without tracked parameters.

    The whole gradient goes straight to `a`. That spares a visit to the solve's node, which costs
    hundreds of microseconds on a GPU's autograd thread. The saved spectrum keeps its own history,
    for second derivatives.
    """

    @staticmethod
    def forward(ctx: Any, a: Any, spectrum: Spectrum) -> Array:
        ctx.save_for_backward(*spectrum)
        return _compose(spectrum.v, spectrum.mapped)

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, ...]:
        return function_vjp(Spectrum(*ctx.saved_tensors), cotangent, whole=True)


class _ComposeExported(Function):  # type: ignore[misc]
    """An exported program cannot hold the slopes, without which the derivative would be wrong."""

    @staticmethod
    def forward(ctx: Any, v: Any, mapped: Any) -> Array:
        return _compose(v, mapped)

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> Any:
        raise NotImplementedError(
            "funmh has no derivative in an exported program: use torch.compile"
        )


_LIBRARY = torch.library.Library("xlinalg", "FRAGMENT")
_LIBRARY.define("compose(Tensor v, Tensor mapped) -> Tensor")
_LIBRARY.impl("compose", _ComposeExported.apply, "CompositeImplicitAutograd")
