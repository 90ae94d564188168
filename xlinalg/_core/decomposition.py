"""What the engine and the adapters know of a decomposition."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from xlinalg._core.arrays import Array, DType, Shape
from xlinalg._core.call import DECOMPOSITIONS, Call, Layout, OutputSpec, Stack, Task

Parser: TypeAlias = Callable[[dict[str, Any]], tuple[Call, tuple[Array, ...]]]
"""Takes a public function's arguments by name, and gives its call and its operands."""
Shortcut: TypeAlias = Callable[[Array], tuple[Array, ...] | None]
"""Takes the one NumPy operand of a call, and gives its results, or None if any matrix failed."""


@dataclasses.dataclass(frozen=True, eq=False)
class Method:
    """One way to solve. Its functions take the device, which is None for the host."""

    name: str
    route: str
    """The name of its group. `route=` takes either."""
    summary: str
    solve: Callable[[Any, Task, Stack], None]
    """Fills the outputs and the statuses. May be repeated after a `MemoryError`."""
    supports: Callable[[Any, Task], str | None] = lambda device, task: None
    """None, or why it cannot serve, worded to follow its name ("needs n <= 32")."""
    prefers: Callable[[Any, Task], bool] = lambda device, task: True
    """Whether it measured faster than the methods below it in the table."""
    workspace: Callable[[Any, Task], int] = lambda device, task: 0
    """The bytes that `solve` allocates, as far as they grow with the stack."""
    on_gpu: bool = False
    waits: bool = True
    """Whether it waits for the GPU even with errors="nan"."""
    shortcut: Callable[[Layout], Shortcut | None] = lambda layout: None
    """For a host call so short that the engine's own steps would take longer than the solve."""
    needed_options: tuple[str, ...] = ()
    """Options that are true in every call that it serves. `show_config` sets them to probe it."""


class Point(NamedTuple):
    """Where a derivative is taken."""

    call: Call
    operands: tuple[Array, ...]
    """In the solving dtype. They may be None unless the rules read them."""
    results: tuple[Array, ...]
    """Those of the widened call."""


class Derivatives(Protocol):
    """The rules, in the operations of an `Algebra`. None is a tangent or cotangent of zero.

    `jvp` is linear in its tangents, so JAX can transpose it. `vjp` is that transpose written out
    for torch, in its convention: a cotangent g stands for the change Re <g, dx>. Both are
    themselves differentiable.
    """

    def widen(self, call: Call) -> Call:
        """The call whose results the rules need."""

    def narrow(self, call: Call, results: Sequence[Array]) -> tuple[Array, ...]:
        """The call's results among those of the widened one, or likewise their tangents."""

    def reads_operands(self, call: Call) -> bool: ...

    def jvp(self, algebra: Any, point: Point, tangents: Sequence[Array]) -> tuple[Array, ...]:
        """The tangents of the point's results."""

    def vjp(self, algebra: Any, point: Point, cotangents: Sequence[Array]) -> tuple[Array, ...]:
        """The operands' cotangents, each with the batch shape of the results."""


@dataclasses.dataclass(frozen=True)
class NoDerivatives:
    """The call works on arrays that are tracked, and raises once a derivative is asked for."""

    message: str

    def widen(self, call: Call) -> Call:
        return call

    def narrow(self, call: Call, results: Sequence[Array]) -> tuple[Array, ...]:
        return tuple(results)

    def reads_operands(self, call: Call) -> bool:
        return False

    def jvp(self, algebra: Any, point: Point, tangents: Sequence[Array]) -> tuple[Array, ...]:
        raise NotImplementedError(self.message)

    def vjp(self, algebra: Any, point: Point, cotangents: Sequence[Array]) -> tuple[Array, ...]:
        raise NotImplementedError(self.message)


def require_square(shapes: Sequence[Shape]) -> None:
    for name, shape in zip("ab", shapes, strict=False):
        if len(shape) < 2 or shape[-1] != shape[-2]:
            raise ValueError(
                f"expected square matrices of shape (..., n, n) for {name}, got shape {shape}"
            )
        if shape[-1] != shapes[0][-1]:
            raise ValueError(f"a and b must have the same order, got shapes {shapes[0]}, {shape}")


@dataclasses.dataclass(frozen=True, eq=False)
class Decomposition:
    name: str
    options: type[Any]
    """A named tuple. Exported programs store its fields by name, so new ones need defaults."""
    functions: Mapping[Callable[..., Any], Parser]
    outputs: Callable[[Task], tuple[OutputSpec | None, ...]]
    """For one matrix; None for what is not asked for. May raise for options that do not fit."""
    methods: tuple[Method, ...]
    """In the order of preference."""
    derivatives: Derivatives
    check_shapes: Callable[[Sequence[Shape]], None] = require_square
    dtype: Callable[[Any, DType], DType] = lambda options, common: common
    """The solving dtype, from the options and the operands' common dtype."""
    label: Callable[[Call], str] = lambda call: call.name
    """The name of the function that makes such a call."""
    hints: tuple[str, ...] = ()
    """Options that only save work, and may be set to None."""


def decomposition_of(call: Call) -> Decomposition:
    decomposition: Decomposition = DECOMPOSITIONS[call.name]
    return decomposition
