"""The operator `xlinalg::solve`, which is what tracers and tensor subclasses see of a solve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from xlinalg._adapters.torch import direct, private
from xlinalg._adapters.torch.watchers import is_tracked_here, is_unobserved
from xlinalg._core.arrays import SMALL_ORDER, Array
from xlinalg._core.call import Call, Layout, describe
from xlinalg._core.encoding import decode, encode

_LIBRARY = torch.library.Library("xlinalg", "DEF")
# Exported programs store these arguments by name, so a new one comes last and has a default.
_SIGNATURE = "(Tensor a, Tensor? b, str problem, Tensor? c=None) -> Tensor[]"
# The tag keeps Inductor from capturing a call that waits for the GPU.
WAITS = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()
_LIBRARY.define(f"solve{_SIGNATURE}", tags=(torch.Tag.pt2_compliant_tag, *WAITS))
_LIBRARY.define(f"solve.queued{_SIGNATURE}", tags=(torch.Tag.pt2_compliant_tag,))
_OVERLOADS = ("solve", "solve.queued")


def solve(call: Call, *operands: Any) -> tuple[Array, ...]:
    """Solve through the operator if anything would notice, and otherwise spare its cost."""
    if all(map(is_unobserved, operands)):
        return direct.solve(call, *operands)
    a, b, c = (*operands, None, None)[:3]
    return tuple(overload_for(call, a)(a, b, encode(call), c))


def overload_for(call: Call, a: Any) -> Any:
    """`queued` for the calls that are sure never to wait for the GPU, whatever the stack's size."""
    on_own_kernels = (
        a.ndim >= 2
        and a.shape[-2] <= SMALL_ORDER
        and a.shape[-1] <= SMALL_ORDER
        and not (call.route or call.device or call.progress)
    )
    overloads = torch.ops.xlinalg.solve
    return overloads.queued if on_own_kernels and call.errors == "nan" else overloads.default


def layout_of(call: Call, operands: Sequence[Any]) -> Layout:
    """As `direct.layout_of`, for shapes that may be symbolic.

    Those cannot be hashed, and broadcasting them in NumPy would fix the size of the stack. So the
    checks see one matrix of each operand, and the batch shape is put in front afterwards.
    """
    if all(isinstance(size, int) for x in operands for size in x.shape):
        return direct.layout_of(call, operands)
    shapes = tuple(tuple(map(int, x.shape[-2:])) for x in operands)
    single = describe(call, shapes, tuple(direct.dtype_name(x.dtype) for x in operands))
    batch_shape = tuple(torch.broadcast_shapes(*(x.shape[:-2] for x in operands)))
    outputs = tuple(out._replace(shape=(*batch_shape, *out.shape)) for out in single.outputs)
    return single._replace(batch_shape=batch_shape, outputs=outputs)


def batch_first(in_dims: Any, *operands: Any) -> list[Any]:
    """Operands under `vmap` as plain stacks that broadcast, with the mapped axis in front."""
    pairs = list(zip(operands, in_dims, strict=False))
    ranks = [x.ndim - (dim is not None) for x, dim in pairs if x is not None]
    if min(ranks) < 2:
        raise ValueError("expected square or rectangular matrices inside vmap, got fewer axes")
    stacks = []
    for x, dim in pairs:
        if dim is not None:
            x = x.movedim(dim, 0)
            x = x[(slice(None), *[None] * (max(ranks) + 1 - x.ndim))]
        stacks.append(x)
    return stacks


def register_autograd(solve_tracked: Callable[..., tuple[Array, ...]]) -> None:
    """Give the bare operator, as an exported program holds it, its derivatives.

    torch.library.register_autograd would make forward mode silently return zero.
    """

    def kernel(a: Any, b: Any, text: str, c: Any = None) -> list[Array]:
        call, operands = decode(text), _present(a, b, c)
        if any(map(is_tracked_here, operands)):
            return list(solve_tracked(call, *operands))
        with private.below_autograd():
            return list(overload_for(call, a)(a, b, text, c))

    for name in _OVERLOADS:
        _LIBRARY.impl(name, kernel, "Autograd")


def _present(*operands: Any) -> list[Any]:
    return [x for x in operands if x is not None]


def _run(a: Any, b: Any, text: str, c: Any = None) -> list[Array]:
    return list(direct.solve(decode(text), *_present(a, b, c)))


def _run_fake(a: Any, b: Any, text: str, c: Any = None) -> list[Array]:
    outputs = layout_of(decode(text), _present(a, b, c)).outputs
    return [a.new_empty(shape, dtype=direct.torch_dtype(dtype)) for shape, dtype in outputs]


def _run_mapped(
    info: Any, in_dims: Any, a: Any, b: Any, text: str, c: Any = None
) -> tuple[Any, Any]:
    stacks = batch_first((*in_dims[:2], *in_dims[3:], None), a, b, c)
    results = list(solve(decode(text), *_present(*stacks)))
    return results, [0] * len(results)


for _name in _OVERLOADS:
    _LIBRARY.impl(_name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"xlinalg::{_name}", _run_fake, lib=_LIBRARY)
    torch.library.register_vmap(f"xlinalg::{_name}", _run_mapped, lib=_LIBRARY)
