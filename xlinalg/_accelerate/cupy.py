"""The conventions of `cupy.linalg`: plain tuples, and no wait to learn whether a matrix failed."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

from xlinalg._accelerate.patching import divert
from xlinalg._accelerate.served import Library, MakeFront, PassOn, Served, Undo, reads_lower
from xlinalg._core.arrays import Array
from xlinalg._core.call import Errors
from xlinalg._core.support import require_version
from xlinalg._decompositions.eig.api import eig, eigvals
from xlinalg._decompositions.eigh.api import eigh, eigvalsh
from xlinalg._decompositions.svd.api import svd


def _eigh(device: None, a: Array, UPLO: str = "L") -> Any:
    return tuple(eigh(a, lower=reads_lower(UPLO), errors=_errors()))


def _eigvalsh(device: None, a: Array, UPLO: str = "L") -> Array:
    return eigvalsh(a, lower=reads_lower(UPLO), errors=_errors())


def _eig(device: None, a: Array) -> Any:
    return tuple(eig(a, errors=_errors()))


def _eigvals(device: None, a: Array) -> Array:
    return eigvals(a, errors=_errors())


def _svd(device: None, a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    found = svd(a, full_matrices, compute_uv, errors=_errors())
    return tuple(found) if compute_uv else found


def _errors() -> Errors:
    return "raise" if importlib.import_module("cupyx").geterr()["linalg"] == "raise" else "nan"


_SERVED = (
    ("eigh", eigh, _eigh),
    ("eigvalsh", eigvalsh, _eigvalsh),
    ("eig", eig, _eig),
    ("eigvals", eigvals, _eigvals),
    ("svd", svd, _svd),  # `pinv` calls it.
)


def _install(make_front: MakeFront) -> list[Undo]:
    require_version(sys.modules["cupy"])
    linalg = sys.modules["cupy"].linalg
    return [
        divert(
            getattr(linalg, name),
            functools.partial(make_front, Served(f"cupy.linalg.{name}", ours, solve, "numpy")),
        )
        for name, ours, solve in _SERVED
    ]


def _check(a: Any) -> None:
    if type(a) is not sys.modules["cupy"].ndarray:
        raise PassOn("the input is no plain CuPy array")
    if a.dtype.char not in "fdFD":
        raise PassOn(f"the dtype is {a.dtype}")


LIBRARY = Library(_install, _check)
