"""Hands the formulas of `_derivatives` to torch's reverse mode, forward mode and `torch.func`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd import forward_ad

from xlinalg import _derivatives
from xlinalg._adapters.torch import direct, operator
from xlinalg._adapters.torch.algebra import ALGEBRA, function_vjp
from xlinalg._adapters.torch.watchers import is_tracked
from xlinalg._derivatives import Point, matrix_function
from xlinalg._problem import Array, Problem

_Function: Any = torch.autograd.Function


def solve(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    if is_tracked(a) or (b is not None and is_tracked(b)):
        return _solve_tracked(problem, a, b)
    return operator.solve(problem, a, b)


def _solve_tracked(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    dtype = direct.torch_dtype(operator.layout_of(problem, a, b).task.dtype)
    # A string, because torch.func would take a tuple apart.
    full = _Solve.apply(a.to(dtype), None if b is None else b.to(dtype), operator.encode(problem))
    return tuple(result.contiguous() for result in _derivatives.narrow(problem, full))


class _Solve(_Function):  # type: ignore[misc]
    """The widened problem's results, with the derivatives that `problem` needs."""

    @staticmethod
    def forward(a: Any, b: Any, problem: str) -> tuple[Array, ...]:
        return operator.solve(_derivatives.widen(operator.decode(problem)), a, b)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        a, b, problem = inputs
        ctx.problem = operator.decode(problem)
        if not _derivatives.reads_operands(ctx.problem):
            a = b = None
        _save(ctx, a, b, *output)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        a, b, *results = ctx.saved_tensors
        point = Point(ctx.problem, a, b, tuple(results))
        return *_derivatives.vjp(ALGEBRA, point, cotangents), None

    @staticmethod
    def jvp(ctx: Any, da: Any, db: Any, _: None) -> tuple[Array, ...]:
        with _nested_forward_mode(ctx) as (a, b, *results):
            return _derivatives.jvp(ALGEBRA, Point(ctx.problem, a, b, tuple(results)), da, db)

    @staticmethod
    def vmap(info: Any, in_dims: Any, a: Any, b: Any, problem: str) -> tuple[Any, Any]:
        results = _Solve.apply(*operator.batch_first(in_dims, a, b), problem)
        return results, (0,) * len(results)


def recompose(a: Any, w: Any, v: Any, mapped: Any, slopes: Any) -> Array:
    if slopes is None or not is_tracked(w):
        return matrix_function.compose(ALGEBRA, v, mapped)
    return _Recompose.apply(a.to(v.dtype), w, v, mapped, slopes)


class _Recompose(_Function):  # type: ignore[misc]
    """V diag(mapped) V^H, whose first derivative goes to `a` and `mapped`, bypassing V."""

    @staticmethod
    def forward(a: Any, w: Any, v: Any, mapped: Any, slopes: Any) -> Array:
        # A view, which a product of stacks is, could not be changed in place by the caller.
        return matrix_function.compose(ALGEBRA, v, mapped).detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _save(ctx, *inputs[1:])

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, ...]:
        if cotangent is None:
            return (None,) * 5
        spectrum = matrix_function.Spectrum(*ctx.saved_tensors)
        for_a, for_mapped = function_vjp(spectrum, cotangent)
        return for_a, None, None, for_mapped, None

    @staticmethod
    def jvp(ctx: Any, da: Any, dw: Any, dv: Any, dmapped: Any, dslopes: Any) -> Array:
        with _nested_forward_mode(ctx) as saved:
            return matrix_function.jvp(ALGEBRA, matrix_function.Spectrum(*saved), da, dmapped)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *operands: Any) -> tuple[Any, int]:
        stacks = [
            x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)
            for x, dim in zip(operands, in_dims, strict=True)
        ]
        return _Recompose.apply(*stacks), 0


def slopes(func: Callable[[Any], Any], w: Any, mapped: Any) -> Array:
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


def _save(ctx: Any, *tensors: Any) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


@contextlib.contextmanager
def _nested_forward_mode(ctx: Any) -> Iterator[list[Any]]:
    """The saved tensors, in a context where outer levels of forward mode see the work.

    torch turns forward mode off inside `jvp`, which would make `jacfwd(jacfwd(f))` drop terms.
    """
    with forward_ad._set_fwd_grad_enabled(True):
        yield [x if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]


operator.register_autograd(_solve_tracked)
