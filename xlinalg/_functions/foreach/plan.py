"""Decides which items of a list share a call."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from xlinalg._adapters import adapter_for
from xlinalg._adapters import numpy as eager
from xlinalg._adapters.operations import Operations, operations_for
from xlinalg._core.arrays import Array
from xlinalg._functions.foreach import padding


class Group(NamedTuple):
    """Items whose matrices are of one shape."""

    positions: list[int]
    items: list[Array]

    @property
    def is_uniform(self) -> bool:
        """Whether the items are stacked along a new axis. Otherwise their batches are flattened."""
        return all(x.shape == self.items[0].shape for x in self.items)

    @property
    def lengths(self) -> list[int]:
        return [math.prod(x.shape[:-2]) for x in self.items]


class Share(NamedTuple):
    """One call."""

    ops: Operations
    groups: list[Group]
    """Several are padded to the largest order among them."""
    is_as_given: bool
    """Whether it is the caller's own call for one item, and so raises for itself."""

    @property
    def positions(self) -> list[int]:
        return [position for group in self.groups for position in group.positions]


def as_items(function: object, matrices: Iterable[Any]) -> list[Array]:
    if not callable(function):
        raise TypeError(f"function must be callable, such as eigh, got {type(function).__name__}")
    if isinstance(matrices, Mapping) or not isinstance(matrices, Iterable):
        raise TypeError(f"matrices must be a sequence of arrays, got {type(matrices).__name__}")
    items = list(matrices)
    for position, item in enumerate(items):
        if adapter_for(item) is eager:
            try:
                items[position] = eager.as_numpy(item)
            except (TypeError, ValueError) as error:
                error.add_note(note_for([position]))
                raise
    return items


def note_for(positions: list[int]) -> str:
    return f"while foreach was solving matrices[{positions[0]}]" + (
        f", in one call with {len(positions) - 1} more" if positions[1:] else ""
    )


def place_of(array: Array) -> tuple[Any, str]:
    # Not every library's devices can be hashed.
    return type(array), str(getattr(array, "device", None))


def must_raise(ops: Operations, options: Mapping[str, Any]) -> bool:
    errors = options.get("errors")
    return ops.raises_by_default if errors is None else bool(errors == "raise")


def is_ours(function: object) -> bool:
    """Only of our own functions is it known that they treat each matrix of a stack apart."""
    return str(getattr(function, "__module__", None)).startswith("xlinalg._")


def plan_calls(
    function: Callable[..., Any], items: list[Array], options: Mapping[str, Any]
) -> list[Share]:
    # How many eigenvalues an interval holds may differ from item to item.
    may_share = is_ours(function) and options.get("subset_by_value") is None
    # An array among the options, or one that a function closes over, broadcasts with each batch.
    ranks = [_rank(x) for name, x in options.items() if name != "subset_by_index"]
    keeps_axes = any(ranks) or any(map(callable, options.values()))
    least_rank = max([2, *ranks])

    shares: list[Share] = []
    kinds: dict[Hashable, tuple[Operations, bool, dict[Hashable, Group]]] = {}
    last_traits: tuple[Any, ...] = ()
    for position, item in enumerate(items):
        # A list is mostly of one kind, and comparing is far quicker than making the key.
        if (traits := _traits(item)) != last_traits:
            last_traits, kind = traits, (place_of(item), *traits[2:])
            if kind not in kinds:
                ops = operations_for(item)
                kinds[kind] = ops, may_share and _can_join(ops, options), {}
            ops, can_join, groups = kinds[kind]
        if can_join and item.ndim >= least_rank:
            shape = tuple(map(int, item.shape if keeps_axes else item.shape[-2:]))
            if shape not in groups:
                groups[shape] = Group([], [])
            groups[shape].positions.append(position)
            groups[shape].items.append(item)
        else:
            shares.append(Share(ops, [Group([position], [item])], is_as_given=True))

    for ops, _, groups in kinds.values():
        pads = padding.serves(ops, function, options)
        by_class: dict[Hashable, list[Group]] = {}
        for key, group in groups.items():
            shapes = [x.shape for x in group.items]
            size_class = padding.size_class(shapes) if pads else None
            by_class.setdefault(key if size_class is None else size_class, []).append(group)
        calls = list(by_class.values())
        if pads:
            # The GPU then works on the largest while the host prepares the others.
            calls.sort(key=lambda together: -int(together[0].items[0].shape[-1]))
        shares += [Share(ops, together, is_as_given=False) for together in calls]
    return shares


def _traits(item: Array) -> tuple[Any, ...]:
    """Equal for items that can be joined into one array."""
    # Joined to a tensor that needs a gradient, any other would get results that need one too.
    is_tracked = getattr(item, "requires_grad", False)
    return type(item), getattr(item, "device", None), item.dtype, is_tracked


def _can_join(ops: Operations, options: Mapping[str, Any]) -> bool:
    """An error from a joined call, which came later than foreach, would name the wrong matrix."""
    if hasattr(ops.adapter, "at_position"):
        return False
    return not must_raise(ops, options) or ops.has_values()


def _rank(option: Any) -> int:
    if isinstance(option, list | tuple):
        return 1 + _rank(option[0]) if option else 1
    return int(getattr(option, "ndim", 0))
