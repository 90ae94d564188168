"""Tells whether autograd, a transform or a tracer has its eye on a tensor."""

from __future__ import annotations

from typing import Any

import torch
from torch.autograd import forward_ad

from xlinalg._adapters.torch import private

_ORDINARY_TYPES = (torch.Tensor, torch.nn.Parameter)


def is_tracked(tensor: Any) -> bool:
    """Whether a derivative with respect to the tensor may be asked for."""
    # The wrappers of vmap and functionalize hide whether the tensor inside is tracked.
    while private.is_wrapped(tensor):
        if private.is_tracking_wrapper(tensor):
            return True
        tensor = private.unwrapped(tensor)
    return is_tracked_here(tensor)


def is_tracked_here(tensor: Any) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return private.may_have_tangents() and forward_ad.unpack_dual(tensor).tangent is not None


def is_unobserved(tensor: Any) -> bool:
    """Whether the tensor has ordinary memory, which may be used behind torch's back."""
    return has_values(tensor) and not private.are_transforms_active()


def are_bare_on_gpu(*tensors: Any) -> bool:
    """Whether each is None, or unobserved, untracked, and on a GPU without a lazy sign.

    A small call notices each step of this, so what they share is asked once.
    """
    if private.are_transforms_active() or _is_tracing():
        return False
    may_be_tracked = torch.is_grad_enabled() or private.may_have_tangents()
    for x in tensors:
        if x is not None and not (_is_ordinary(x) and x.is_cuda and not x.is_neg()):
            return False
        if may_be_tracked and x is not None and is_tracked_here(x):
            return False
    return True


def has_values(tensor: Any) -> bool:
    """Whether the tensor may be read without a tracer mistaking what it holds for a constant."""
    return _is_ordinary(tensor) and not _is_tracing()


def _is_tracing() -> bool:
    return bool(private.dispatch_mode_count() or private.jit_tracing_state())


def _is_ordinary(tensor: Any) -> bool:
    return type(tensor) in _ORDINARY_TYPES and not (
        tensor.is_meta
        or private.is_zero_tensor(tensor)
        or private.is_wrapped(tensor)
        or private.is_legacy_batched(tensor)
    )
