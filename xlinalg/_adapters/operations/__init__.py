"""What the work before and after a solve needs of an array library.

That work is written once in these operations and the Array API's, and so torch and JAX trace and
differentiate it as they do the caller's own code.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

from xlinalg._adapters import adapter_for
from xlinalg._adapters.operations.eager import BareOperations, GpuOperations, Operations
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call

__all__ = ["BareOperations", "Operations", "Steps", "operations_for", "solve_in_steps"]

Steps: TypeAlias = Callable[..., tuple[Array, ...]]
"""Takes the operations, a call and its operands. Its results have the call's shapes and dtypes."""


def operations_for(array: Array) -> Operations:
    adapter = adapter_for(array)
    # Import statements, which torch.compile can trace.
    if hasattr(type(array), "__torch_function__"):
        from xlinalg._adapters.operations.torch import TorchOperations

        return TorchOperations(adapter, array)
    if getattr(adapter, "__name__", None) == "xlinalg._adapters.jax":
        from xlinalg._adapters.operations.jax import JaxOperations

        return JaxOperations(adapter, array)
    return (GpuOperations if hasattr(adapter, "on_gpu") else Operations)(adapter, array)


def solve_in_steps(steps: Steps, call: Call, *operands: Array) -> tuple[Array, ...]:
    """The steps see only NumPy, CuPy, torch or JAX arrays: Dask's chunks, say, one at a time."""
    model = operands[-1] if isinstance(operands[0], list | tuple) else operands[0]
    adapter = adapter_for(model)
    if hasattr(adapter, "delegate"):
        results: tuple[Array, ...]
        results = adapter.delegate(functools.partial(solve_in_steps, steps), call, *operands)
        return results
    operations = operations_for(model)
    with operations.scope():
        return steps(operations, call, *operands)
