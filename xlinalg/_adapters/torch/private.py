"""Every private name of torch that xlinalg uses, each looked up once.

A name that this torch lacks gets a slower public stand-in, or else the import raises.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad


def _find(path: str, stand_in: Any = None) -> Any:
    try:
        return functools.reduce(getattr, path.split("."), torch)
    except AttributeError:
        if stand_in is not None:
            return stand_in
    raise ImportError(
        f"xlinalg needs torch.{path}, which torch {torch.__version__} lacks: install an earlier "
        "torch, or a later xlinalg"
    )


is_wrapped = _find("_C._functorch.is_functorch_wrapped_tensor")
is_tracking_wrapper = _find("_C._functorch.is_gradtrackingtensor")
unwrapped = _find("_C._functorch.get_unwrapped")
is_legacy_batched = _find("_C._functorch.is_legacy_batchedtensor")
is_zero_tensor = _find("Tensor._is_zerotensor")
are_transforms_active = _find("_C._are_functorch_transforms_active")
dispatch_mode_count = _find("_C._len_torch_dispatch_stack")
jit_tracing_state = _find("_C._get_tracing_state", torch.jit.is_tracing)
below_autograd = _find("_C._AutoDispatchBelowAutograd")
set_forward_mode = _find("autograd.forward_ad._set_fwd_grad_enabled")
# The public functions wrap these three, which a small call notices.
current_gpu = _find("_C._cuda_getDevice", lambda: torch.cuda.current_device())
is_capturing = _find(
    "_C._cuda_isCurrentStreamCapturing", lambda: torch.cuda.is_current_stream_capturing()
)
current_stream_address: Callable[[int], int] = _find(
    "_C._cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream
)

_HAS_FORWARD_LEVEL = hasattr(forward_ad, "_current_level")
_HAS_EXPORT_FLAG = hasattr(torch.compiler, "_is_exporting_flag")


def bare_apply(function: Any) -> Any:
    """A Function's `apply` for ordinary tensors, without its preamble for `torch.func`."""
    base: Any = super(torch.autograd.Function, function)
    return getattr(base, "apply", function.apply)


def may_have_tangents() -> bool:
    return not _HAS_FORWARD_LEVEL or forward_ad._current_level >= 0


def is_exporting() -> bool:
    # Not the public function, which some versions of Dynamo take for true whenever they compile.
    if _HAS_EXPORT_FLAG:
        return bool(torch.compiler._is_exporting_flag)
    # Before the flag came, only an export set this one outside Dynamo.
    return bool(torch.compiler.is_compiling() and not torch.compiler.is_dynamo_compiling())


def needs_autograd_engine(node: Any, *tensors: Any) -> bool:
    """Only the engine runs hooks, and feeds a node that has several results."""
    results = getattr(node, "_input_metadata", ())
    return len(results) != 1 or any(getattr(x, "_backward_hooks", True) for x in tensors)
