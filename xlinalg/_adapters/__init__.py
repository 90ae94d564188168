"""The only code that knows the caller's array library."""

from __future__ import annotations

import importlib
import sys
from typing import Any, Protocol

import array_api_compat

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, Layout
from xlinalg._core.support import LEAST_VERSIONS, require_version
from xlinalg._engine.routing import Device


class Adapter(Protocol):
    """What the module for a library provides. Later operands may be of another library, or lists.

    It may also have ``on_gpu(array, function)``, which returns ``function(device, view)`` for a
    CuPy view of an ordinary GPU array, and None for any other. And ``scratch_for(array)``, a
    context in which to make temporary arrays. One that only wraps other libraries' arrays has
    ``delegate(solver, call, *operands)``, which is `solve` with another `solve_natively`.
    """

    def solve(self, call: Call, *operands: Array) -> tuple[Array, ...]:
        """The results in the library and on the device of the operands, as `Layout` orders them."""

    def locate(self, call: Call, *operands: Array) -> tuple[Device, Layout]:
        """Where the operands live and what `solve` would hand to a method, without solving."""


# By the top-level package that defines the array's class, or one of its bases.
_MODULES = {
    "numpy": "numpy",
    "cupy": "cupy",
    "torch": "torch",
    "jax": "jax",
    "jaxlib": "jax",
    "dask": "dask",
}
ADAPTERS: dict[type, Adapter] = {}


def adapter_for(a: object, b: object = None) -> Adapter:
    """The adapter of `a`, or of `b` where `a` is a plain list."""
    if b is not None and isinstance(a, list | tuple):
        a = b
    kind = type(a)
    if hasattr(kind, "__torch_function__"):
        # torch.compile can trace an import statement, but neither importlib nor a changing cache.
        from xlinalg._adapters import torch

        return torch
    adapter = ADAPTERS.get(kind)
    if adapter is None:
        adapter = ADAPTERS[kind] = _import_adapter(kind)
    return adapter


def namespace_of(array: Array) -> Any:
    # torch.compile cannot trace the cache of the general lookup.
    return getattr(adapter_for(array), "xp", None) or array_api_compat.array_namespace(array)


def solve(call: Call, a: Array, b: Array | None = None) -> tuple[Array, ...]:
    if b is None:
        return adapter_for(a).solve(call, a)
    return adapter_for(a, b).solve(call, a, b)


def solve_natively(call: Call, *operands: Array) -> tuple[Array, ...]:
    """As `solve`, for any number of operands."""
    return adapter_for(*operands[:2]).solve(call, *operands)


def _import_adapter(kind: type) -> Any:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    default = "standard" if hasattr(kind, "__array_namespace__") else "numpy"
    name = next((_MODULES[package] for package in packages if package in _MODULES), default)
    if name in LEAST_VERSIONS:
        require_version(sys.modules[name])
    return importlib.import_module(f"{__name__}.{name}")
