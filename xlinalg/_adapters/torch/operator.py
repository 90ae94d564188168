"""The operator `xlinalg::solve`, which is what tracers and tensor subclasses see of a solve."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import Any

import torch

from xlinalg._adapters.torch import direct
from xlinalg._adapters.torch.watchers import are_unobserved, is_tracked_here
from xlinalg._problem import Array, Layout, Problem, describe

_LIBRARY = torch.library.Library("xlinalg", "DEF")
_SIGNATURE = "(Tensor a, Tensor? b, str problem) -> Tensor[]"
# The tag keeps Inductor from capturing a call that waits for the GPU.
_WAITS = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()
_LIBRARY.define(f"solve{_SIGNATURE}", tags=(torch.Tag.pt2_compliant_tag, *_WAITS))
_LIBRARY.define(f"solve.queued{_SIGNATURE}", tags=(torch.Tag.pt2_compliant_tag,))
_OVERLOADS = ("solve", "solve.queued")
_LARGEST_QUEUED_ORDER = 32


def solve(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    """Solve through the operator if anything would notice, and otherwise spare its cost."""
    if are_unobserved(a, b):
        return direct.solve(problem, a, b)
    return tuple(overload_for(problem, a)(a, b, encode(problem)))


def overload_for(problem: Problem, a: Any) -> Any:
    """`queued` for the calls that are sure never to wait for the GPU, whatever the stack's size."""
    on_own_kernels = (
        a.ndim >= 2
        and a.shape[-1] <= _LARGEST_QUEUED_ORDER
        and (problem.hermitian or not problem.generalized)
        and not (problem.route or problem.device or problem.progress)
    )
    overloads = torch.ops.xlinalg.solve
    return overloads.queued if on_own_kernels and problem.errors == "nan" else overloads.default


@functools.lru_cache(maxsize=256)
def encode(problem: Problem) -> str:
    """By name and without defaults, so that an exported program outlives new options."""
    defaults = Problem._field_defaults
    fields = problem._asdict().items()
    return json.dumps({k: v for k, v in fields if k not in defaults or v != defaults[k]})


@functools.lru_cache(maxsize=256)
def decode(text: str) -> Problem:
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in json.loads(text).items()
    }
    return Problem(**fields)


def layout_of(problem: Problem, a: Any, b: Any) -> Layout:
    """As `direct.layout_of`, for shapes that may be symbolic.

    Those cannot be hashed, and broadcasting them in NumPy would fix the size of the stack. So the
    checks see one matrix of each operand, and the batch shape is put in front afterwards.
    """
    operands = [a] if b is None else [a, b]
    if all(isinstance(size, int) for x in operands for size in x.shape):
        return direct.layout_of(problem, a, b)
    matrices: list[Any] = []
    for x in operands:
        matrices += [tuple(map(int, x.shape[-2:])), direct.dtype_name(x.dtype)]
    single = describe(problem, *matrices)
    batch_shape = tuple(torch.broadcast_shapes(*(x.shape[:-2] for x in operands)))
    outputs = tuple(out._replace(shape=(*batch_shape, *out.shape)) for out in single.outputs)
    return single._replace(batch_shape=batch_shape, outputs=outputs)


def batch_first(in_dims: Any, *operands: Any) -> list[Any]:
    """Operands under `vmap` as plain stacks that broadcast, with the mapped axis in front."""
    pairs = list(zip(operands, in_dims, strict=False))
    ranks = [x.ndim - (dim is not None) for x, dim in pairs if x is not None]
    if min(ranks) < 2:
        raise ValueError(
            "expected square matrices of shape (..., n, n) inside vmap, got fewer axes"
        )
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

    def kernel(a: Any, b: Any, text: str) -> list[Array]:
        problem = decode(text)
        if is_tracked_here(a) or (b is not None and is_tracked_here(b)):
            return list(solve_tracked(problem, a, b))
        with torch._C._AutoDispatchBelowAutograd():
            return list(overload_for(problem, a)(a, b, text))

    for name in _OVERLOADS:
        _LIBRARY.impl(name, kernel, "Autograd")


def _run(a: Any, b: Any, text: str) -> list[Array]:
    return list(direct.solve(decode(text), a, b))


def _run_fake(a: Any, b: Any, text: str) -> list[Array]:
    outputs = layout_of(decode(text), a, b).outputs
    return [a.new_empty(shape, dtype=direct.torch_dtype(dtype)) for shape, dtype in outputs]


def _run_mapped(info: Any, in_dims: Any, a: Any, b: Any, text: str) -> tuple[Any, Any]:
    results = list(solve(decode(text), *batch_first(in_dims, a, b)))
    return results, [0] * len(results)


for _name in _OVERLOADS:
    _LIBRARY.impl(_name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"xlinalg::{_name}", _run_fake, lib=_LIBRARY)
    torch.library.register_vmap(f"xlinalg::{_name}", _run_mapped, lib=_LIBRARY)
