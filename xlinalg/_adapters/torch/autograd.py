"""Hands a solve's derivatives to torch's reverse mode, forward mode and `torch.func`."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from xlinalg._adapters.torch import direct, operator, private
from xlinalg._adapters.torch.algebra import ALGEBRA
from xlinalg._adapters.torch.functions import Function, nested_forward_mode, save
from xlinalg._adapters.torch.watchers import is_tracked, is_unobserved
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._core.decomposition import Derivatives, Point, decomposition_of
from xlinalg._core.encoding import decode, encode


def solve(call: Call, *operands: Any) -> tuple[Array, ...]:
    if any(map(is_tracked, operands)):
        return _solve_tracked(call, *operands)
    return operator.solve(call, *operands)


def in_dtype(tensor: Any, dtype: Any) -> Any:
    """As `tensor.to`, which is slow to find that it has nothing to do."""
    return tensor if tensor.dtype is dtype else tensor.to(dtype)


class _Rules(NamedTuple):
    derivatives: Derivatives
    widened: Call
    reads_operands: bool


@functools.lru_cache(maxsize=256)
def _rules_for(call: Call) -> _Rules:
    rules = decomposition_of(call).derivatives
    return _Rules(rules, rules.widen(call), rules.reads_operands(call))


def _solve_tracked(call: Call, *given: Any) -> tuple[Array, ...]:
    is_plain = all(map(is_unobserved, given))
    layout = (direct if is_plain else operator).layout_of(call, given)
    dtype = direct.torch_dtype(layout.task.dtype)
    operands = [in_dtype(x, dtype) for x in given]
    rules, _, reads_operands = _rules_for(call)
    if len(operands) == 1 and reads_operands:
        # As with torch's own solvers, the caller may change the matrix before the backward pass.
        operands = [operands[0].clone()]
    # A string for torch.func, which would take a tuple apart.
    full = _apply(call, *operands) if is_plain else _SolveObserved.apply(encode(call), *operands)
    return tuple([result.contiguous() for result in rules.narrow(call, full)])


class _Solve(Function):  # type: ignore[misc]
    """The widened call's results, with the derivatives that `call` needs."""

    @staticmethod
    def forward(ctx: Any, call: Call, *operands: Any) -> tuple[Array, ...]:
        results = direct.solve(_rules_for(call).widened, *operands)
        _save_point(ctx, call, operands, results)
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        point = _point(ctx, ctx.saved_tensors)
        return None, *decomposition_of(ctx.call).derivatives.vjp(ALGEBRA, point, cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Array, ...]:
        with nested_forward_mode(ctx) as saved:
            return decomposition_of(ctx.call).derivatives.jvp(ALGEBRA, _point(ctx, saved), tangents)


_apply = private.bare_apply(_Solve)


class _SolveObserved(Function):  # type: ignore[misc]
    """`_Solve` in the form that `torch.func` needs, whose signature torch inspects at each call."""

    @staticmethod
    def forward(text: str, *operands: Any) -> tuple[Array, ...]:
        call = decode(text)
        return operator.solve(_rules_for(call).widened, *operands)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _save_point(ctx, decode(inputs[0]), inputs[1:], output)

    backward = staticmethod(_Solve.backward)
    jvp = staticmethod(_Solve.jvp)

    @staticmethod
    def vmap(info: Any, in_dims: Any, text: str, *operands: Any) -> tuple[Any, Any]:
        results = _SolveObserved.apply(text, *operator.batch_first(in_dims[1:], *operands))
        return results, (0,) * len(results)


def _save_point(
    ctx: Any, call: Call, operands: tuple[Any, ...], results: tuple[Array, ...]
) -> None:
    ctx.call, ctx.operand_count = call, len(operands)
    if not _rules_for(call).reads_operands:
        operands = (None,) * len(operands)
    save(ctx, *operands, *results)


def _point(ctx: Any, saved: Any) -> Point:
    return Point(ctx.call, tuple(saved[: ctx.operand_count]), tuple(saved[ctx.operand_count :]))


operator.register_autograd(_solve_tracked)
