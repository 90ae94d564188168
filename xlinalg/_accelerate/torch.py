"""The conventions of `torch.linalg`.

We take the place of the CPU and CUDA kernels of its operators. That reaches TorchScript, compiled
graphs and names imported earlier, and leaves torch its own derivatives and transforms.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from xlinalg._accelerate.served import (
    Front,
    Function,
    Library,
    MakeFront,
    PassOn,
    Served,
    Undo,
    call_of,
    reads_lower,
)
from xlinalg._backends.gpu.cupy_device import find_gpus
from xlinalg._decompositions.eig.api import eig, eigvals
from xlinalg._decompositions.eigh.api import eigh
from xlinalg._decompositions.matrix_functions.api import expm
from xlinalg._decompositions.svd.api import svd

_DTYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)


class _Result(NamedTuple):
    tensor: Any
    by_columns: bool = False
    """How torch lays it out. Compiled graphs count on the strides."""


def _eigh(device: str | None, a: Any, UPLO: str = "L", compute_v: bool = True) -> list[_Result]:
    lower = reads_lower(UPLO.upper())
    w, *v = _solve(eigh, a, lower=lower, eigvals_only=not compute_v, device=device)
    return [_Result(w), _Result(v[0], by_columns=True) if v else _Result(a.new_empty(0))]


def _eig(device: str | None, a: Any) -> list[_Result]:
    w, v = _solve(eig, a, device=device)
    return [_Result(w), _Result(v, by_columns=a.is_cpu)]


def _eigvals(device: str | None, a: Any) -> list[_Result]:
    return [_Result(*_solve(eigvals, a, device=device))]


def _svd(
    device: str | None, a: Any, full_matrices: bool = False, compute_uv: bool = True
) -> list[_Result]:
    found = _solve(svd, a, full_matrices=full_matrices, compute_uv=compute_uv, device=device)
    if not compute_uv:
        return [_Result(a.new_empty(0)), _Result(found[0]), _Result(a.new_empty(0))]
    u, s, vh = found
    return [_Result(u, by_columns=True), _Result(s), _Result(vh, by_columns=a.is_cpu)]


def _matrix_exp(device: str | None, a: Any) -> list[_Result]:
    return [_Result(*_solve(expm, a, device=device))]


def _solve(function: Function, a: Any, **options: Any) -> tuple[Any, ...]:
    """Not by the public function: a kernel runs below autograd, and may not ask about tangents."""
    # Not sooner, while torch is still being imported.
    from xlinalg._adapters.torch import direct

    return direct.solve(call_of(function, **options), a)


# The public functions of these names end in these operators.
_SERVED = (
    ("eigh, eigvalsh", eigh, _eigh, ("_linalg_eigh", "_linalg_eigh.eigenvalues")),
    ("eig", eig, _eig, ("linalg_eig.out",)),
    ("eigvals", eigvals, _eigvals, ("_linalg_eigvals", "linalg_eigvals.out")),
    ("svd, svdvals", svd, _svd, ("_linalg_svd", "_linalg_svd.U")),  # `pinv` calls it.
    ("matrix_exp", expm, _matrix_exp, ("linalg_matrix_exp",)),
)


def _as_kernel(solve: Function) -> Function:
    def kernel(device: str | None, a: Any, *args: Any, **outs: Any) -> Any:
        if outs.pop("driver", None) is not None:
            raise PassOn("a driver is named")
        results = solve(device, a, *args)
        if outs:
            tensors = _written(list(outs.values()), results)
        else:
            tensors = [x.mT.contiguous().mT if by_columns else x for x, by_columns in results]
        return tuple(tensors) if len(tensors) > 1 else tensors[0]

    return kernel


def _written(outs: list[Any], results: Sequence[_Result]) -> list[Any]:
    for out, (x, _) in zip(outs, results, strict=True):
        if (out.dtype, out.device) != (x.dtype, x.device) or (out.numel() and out.shape != x.shape):
            raise PassOn("out= has another dtype, device or shape than the result")
    for out, (x, by_columns) in zip(outs, results, strict=True):
        if out.shape != x.shape:
            out.resize_(x.mT.shape if by_columns else x.shape)
            if by_columns:
                out.transpose_(-2, -1)
        out.copy_(x)
    return outs


def _install(make_front: MakeFront) -> list[Undo]:
    if not hasattr(torch.library, "get_kernel"):
        raise ImportError(f"it needs torch 2.9 or newer, and this is {torch.__version__}")
    overrides = torch.library.Library("aten", "IMPL")
    for key in ("CPU", "CUDA") if torch.backends.cuda.is_built() else ("CPU",):
        # Having torch pass its keys to each call would cost 3 µs, and these kernels ignore them.
        keys = torch.DispatchKeySet(getattr(torch.DispatchKey, key))
        for name, ours, solve, operators in _SERVED:
            row = Served(f"torch.linalg.{name}", ours, _as_kernel(solve), "torch")
            for operator in operators:
                own = torch.library.get_kernel(f"aten::{operator}", key)
                front = make_front(row, functools.partial(own.call_boxed, keys))
                kernel = _packing_for(front)
                _hide_from_dynamo(front)
                _hide_from_dynamo(kernel)
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered")
                    overrides.impl(operator, kernel, key)
    # torch takes the overrides back when the last reference to them goes.
    return [[overrides].clear]


def _packing_for(front: Front) -> Function:
    return lambda *args, **kwargs: front(args, kwargs)


def _hide_from_dynamo(front: Function) -> None:
    """After a graph break it would compile our solvers. Every library's fronts share this code.

    The public `torch.compiler.disable` would import Dynamo, and slow every call that is passed on.
    """
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(front.__code__, frames._FrameExecStrategy(skip, skip))


def _check(a: Any) -> None:
    if a.dtype not in _DTYPES:
        raise PassOn(f"the dtype is {a.dtype}")
    if a.is_cuda and (reason := find_gpus()[1]):
        raise PassOn(reason)


LIBRARY = Library(_install, _check)
