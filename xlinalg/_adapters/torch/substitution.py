"""`Algebra.substitute`, as one operator: a tracer would unroll its loop over the rows."""

from __future__ import annotations

from typing import Any

import torch

from xlinalg._adapters.torch import operator
from xlinalg._adapters.torch.functions import Function, nested_forward_mode, save
from xlinalg._core.arrays import Array


def substitute(form: Any, factors: Any, sources: Any) -> Array:
    """Only `sources` is differentiated."""
    return _Substitute.apply(*torch.broadcast_tensors(form, factors, sources))


class _Substitute(Function):  # type: ignore[misc]
    @staticmethod
    def forward(form: Any, factors: Any, sources: Any) -> Array:
        return torch.ops.xlinalg.substitute(form, factors, sources)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        save(ctx, *inputs[:2])

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, ...]:
        if cotangent is None:
            return None, None, None
        form, factors = ctx.saved_tensors
        backwards = substitute(form.mH.flip(-2, -1), factors.conj().flip(-2), cotangent.flip(-2))
        return None, None, backwards.flip(-2)

    @staticmethod
    def jvp(ctx: Any, dform: Any, dfactors: Any, dsources: Any) -> Array:
        with nested_forward_mode(ctx) as (form, factors):
            return substitute(form, factors, dsources)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *operands: Any) -> tuple[Any, int]:
        return substitute(*operator.batch_first(in_dims, *operands)), 0


def _run_fake(form: Any, factors: Any, sources: Any) -> Array:
    return sources.new_empty(sources.shape)


def _run(form: Any, factors: Any, sources: Any) -> Array:
    if not factors.is_cpu:
        return _by_rows(form, factors, sources)
    # Few matrices of a stack have any work. On a GPU, finding them would mean a wait.
    solution, needy = sources.new_zeros(sources.shape), (factors != 0).flatten(-2).any(-1)
    solution[needy] = _by_rows(form[needy], factors[needy], sources[needy])
    return solution


def _by_rows(form: Any, factors: Any, sources: Any) -> Array:
    solution = sources.new_zeros(sources.shape)
    for j in reversed(range(form.shape[-1])):
        # Not a matrix product, which TF32 would round.
        known = (form[..., j, j + 1 :, None] * solution[..., j + 1 :, :]).sum(-2)
        solution[..., j, :] = (sources[..., j, :] + known) * factors[..., j, :]
    return solution


_LIBRARY = torch.library.Library("xlinalg", "FRAGMENT")
_LIBRARY.define(
    "substitute(Tensor form, Tensor factors, Tensor sources) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag,),
)
_LIBRARY.impl("substitute", _run, "CompositeExplicitAutograd")
torch.library.register_fake("xlinalg::substitute", _run_fake, lib=_LIBRARY)
