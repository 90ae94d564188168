"""Checks the arguments of a public function and turns them into a `Problem`.

Nothing here is cached, since `torch.compile` must be able to trace it, and every check first asks
whether its argument was left at the default, since a small call notices each microsecond.
"""

from __future__ import annotations

import operator
from typing import Any

from xlinalg._problem import Problem

_STANDARD_DRIVERS = ("ev", "evd", "evr", "evx")
_PENCIL_DRIVERS = ("gv", "gvd", "gvx")
_SUBSET_DRIVERS = ("evr", "evx", "gvx")


def general_problem(
    b: object,
    left: bool,
    right: bool,
    check_finite: bool,
    homogeneous_eigvals: bool,
    balance: bool,
    errors: Any,
    route: str | None,
    device: Any,
    progress: bool,
) -> Problem:
    """The problem of a call to `eig` or `eigvals`."""
    generalized = b is not None
    if generalized and isinstance(b, str | bool):
        raise TypeError(f"the second argument is the matrix b of a pencil, got {b!r}")
    if errors is not None or route is not None or device is not None:
        device = _check_common(errors, route, device)
    # By position, which takes half the time of keywords.
    return Problem(
        False,
        bool(right),
        bool(left),
        True,
        bool(balance),
        generalized,
        1,
        generalized and bool(homogeneous_eigvals),
        None,
        None,
        bool(check_finite),
        errors,
        route,
        device,
        bool(progress),
    )


def hermitian_problem(
    b: object,
    lower: bool,
    UPLO: str | None,
    eigvals_only: bool,
    type: int,
    check_finite: bool,
    subset_by_index: Any,
    subset_by_value: Any,
    driver: str | None,
    errors: Any,
    route: str | None,
    device: Any,
    progress: bool,
) -> Problem:
    """The problem of a call to `eigh` or `eigvalsh`."""
    generalized = b is not None
    if generalized and isinstance(b, str | bool):
        triangle = b if isinstance(b, str) else "L" if b else "U"
        raise TypeError(
            f"the second argument is the matrix b of a pencil, got {b!r}: "
            f'to name the triangle, write UPLO="{triangle}"'
        )
    if UPLO is not None or lower is not True:
        lower = _reads_lower(lower, UPLO)
    if type not in (1, 2, 3):
        raise ValueError(f"type must be 1, 2 or 3, got {type!r}")
    if subset_by_index is not None:
        if subset_by_value is not None:
            raise ValueError("pass either subset_by_index or subset_by_value, not both")
        subset_by_index = _index_range(subset_by_index)
    elif subset_by_value is not None:
        subset_by_value = _value_range(subset_by_value)
    if driver is not None:
        subset = subset_by_index is not None or subset_by_value is not None
        _check_driver(driver, generalized, subset)
    if errors is not None or route is not None or device is not None:
        device = _check_common(errors, route, device)
    return Problem(
        True,
        not eigvals_only,
        False,
        lower,
        True,
        generalized,
        int(type) if generalized else 1,
        False,
        subset_by_index,
        driver,
        bool(check_finite),
        errors,
        route,
        device,
        bool(progress),
        subset_by_value,
    )


def _value_range(subset_by_value: Any) -> tuple[float, float]:
    """The bounds of the half-open interval (low, high]."""
    try:
        low, high = (float(bound) for bound in subset_by_value)
    except (TypeError, ValueError):
        raise ValueError(
            f"subset_by_value must be two numbers (low, high), got {subset_by_value!r}"
        ) from None
    if not low < high:
        raise ValueError(f"subset_by_value must satisfy low < high, got ({low}, {high})")
    return low, high


def _index_range(subset_by_index: Any) -> tuple[int, int]:
    try:
        first, last = subset_by_index
        return operator.index(first), operator.index(last)
    except (TypeError, ValueError):
        raise ValueError(
            f"subset_by_index must be two integers (first, last), got {subset_by_index!r}"
        ) from None


def _reads_lower(lower: object, uplo: str | None) -> bool:
    if isinstance(lower, str):
        raise TypeError(f'lower must be True or False, got {lower!r}: write UPLO="{lower}"')
    if uplo is None:
        return bool(lower)
    if uplo not in ("L", "U", "l", "u"):
        raise ValueError(f'UPLO must be "L" or "U", got {uplo!r}')
    if uplo in ("U", "u"):
        return False
    if not lower:
        raise ValueError(f'lower=False contradicts UPLO="{uplo}": pass only one of them')
    return True


def _check_driver(driver: str, generalized: bool, subset: bool) -> None:
    drivers = _PENCIL_DRIVERS if generalized else _STANDARD_DRIVERS
    if driver not in _STANDARD_DRIVERS + _PENCIL_DRIVERS:
        fault = "is unknown"
    elif driver not in drivers:
        fault = "does not accept b" if generalized else "requires b"
    elif subset and driver not in _SUBSET_DRIVERS:
        fault = "cannot compute subsets of eigenvalues"
    else:
        return
    able = ", ".join(repr(name) for name in drivers if name in _SUBSET_DRIVERS or not subset)
    raise ValueError(f"driver {driver!r} {fault}: expected None or one of {able}")


def _check_common(errors: object, route: object, device: object) -> str | None:
    """Check the arguments that all functions share, and return the device's label."""
    if errors not in (None, "raise", "nan"):
        raise ValueError(f'errors must be "raise", "nan" or None, got {errors!r}')
    if route is not None and not isinstance(route, str):
        raise TypeError(f"route must be the name of a route or None, got {route!r}")
    if device is None:
        return None
    # The device objects of torch and JAX are spelled this way too.
    kind, colon, number = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (colon and not number.isdecimal()):
        raise ValueError(f'device must be "cpu", "cuda", "cuda:<number>" or None, got {device!r}')
    return f"cuda:{int(number)}" if kind == "cuda" and colon else kind
