"""The conventions of `numpy.linalg`.

NumPy solves single precision in double and rounds the results. Its callers may rely on those
digits, so they get the same.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.linalg import _linalg as types

from xlinalg._accelerate.patching import divert
from xlinalg._accelerate.served import Library, MakeFront, PassOn, Served, Undo, reads_lower
from xlinalg._core.arrays import Array
from xlinalg._decompositions.eig.api import eig, eigvals
from xlinalg._decompositions.eigh.api import eigh, eigvalsh
from xlinalg._decompositions.svd.api import svd

# Since NumPy 2.5 a real spectrum is complex too.
_HAS_REAL_SPECTRA = np.linalg.eigvals([[1.0]]).dtype.kind == "f"


def _eigh(device: str | None, a: Array, UPLO: str = "L") -> Any:
    w, v = eigh(_in_double(a), lower=reads_lower(UPLO.upper()), device=device)
    return types.EighResult(_rounded(w, a), a.__array_wrap__(_rounded(v, a)))


def _eigvalsh(device: str | None, a: Array, UPLO: str = "L") -> Array:
    return _rounded(eigvalsh(_in_double(a), lower=reads_lower(UPLO.upper()), device=device), a)


def _eig(device: str | None, a: Array) -> Any:
    w, v = _real_if_possible(a, *eig(_in_double(a), device=device))
    return types.EigResult(_rounded(w, a), a.__array_wrap__(_rounded(v, a)))


def _eigvals(device: str | None, a: Array) -> Array:
    return _rounded(_real_if_possible(a, eigvals(_in_double(a), device=device))[0], a)


def _svd(
    device: str | None,
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
) -> Any:
    if hermitian:
        raise PassOn("hermitian=True")
    found = svd(_in_double(a), full_matrices, compute_uv, device=device)
    if not compute_uv:
        return _rounded(found, a)
    u, s, vh = (_rounded(x, a) for x in found)
    return types.SVDResult(a.__array_wrap__(u), s, a.__array_wrap__(vh))


def _in_double(a: Array) -> Array:
    return np.asarray(a, np.complex128 if a.dtype.kind == "c" else np.float64)


def _rounded(result: Array, a: Array) -> Array:
    if a.dtype.char not in "fF":
        return result
    return result.astype(np.complex64 if result.dtype.kind == "c" else np.float32)


def _real_if_possible(a: Array, values: Array, *vectors: Array) -> list[Array]:
    if _HAS_REAL_SPECTRA and a.dtype.kind != "c" and not values.imag.any():
        return [np.ascontiguousarray(x.real) for x in (values, *vectors)]
    return [values, *vectors]


_SERVED = (
    ("eigh", eigh, _eigh),
    ("eigvalsh", eigvalsh, _eigvalsh),
    ("eig", eig, _eig),
    ("eigvals", eigvals, _eigvals),
    ("svd", svd, _svd),  # `svdvals`, `pinv`, `matrix_rank` and `cond` call it.
)


def _install(make_front: MakeFront) -> list[Undo]:
    # Inside NumPy's dispatcher, which first offers the call to the arrays of other libraries.
    return [
        divert(
            getattr(np.linalg, name).__wrapped__,
            functools.partial(make_front, Served(f"numpy.linalg.{name}", ours, solve, "numpy")),
        )
        for name, ours, solve in _SERVED
    ]


def check(a: Any) -> None:
    if not isinstance(a, np.ndarray):
        raise PassOn("the input is no NumPy array")
    if a.dtype.char not in np.typecodes["AllInteger"] + "?fdFD":
        raise PassOn(f"the dtype is {a.dtype}")
    if isinstance(a, np.ma.MaskedArray):
        raise PassOn("the input is a masked array")


LIBRARY = Library(_install, check, takes_lists=True, solves_in_double=True)
