"""Hands the derivatives of `funmh` to torch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from xlinalg._adapters.torch.algebra import ALGEBRA, function_vjp
from xlinalg._adapters.torch.autograd import Function, nested_forward_mode, save
from xlinalg._adapters.torch.watchers import is_tracked, is_unobserved
from xlinalg._derivatives import matrix_function
from xlinalg._problem import Array


def recompose(a: Any, w: Any, v: Any, mapped: Any, func: Callable[[Any], Any]) -> Array:
    if not is_tracked(w):
        return matrix_function.compose(ALGEBRA, v, mapped)
    spectrum = matrix_function.Spectrum(w, v, mapped, _slopes(func, w, mapped))
    if is_unobserved(w) and forward_ad._current_level < 0 and not is_tracked(func(w.detach())):
        return _RecomposeWhole.apply(a.to(v.dtype), spectrum)
    return recompose_with_slopes(a, *spectrum)


def recompose_with_slopes(a: Any, w: Any, v: Any, mapped: Any, slopes: Any) -> Array:
    if not is_tracked(w):
        return matrix_function.compose(ALGEBRA, v, mapped)
    return _Recompose.apply(a.to(v.dtype), w, v, mapped, slopes)


def _compose(v: Any, mapped: Any) -> Array:
    # A view, which a product of stacks is, could not be changed in place by a Function's caller.
    return matrix_function.compose(ALGEBRA, v, mapped).detach()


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
        spectrum = matrix_function.Spectrum(*ctx.saved_tensors)
        for_a, for_mapped = function_vjp(spectrum, cotangent)
        return for_a, None, None, for_mapped, None

    @staticmethod
    def jvp(ctx: Any, da: Any, dw: Any, dv: Any, dmapped: Any, dslopes: Any) -> Array:
        with nested_forward_mode(ctx) as saved:
            return matrix_function.jvp(ALGEBRA, matrix_function.Spectrum(*saved), da, dmapped)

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
    def forward(ctx: Any, a: Any, spectrum: matrix_function.Spectrum) -> Array:
        ctx.save_for_backward(*spectrum)
        return _compose(spectrum.v, spectrum.mapped)

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, ...]:
        return function_vjp(matrix_function.Spectrum(*ctx.saved_tensors), cotangent, whole=True)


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


def _slopes(func: Callable[[Any], Any], w: Any, mapped: Any) -> Array:
    """The derivative of an elementwise function at `w`, where it gave `mapped`."""
    if torch._C._are_functorch_transforms_active() or not w.requires_grad:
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


_LIBRARY = torch.library.Library("xlinalg", "FRAGMENT")
_LIBRARY.define("compose(Tensor v, Tensor mapped) -> Tensor")
_LIBRARY.impl("compose", _ComposeExported.apply, "CompositeImplicitAutograd")
