"""Hands a solve's derivatives to torch's reverse mode, forward mode and `torch.func`."""

from __future__ import annotations

from typing import Any

from xlinalg import _derivatives
from xlinalg._adapters.torch import direct, operator
from xlinalg._adapters.torch.algebra import ALGEBRA
from xlinalg._adapters.torch.functions import Function, nested_forward_mode, save
from xlinalg._adapters.torch.watchers import are_unobserved, is_tracked
from xlinalg._derivatives import Point
from xlinalg._problem import Array, Problem


def solve(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    if is_tracked(a) or (b is not None and is_tracked(b)):
        return _solve_tracked(problem, a, b)
    return operator.solve(problem, a, b)


def in_dtype(tensor: Any, dtype: Any) -> Any:
    """As `tensor.to`, which is slow to find that it has nothing to do."""
    return tensor if tensor is None or tensor.dtype is dtype else tensor.to(dtype)


def _solve_tracked(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    is_plain = are_unobserved(a, b)
    layout = (direct if is_plain else operator).layout_of(problem, a, b)
    dtype = direct.torch_dtype(layout.task.dtype)
    a, b = in_dtype(a, dtype), in_dtype(b, dtype)
    if is_plain:
        full = _Solve.apply(a, b, problem)
    else:
        # A string, because torch.func would take a tuple apart.
        full = _SolveObserved.apply(a, b, operator.encode(problem))
    return tuple([result.contiguous() for result in _derivatives.narrow(problem, full)])


class _Solve(Function):  # type: ignore[misc]
    """The widened problem's results, with the derivatives that `problem` needs."""

    @staticmethod
    def forward(ctx: Any, a: Any, b: Any, problem: Problem) -> tuple[Array, ...]:
        results = direct.solve(_derivatives.widen(problem), a, b)
        _save_point(ctx, problem, a, b, results)
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        a, b, *results = ctx.saved_tensors
        point = Point(ctx.problem, a, b, tuple(results))
        return *_derivatives.vjp(ALGEBRA, point, cotangents), None

    @staticmethod
    def jvp(ctx: Any, da: Any, db: Any, _: None) -> tuple[Array, ...]:
        with nested_forward_mode(ctx) as (a, b, *results):
            return _derivatives.jvp(ALGEBRA, Point(ctx.problem, a, b, tuple(results)), da, db)


class _SolveObserved(Function):  # type: ignore[misc]
    """`_Solve` in the form that `torch.func` needs, whose signature torch inspects at each call."""

    @staticmethod
    def forward(a: Any, b: Any, problem: str) -> tuple[Array, ...]:
        return operator.solve(_derivatives.widen(operator.decode(problem)), a, b)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        a, b, problem = inputs
        _save_point(ctx, operator.decode(problem), a, b, output)

    backward = staticmethod(_Solve.backward)
    jvp = staticmethod(_Solve.jvp)

    @staticmethod
    def vmap(info: Any, in_dims: Any, a: Any, b: Any, problem: str) -> tuple[Any, Any]:
        results = _SolveObserved.apply(*operator.batch_first(in_dims, a, b), problem)
        return results, (0,) * len(results)


def _save_point(ctx: Any, problem: Problem, a: Any, b: Any, results: tuple[Array, ...]) -> None:
    ctx.problem = problem
    if not _derivatives.reads_operands(problem):
        a = b = None
    save(ctx, a, b, *results)


operator.register_autograd(_solve_tracked)
