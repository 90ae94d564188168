"""Chooses a method from a decomposition's table. No other file does."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TypeAlias

from xlinalg._backends.gpu.device import Gpu
from xlinalg._core.call import DECOMPOSITIONS, Call, Task
from xlinalg._core.decomposition import Method, decomposition_of

Device: TypeAlias = Gpu | None
"""Where arrays live or are solved. None is the host."""


def refusal(method: Method, device: Device, task: Task) -> str | None:
    """Why the method cannot solve the task for arrays on `device`, if it cannot."""
    if method.on_gpu and device is None:
        return 'needs a GPU array, or device="cuda"'
    return method.supports(device if method.on_gpu else None, task)


def candidates(call: Call) -> list[Method]:
    """The methods that the call's `route` allows."""
    methods = decomposition_of(call).methods
    if named := [m for m in methods if call.route in (None, m.name, m.route)]:
        return named
    owners = [
        name
        for name, decomposition in DECOMPOSITIONS.items()
        if any(call.route in (m.name, m.route) for m in decomposition.methods)
    ]
    if owners:
        raise ValueError(
            f"route {call.route!r} cannot serve this call: it solves only {', '.join(owners)}"
        )
    names = dict.fromkeys([*(m.route for m in methods), *(m.name for m in methods)])
    raise ValueError(f"unknown route {call.route!r}: expected one of {', '.join(map(repr, names))}")


def choose(device: Device, task: Task, *, may_wait: bool = True) -> Method:
    """The method for a task whose arrays are on `device`.

    Among those that the caller allows and that support the task, GPU methods go before the host's.
    Of these it is the first that prefers the task, or else the first.
    """
    reasons, able = [], list[Method]()
    for method in candidates(task.call):
        if method.waits and not may_wait and able:
            break  # Merely asking a vendor's library can ruin a capture.
        if reason := refusal(method, device, task):
            reasons.append(reason)
        elif method.on_gpu and method.prefers(device, task):
            return method
        else:
            able.append(method)
    if not able:
        raise ValueError(f"route {task.call.route!r} cannot serve this call: it {reasons[-1]}")
    if able[0].on_gpu:
        return able[0]
    return next((method for method in able if method.prefers(None, task)), able[0])


@functools.lru_cache(maxsize=256)
def for_chunk(device: Device, method: Method, part: Task) -> Method:
    """The method of the same route that suits a part of the stack."""
    if part.call.route == method.name:
        return method
    return choose(device, part._replace(call=part.call._replace(route=method.route)))


def verdicts(device: Device, task: Task) -> Iterator[tuple[Method, str | None]]:
    """Every method with the reason why it loses, or with None if it is chosen."""
    chosen, allowed = choose(device, task), candidates(task.call)
    for method in decomposition_of(task.call).methods:
        if method is chosen:
            yield method, None
        elif reason := refusal(method, device, task):
            yield method, reason
        elif method not in allowed:
            yield method, f"is not the route asked for, {task.call.route}"
        elif chosen.on_gpu and not method.on_gpu:
            yield method, "would copy the arrays to the host"
        else:
            yield method, f"is slower than {chosen.name} at this shape"
