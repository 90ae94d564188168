"""The only code that knows the caller's array library."""

from __future__ import annotations

import importlib
import sys
from typing import Any, Protocol

from xlinalg._problem import Array, Layout, Problem
from xlinalg._routes import Device
from xlinalg._support import LEAST_VERSIONS, require_version


class Adapter(Protocol):
    """What the module for a library provides. `b` may be of another library, or a list.

    It may also have ``common_slice(values, interval)``, a shortcut for subsets by value: see
    `_gpu.interval`. And ``scratch_for(array)``, a context in which to make temporary arrays.
    """

    def solve(self, problem: Problem, a: Array, b: Array | None) -> tuple[Array, ...]:
        """The results in the library and on the device of `a`, in the order of `Layout`."""

    def locate(self, problem: Problem, a: Array, b: Array | None) -> tuple[Device, Layout]:
        """Where the operands live and what `solve` would hand to a route, without solving."""


# By the top-level package that defines the array's class, or one of its bases.
_MODULES = {
    "numpy": "eager",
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


def _import_adapter(kind: type) -> Any:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    default = "standard" if hasattr(kind, "__array_namespace__") else "eager"
    name = next((_MODULES[package] for package in packages if package in _MODULES), default)
    if name in LEAST_VERSIONS:
        require_version(sys.modules[name])
    return importlib.import_module(f"{__name__}.{name}")
