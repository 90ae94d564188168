"""What a call of `svd` asks for, and the shapes that it takes and gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from xlinalg._core.arguments import COMMON, make_call
from xlinalg._core.arrays import Array, Shape
from xlinalg._core.call import Call, OutputSpec, Task


class Options(NamedTuple):
    vectors: bool = True
    full: bool = False
    """Whether U and Vh are both square. Never without `vectors`."""
    driver: str | None = None


def svd_call(full_matrices: object, compute_uv: object, driver: Any, *common: Any) -> Call:
    if driver is not None and not isinstance(driver, str):
        raise TypeError(f"lapack_driver must be a string or None, got {driver!r}")
    if driver not in (None, "gesdd", "gesvd"):
        raise ValueError(f'lapack_driver must be "gesdd" or "gesvd", not "{driver}"')
    options = Options(bool(compute_uv), bool(compute_uv and full_matrices), driver)
    return make_call("svd", options, *common)


def parse(given: dict[str, Any]) -> tuple[Call, tuple[Array, ...]]:
    asked = (given.get(name) for name in ("full_matrices", "compute_uv", "lapack_driver"))
    return svd_call(*asked, *(given[name] for name in COMMON)), (given["a"],)


def require_matrices(shapes: Sequence[Shape]) -> None:
    if len(shapes[0]) < 2:
        raise ValueError(f"expected matrices of shape (..., m, n) for a, got shape {shapes[0]}")


def outputs(task: Task) -> tuple[OutputSpec | None, ...]:
    """U, S and Vh."""
    m, n, k = task.m, task.n, min(task.m, task.n)
    values = OutputSpec((k,), task.real_dtype)
    if not task.options.vectors:
        return None, values, None
    left, right = ((m, m), (n, n)) if task.options.full else ((m, k), (k, n))
    return OutputSpec(left, task.dtype), values, OutputSpec(right, task.dtype)
