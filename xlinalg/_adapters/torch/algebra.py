"""What the formulas of `_derivatives` ask of torch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from array_api_compat import torch as xp

from xlinalg import _derivatives
from xlinalg._adapters.torch import direct, operator
from xlinalg._adapters.torch.watchers import is_tracked, is_unobserved
from xlinalg._gpu import algebra as kernels
from xlinalg._problem import Array, Problem

_DOUBLE = {torch.float32: torch.float64, torch.complex64: torch.complex128}
# A shorter stack would not repay the compilation of a kernel.
_LEAST_BATCH = 256


def _suits_kernels(*tensors: Any) -> bool:
    """Whether a kernel may write the result, which neither autograd nor a tracer would see."""
    return all(
        x.is_cuda and is_unobserved(x) and not (x.is_neg() or is_tracked(x)) for x in tensors
    )


def _matmul(x: Any, y: Any) -> Array:
    """Goes through double precision where TF32 or autocast would round the factors.

    Turning those off would affect other threads, and would not last into a compiled graph.
    """
    if x.dtype != y.dtype:
        dtype = torch.promote_types(x.dtype, y.dtype)
        x, y = x.to(dtype), y.to(dtype)
    if _suits_kernels(x, y) and x.shape == y.shape:
        n = x.shape[-1]
        if 0 < n <= kernels.LARGEST_PRODUCT_ORDER and x.numel() >= _LEAST_BATCH * n * n:
            return _small_products(x, y)
    if x.dtype in _DOUBLE and _rounds_products(x.device.type):
        return (x.to(_DOUBLE[x.dtype]) @ y.to(_DOUBLE[x.dtype])).to(x.dtype)
    return x @ y


def _small_products(x: Any, y: Any) -> Array:
    """cuBLAS gives every matrix a tile meant for a far larger one."""
    n, z = x.shape[-1], x.new_empty(x.shape)
    stacks = [factor.reshape(-1, n, n) for factor in (x, y)]
    factors = [kernels.Factor._make((s.data_ptr(), *s.stride(), s.is_conj())) for s in stacks]
    dtype, batch = direct.numpy_dtype(z.dtype), len(stacks[0])
    direct.on_gpu_of(z, kernels.product, dtype, batch, n, *factors, z.data_ptr())
    return z


def _divided_differences(*operands: Any) -> Array | None:
    mapped = operands[1]
    if not _suits_kernels(*operands) or mapped.shape[:-1].numel() < _LEAST_BATCH:
        return None
    n, plain = mapped.shape[-1], [x.resolve_conj().contiguous() for x in operands]
    result, addresses = mapped.new_empty((*mapped.shape, n)), [x.data_ptr() for x in plain]
    dtype, batch = direct.numpy_dtype(mapped.dtype), mapped.numel() // n
    direct.on_gpu_of(
        result, kernels.divided_differences, dtype, batch, n, addresses, result.data_ptr()
    )
    return result


def _rounds_products(device_type: str) -> bool:
    if device_type not in ("cpu", "cuda"):
        return False
    if torch.is_autocast_enabled(device_type):
        return True
    backend = torch.backends.cuda if device_type == "cuda" else torch.backends.mkldnn
    try:
        return backend.matmul.fp32_precision not in ("ieee", "none")
    except AttributeError:  # Before torch 2.9.
        return bool(torch.get_float32_matmul_precision() != "highest")


def _inverse(x: Any) -> Array:
    # Unlike `inv`, this neither waits for the GPU nor fails a stack for one singular matrix.
    return torch.linalg.inv_ex(x).inverse


def _if_any(problem: Problem, flags: Any, compute: Callable[[], Any], otherwise: Any) -> Any:
    """Looks at the flags unless a tracer hides them, or the call promised not to wait."""
    may_look = is_unobserved(flags) and (flags.is_cpu or problem.errors != "nan")
    return otherwise if may_look and not flags.any() else compute()


ALGEBRA = _derivatives.Algebra(
    xp=xp,
    matmul=_matmul,
    inverse=_inverse,
    is_tracked=is_tracked,
    detach=torch.Tensor.detach,
    solve=lambda problem, a: operator.solve(problem, a, None),
    if_any=_if_any,
    fused_divided_differences=_divided_differences,
)
