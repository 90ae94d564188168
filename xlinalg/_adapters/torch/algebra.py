"""What the formulas of `_derivatives` ask of torch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from array_api_compat import torch as xp

from xlinalg._adapters.torch import direct, operator, private
from xlinalg._adapters.torch.product import unrounded_product
from xlinalg._adapters.torch.substitution import substitute
from xlinalg._adapters.torch.watchers import are_bare_on_gpu, has_values, is_tracked
from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.recording import Recording
from xlinalg._core.arrays import SMALL_ORDER, Array
from xlinalg._core.call import Call
from xlinalg._core.decomposition import Point
from xlinalg._derivatives import kernels, matrix_function
from xlinalg._derivatives.algebra import Algebra
from xlinalg._derivatives.divided_differences import ROUNDING

_DOUBLE = {torch.float32: torch.float64, torch.complex64: torch.complex128}
# A shorter stack would not repay the compilation of a kernel that replaces one operation.
_LEAST_PRODUCTS = 256
_MOST_RECORDINGS = 1024

_recordings: dict[Hashable, Recording | None] = {}
"""Replaying one needs nothing of CuPy, which spares a small call most of a launch's cost."""


def _matmul(x: Any, y: Any) -> Array:
    """In full precision, even where TF32 or autocast would round the factors."""
    if x.dtype != y.dtype:
        dtype = torch.promote_types(x.dtype, y.dtype)
        x, y = x.to(dtype), y.to(dtype)
    if x.shape == y.shape and _suits_kernels(x, y) and _is_long(x):
        # cuBLAS gives each small matrix a tile meant for a far larger one.
        result = x.new_empty(x.shape)
        _launch(kernels.product, (x, y), result.data_ptr())
        return result
    if x.dtype in _DOUBLE and _rounds_products(x.device.type):
        if x.is_cuda:
            return unrounded_product(x, y)
        return (x.to(_DOUBLE[x.dtype]) @ y.to(_DOUBLE[x.dtype])).to(x.dtype)
    return x @ y


def function_value(v: Any, mapped: Any, inverse: Any = None) -> Array:
    """As `matrix_function.compose`."""
    if mapped.is_complex() or not _suits_kernels(v, mapped):
        return matrix_function.compose(ALGEBRA, v, mapped, inverse)
    mapped, result = mapped.contiguous(), v.new_empty(v.shape)
    _launch(kernels.function_value, (v,), mapped.data_ptr(), result.data_ptr())
    return result


def function_vjp(
    spectrum: matrix_function.Spectrum, cotangent: Any, *, whole: bool = False
) -> tuple[Array, Array | None]:
    """As `matrix_function.vjp`, whose many operations outlast a solve of small matrices."""
    w, v, mapped, slopes = spectrum[:4]
    if mapped.is_complex() or not _suits_kernels(v, cotangent, w, mapped, slopes):
        return matrix_function.vjp(ALGEBRA, spectrum, cotangent, whole=whole)
    samples = [x.contiguous() for x in (w, mapped, matrix_function.own_slopes(ALGEBRA, spectrum))]
    results = v.new_empty(v.shape), None if whole else w.new_empty(w.shape)
    addresses = [0 if x is None else x.data_ptr() for x in (*samples, *results)]
    _launch(kernels.function_gradient, (v, cotangent), ROUNDING, *addresses)
    return results


def _eigh_vjp(point: Point, for_w: Any, for_v: Any) -> Array | None:
    (w, v), (a,) = point.results, point.operands
    if not _suits_kernels(v, w, a, for_w, for_v):
        return None
    if for_v is None:
        return function_value(v, for_w)
    if a is None:
        return None
    w, result = w.contiguous(), v.new_empty(v.shape)
    for_w = None if for_w is None else for_w.contiguous()
    addresses = w.data_ptr(), 0 if for_w is None else for_w.data_ptr(), result.data_ptr()
    _launch(kernels.pairs_gradient, (v, for_v, a), int(point.call.options.lower), *addresses)
    return result


def _suits_kernels(stack: Any, *others: Any) -> bool:
    """For stacks of small matrices, if neither autograd nor a tracer needs to see the work."""
    return are_bare_on_gpu(stack, *others) and stack.shape[-1] <= SMALL_ORDER and stack.numel() > 0


def _is_long(stack: Any) -> bool:
    return bool(stack.numel() >= _LEAST_PRODUCTS * stack.shape[-1] ** 2)


def _launch(kernel: kernels.SmallKernel, stacks: Sequence[Any], *rest: int) -> None:
    """The stacks have one shape and dtype."""
    first, fields = stacks[0], []
    if first.ndim != 3:
        stacks = [x.reshape(-1, *x.shape[-2:]) for x in stacks]
    for x in stacks:
        fields += [x.data_ptr(), *x.stride(), int(x.is_conj())]
    batch, n, _ = stacks[0].shape
    device: Any = direct.device_of(first)
    job = direct.numpy_dtype(first.dtype), batch, n
    if (recording := _recordings.get((kernel, device, job))) is not None:
        recording.replay(private.current_stream_address(device.index), 0, *fields, batch, n, *rest)
        return

    def run(device: Gpu) -> None:
        program = kernel.program(device, *job)
        program.run(*fields, batch, n, *rest)
        if len(_recordings) >= _MOST_RECORDINGS:
            _recordings.clear()
        _recordings[kernel, device, job] = program.recording

    direct.on_gpu_of(first, run)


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


def _if_any(call: Call, flags: Any, compute: Callable[[], Any], otherwise: Any) -> Any:
    """Looks at the flags unless a tracer hides them, or the call promised not to wait."""
    while private.is_wrapped(flags):
        flags = private.unwrapped(flags)
    may_look = has_values(flags) and (flags.is_cpu or call.errors != "nan")
    return otherwise if may_look and not flags.any() else compute()


ALGEBRA = Algebra(
    xp=xp,
    matmul=_matmul,
    inverse=_inverse,
    is_tracked=is_tracked,
    detach=torch.Tensor.detach,
    solve=lambda call, a: operator.solve(call, a),
    if_any=_if_any,
    substitute=substitute,
    eigh_vjp=_eigh_vjp,
)
