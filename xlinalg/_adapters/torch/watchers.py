"""Tells whether autograd, a transform or a tracer has its eye on a tensor."""

from __future__ import annotations

from typing import Any

import torch
from torch._C import _functorch
from torch.autograd import forward_ad

_ORDINARY_TYPES = (torch.Tensor, torch.nn.Parameter)


def is_tracked(tensor: Any) -> bool:
    """Whether a derivative with respect to the tensor may be asked for."""
    # The wrappers of vmap and functionalize hide whether the tensor inside is tracked.
    while _functorch.is_functorch_wrapped_tensor(tensor):
        if _functorch.is_gradtrackingtensor(tensor):
            return True
        tensor = _functorch.get_unwrapped(tensor)
    return is_tracked_here(tensor)


def is_tracked_here(tensor: Any) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def is_unobserved(tensor: Any) -> bool:
    """Whether the tensor has ordinary memory, which may be used behind torch's back."""
    return type(tensor) in _ORDINARY_TYPES and not (
        tensor.is_meta
        or tensor._is_zerotensor()
        or _functorch.is_functorch_wrapped_tensor(tensor)
        or _functorch.is_legacy_batchedtensor(tensor)
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._get_tracing_state()
    )


def are_unobserved(a: Any, b: Any) -> bool:
    """For a solve's operands, of which `b` may be None."""
    return is_unobserved(a) and (b is None or is_unobserved(b))
