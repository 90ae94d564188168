"""Hands the derivatives of `funmh` and `funm` to torch."""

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


def recompose(
    a: Any, w: Any, v: Any, mapped: Any, func: Callable[[Any], Any], inverse: Any
) -> Array:
    if not is_tracked(w):
        return function_value(v, mapped, inverse)
    is_plain = inverse is None and is_unobserved(w) and not private.may_have_tangents()
    slopes = elementwise.slopes_of_one_operation(w, mapped) if is_plain else None
    if slopes is not None:
        return _recompose_whole(in_dtype(a, v.dtype), Spectrum(w, v, mapped, slopes))
    slopes, check = elementwise.slopes_of_any_function(func, w, mapped)
    return recompose_with_slopes(a, Spectrum(w, v, mapped, slopes, check, inverse))


def recompose_with_slopes(a: Any, spectrum: Spectrum) -> Array:
    w, v, mapped, _, _, inverse = spectrum
    if private.is_exporting():
        return torch.ops.xlinalg.compose(v, mapped, inverse)
    if not is_tracked(w):
        return function_value(v, mapped, inverse)
    return _Recompose.apply(in_dtype(a, v.dtype), *spectrum)


def _compose(v: Any, mapped: Any, inverse: Any = None) -> Array:
    # A view, which a product of stacks is, could not be changed in place by a Function's caller.
    return function_value(v, mapped, inverse).detach()


class _Recompose(Function):  # type: ignore[misc]
    """V diag(mapped) V^-1, whose first derivative goes to `a` and `mapped`, bypassing V."""

    @staticmethod
    def forward(
        a: Any, w: Any, v: Any, mapped: Any, slopes: Any, check: Any, inverse: Any
    ) -> Array:
        return _compose(v, mapped, inverse)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        save(ctx, *inputs[1:])

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, ...]:
        if cotangent is None:
            return (None,) * 7
        spectrum = Spectrum(*ctx.saved_tensors)
        for_a, for_mapped = function_vjp(spectrum, cotangent)
        return for_a, None, None, for_mapped, None, None, None

    @staticmethod
    def jvp(ctx: Any, da: Any, dw: Any, dv: Any, dmapped: Any, *others: Any) -> Array:
        with nested_forward_mode(ctx) as saved:
            return matrix_function.jvp(ALGEBRA, Spectrum(*saved), da, dmapped)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *operands: Any) -> tuple[Any, int]:
        def stacked(x: Any, dim: int | None) -> Any:
            if dim is not None:
                return x.movedim(dim, 0)
            return x if x is None else x.expand(info.batch_size, *x.shape)

        return _Recompose.apply(*map(stacked, operands, in_dims)), 0


class _RecomposeWhole(Function):  # type: ignore[misc]
    """As `_Recompose`, for plain reverse mode and an elementwise function without parameters.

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


_recompose_whole = private.bare_apply(_RecomposeWhole)


class _ComposeExported(Function):  # type: ignore[misc]
    """An exported program cannot hold the slopes, without which the derivative would be wrong."""

    @staticmethod
    def forward(ctx: Any, v: Any, mapped: Any, inverse: Any = None) -> Array:
        ctx.function = "funmh" if inverse is None else "funm"
        return _compose(v, mapped, inverse)

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> Any:
        raise NotImplementedError(
            f"{ctx.function} has no derivative in an exported program: use torch.compile"
        )


_LIBRARY = torch.library.Library("xlinalg", "FRAGMENT")
_LIBRARY.define("compose(Tensor v, Tensor mapped, Tensor? inverse=None) -> Tensor")
_LIBRARY.impl("compose", _ComposeExported.apply, "CompositeImplicitAutograd")
