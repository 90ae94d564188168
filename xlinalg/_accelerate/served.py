"""What the table of a library holds. Each library's module has one, named `LIBRARY`."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from xlinalg._core.arrays import Array
from xlinalg._core.call import Call
from xlinalg._reports.explanation import parse_call

Function: TypeAlias = Callable[..., Any]
Peer: TypeAlias = Literal["numpy", "torch", "python"]
"""Whose loop takes a library's function through a stack on the host."""
Undo: TypeAlias = Callable[[], None]
Front: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], Any]
"""Takes a call's arguments as they are packed. One Python frame lies between it and the caller."""
MakeFront: TypeAlias = Callable[["Served", Function], Front]
"""Takes a row and the library's original, and gives what is to be called in its place."""


class PassOn(Exception):
    """The call is left to the library, for the reason given. Nothing has been written."""


@dataclasses.dataclass(frozen=True, eq=False)
class Served:
    """A function of another library."""

    name: str
    ours: Function
    """The function of xlinalg whose plan tells whether a call would gain."""
    solve: Function
    """Takes `device` and then the library's own arguments, and answers as the library would."""
    peer: Peer

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.solve)


@dataclasses.dataclass(frozen=True, eq=False)
class Library:
    install: Callable[[MakeFront], list[Undo]]
    """Raises `ImportError`, before it changes anything, for a version that is too old."""
    check: Callable[[Array], None]
    """Raises `PassOn` for a first argument that is the library's to convert or to refuse."""
    takes_lists: bool = False
    solves_in_double: bool = False


@functools.cache
def call_of(function: Function, **options: Any) -> Call:
    return parse_call(function, (), **options)[0]


def bound(signature: inspect.Signature, *args: Any, **kwargs: Any) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError:
        raise PassOn("xlinalg does not take these arguments") from None


def reads_lower(triangle: Any) -> bool:
    if triangle not in ("L", "U"):
        raise PassOn("UPLO names no triangle")
    return bool(triangle == "L")
