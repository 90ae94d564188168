"""What a call of `schur` asks for, and which eigenvalues it puts first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import array_api_compat

from xlinalg._core.arguments import COMMON, make_call
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call

REGIONS: dict[str, Callable[[Array], Array]] = {
    "lhp": lambda w: w.real < 0,
    "rhp": lambda w: w.real >= 0,
    "iuc": lambda w: abs(w) <= 1,
    "ouc": lambda w: abs(w) > 1,
}
"""finish_schur.cuh numbers them in this order, from one."""


class Options(NamedTuple):
    is_complex: bool = False
    """Whether a real matrix gets the complex form too."""
    region: str | None = None


def schur_call(output: object, sort: object, *common: Any) -> Call:
    if output not in ("real", "r", "complex", "c"):
        raise ValueError(f'output must be "real" or "complex", got {output!r}')
    region = sort if isinstance(sort, str) else None
    if not (sort is None or callable(sort) or region in REGIONS):
        raise ValueError(
            f'sort must be None, "lhp", "rhp", "iuc", "ouc" or a function, got {sort!r}'
        )
    return make_call("schur", Options(output in ("complex", "c"), region), *common)


def parse(given: dict[str, Any]) -> tuple[Call, tuple[Array, ...]]:
    call = schur_call(given["output"], given["sort"], *(given[name] for name in COMMON))
    return call, (given["a"],)


def eigenvalues_of(form: Array) -> Array:
    """Those of standard Schur forms, in the order of the diagonal, in any array library."""
    xp = array_api_compat.array_namespace(form)
    diagonal = _diagonal(form, 0)
    if xp.isdtype(form.dtype, "complex floating"):
        return diagonal
    dtype = xp.complex64 if form.dtype == xp.float32 else xp.complex128
    parts = xp.sqrt(xp.abs(_diagonal(form, -1))) * xp.sqrt(xp.abs(_diagonal(form, 1)))
    edge = xp.zeros_like(diagonal[..., :1])
    imaginary = xp.concat([parts, edge], axis=-1) - xp.concat([edge, parts], axis=-1)
    return xp.astype(diagonal, dtype) + xp.astype(imaginary, dtype) * 1j


def _diagonal(matrices: Array, offset: int) -> Array:
    if hasattr(matrices, "diagonal"):
        return matrices.diagonal(offset, -2, -1)
    xp = array_api_compat.array_namespace(matrices)
    if hasattr(xp, "diagonal"):  # Dask has neither the method nor the standard's function.
        return xp.diagonal(matrices, offset, -2, -1)
    return xp.linalg.diagonal(matrices, offset=offset)
