"""Checks the arguments that all functions share.

No such check is cached, since `torch.compile` must be able to trace it. Each first asks whether
its argument was left at the default, since a small call notices each microsecond.
"""

from __future__ import annotations

from typing import Any

from xlinalg._core.call import Call

COMMON = ("check_finite", "errors", "route", "device", "progress")


def make_call(
    name: str,
    options: Any,
    check_finite: bool,
    errors: Any,
    route: str | None,
    device: Any,
    progress: bool,
) -> Call:
    if errors is not None or route is not None or device is not None:
        device = _check_common(errors, route, device)
    return Call(name, options, bool(check_finite), errors, route, device, bool(progress))


def _check_common(errors: object, route: object, device: object) -> str | None:
    """Returns the device's label."""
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
