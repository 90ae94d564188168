"""`scipy.linalg`, whose conventions the drop-in has."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
import warnings
from typing import Any

import numpy as np

from xlinalg._accelerate.numpy import check
from xlinalg._accelerate.patching import divert
from xlinalg._accelerate.served import (
    Function,
    Library,
    MakeFront,
    PassOn,
    Peer,
    Served,
    Undo,
    bound,
)
from xlinalg._core.arrays import Array
from xlinalg._decompositions.eig.api import eig, eigvals
from xlinalg._decompositions.eigh.api import eigh, eigvalsh
from xlinalg._decompositions.hessenberg.api import hessenberg
from xlinalg._decompositions.matrix_functions.api import expm, logm, sqrtm
from xlinalg._decompositions.schur.api import schur
from xlinalg._decompositions.svd.api import svd, svdvals
from xlinalg._decompositions.svd.pinv import pinv
from xlinalg._decompositions.svd.polar import polar

_SERVED: tuple[Function, ...] = (
    *(eigh, eigvalsh, eig, eigvals, schur, hessenberg),
    *(svd, svdvals, polar, pinv),
    *(sqrtm, logm, expm),
)


@functools.cache
def _drop_in(name: str) -> tuple[Function, inspect.Signature]:
    # Not sooner: its own import may be what is importing SciPy.
    function = getattr(importlib.import_module("xlinalg.scipy.linalg"), name)
    signature = inspect.signature(function)
    if name == "svd":
        driver = sys.modules[function.__module__].ANY_DRIVER
        function = functools.partial(function, lapack_driver=driver)
    return function, signature


def _solve(ours: Function, device: str | None, /, *args: Any, **kwargs: Any) -> Any:
    function, signature = _drop_in(ours.__name__)
    if len(args) == 1 and not kwargs:
        return function(*args, device=device)
    if "device" in kwargs:
        raise PassOn("SciPy does not take these arguments")
    given = bound(signature, *args, **kwargs).arguments
    flags = (x for name, x in given.items() if isinstance(signature.parameters[name].default, bool))
    if not all(isinstance(x, int | np.bool_) for x in flags):
        raise PassOn("a flag is no boolean")
    if (b := given.get("b")) is not None:
        check(np.asarray(b) if isinstance(b, list | tuple) else b)
    # SciPy may yet need the input, if a matrix fails.
    kept = {name: x for name, x in given.items() if not name.startswith("overwrite_")}
    return function(**kept, device=device)


def _logm(device: str | None, A: Array) -> Array:
    """With SciPy's warning, on which its callers may count to learn of a poor result."""
    logarithm = _solve(logm, device, A)
    with np.errstate(all="ignore"):
        misses = expm(logarithm, errors="nan", device=device) - A
        error = np.max(np.linalg.matrix_norm(misses, ord=1) / np.linalg.matrix_norm(A, ord=1))
    if not error < 1000 * np.finfo(np.float64).eps:
        message = f"logm result may be inaccurate, approximate err = {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return logarithm


def _is_before_1_18() -> bool:
    return bool(np.lib.NumpyVersion(sys.modules["scipy"].__version__) < "1.18.0.dev0")


def _install(make_front: MakeFront) -> list[Undo]:
    undos = []
    for ours in _SERVED:
        function = getattr(sys.modules["scipy.linalg"], ours.__name__)
        # What SciPy takes through a stack in Python, it wraps in that loop. `expm` had it inside.
        loops = hasattr(function, "__wrapped__") or (ours is expm and _is_before_1_18())
        peer: Peer = "python" if loops else "numpy"
        solve = _logm if ours is logm else functools.partial(_solve, ours)
        row = Served(f"scipy.linalg.{ours.__name__}", ours, solve, peer)
        undos.append(divert(function, functools.partial(make_front, row)))
    return undos


LIBRARY = Library(_install, check, takes_lists=True)
