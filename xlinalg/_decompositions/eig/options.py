"""What a call of `eig` asks for, and what its methods are handed."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

from xlinalg._core.arguments import make_call
from xlinalg._core.arrays import Array
from xlinalg._core.call import Call, OutputSpec, Stack, Task

_ORDERS = ("real", "-real", "abs", "-abs")


class Options(NamedTuple):
    right: bool
    """Whether right eigenvectors are wanted."""
    left: bool = False
    balance: bool = True
    generalized: bool = False
    homogeneous: bool = False
    """Values come as (alpha, beta) rows. Only with `generalized`."""


class EigStack(Stack):
    """The arrays by name."""

    __slots__ = ()
    a = property(lambda self: self.operands[0])
    b = property(lambda self: self.operands[1] if self.operands[1:] else None)
    values = property(lambda self: self.outputs[0])
    left = property(lambda self: self.outputs[1])
    right = property(lambda self: self.outputs[2])


def outputs(task: Task) -> tuple[OutputSpec | None, ...]:
    options, n, dtype = task.options, task.n, task.complex_dtype
    vectors = OutputSpec((n, n), dtype)
    values = OutputSpec((2, n) if options.homogeneous else (n,), dtype)
    return values, vectors if options.left else None, vectors if options.right else None


def refusal_of_pencils(task: Task) -> str | None:
    return "does not solve generalized general problems" if task.options.generalized else None


def eig_call(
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
) -> Call:
    """The call of `eig` or `eigvals`."""
    generalized = b is not None
    if generalized and isinstance(b, str | bool):
        raise TypeError(f"the second argument is the matrix b of a pencil, got {b!r}")
    options = Options(
        bool(right),
        bool(left),
        bool(balance),
        generalized,
        generalized and bool(homogeneous_eigvals),
    )
    return make_call("eig", options, check_finite, errors, route, device, progress)


def check_order(order: object) -> None:
    if order is not None and not (isinstance(order, str) and order in _ORDERS):
        raise ValueError(f'order must be "real", "-real", "abs", "-abs" or None, got {order!r}')


def parse(given: dict[str, Any]) -> tuple[Call, tuple[Array, ...]]:
    given = {"left": False, "right": False, **given}
    call = eig_call(*(given[name] for name in inspect.signature(eig_call).parameters))
    check_order(given["order"])
    return call, (given["a"], given["b"])[: 1 + call.options.generalized]
