"""`foreach`: makes the calls that the plan lists, parts their results, and names the failures."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from xlinalg._adapters.operations import BareOperations, Operations
from xlinalg._core.arrays import Array
from xlinalg._core.errors import LinAlgError, list_error
from xlinalg._engine.progress import counting_matrices
from xlinalg._functions.foreach import overlap
from xlinalg._functions.foreach.packing import solve_packed
from xlinalg._functions.foreach.padding import options_of_eigh, solve_padded
from xlinalg._functions.foreach.plan import (
    Group,
    Share,
    as_items,
    is_ours,
    must_raise,
    note_for,
    place_of,
    plan_calls,
)
from xlinalg._functions.funmh import from_pairs, funmh


def foreach(function: Callable[..., Any], matrices: Iterable[Array], **options: Any) -> list[Any]:
    """``[function(a, **options) for a in matrices]``, in few calls and with one wait for the GPU.

    Matrices of one shape, dtype and device share a call. On a GPU, `eigh`, `eigvalsh` and `funmh`
    also let nearby orders share one. torch and JAX can differentiate the results.

    Parameters
    ----------
    function : callable
        One of xlinalg's functions. Any other is called once for each item.
    matrices : sequence of (..., m, n) arrays
        Matrices or stacks, which may differ in shape, dtype, library and device.
    **options
        The function's other arguments, by name. They are the same for every item. One that is a
        function, such as `func`, is called for each item apart.

    Returns
    -------
    list
        What `function` returns, for each item. Results that shared a call may be views of one
        array, and may differ by rounding from those of separate calls.

    Raises
    ------
    LinAlgError
        If matrices fail. It names their positions in the list, and their batch indices there.

    Examples
    --------
    >>> import xlinalg
    >>> xlinalg.foreach(xlinalg.eigvalsh, [[[4.0]], [[2.0, 1.0], [1.0, 2.0]]])
    [array([4.]), array([1., 3.])]
    """
    items = as_items(function, matrices)
    if not (is_ours(function) and options.get("progress")):
        return _solve_all(function, items, options, lambda solved: None)
    # A lazy array's own call says why it has no progress to show.
    is_lazy = any(hasattr(x, "dask") for x in items)
    with counting_matrices(function.__name__, _count(items)) as advance:
        return _solve_all(
            function,
            items,
            {**options, "progress": is_lazy},
            lambda solved: advance(_count(solved)),
        )


def _solve_all(
    function: Callable[..., Any],
    items: list[Array],
    options: Mapping[str, Any],
    advance: Callable[[list[Array]], object],
) -> list[Any]:
    results: list[Any] = [None] * len(items)
    errors: dict[int, LinAlgError] = {}

    def solve_as_given(ops: Operations, position: int) -> None:
        try:
            with getattr(ops.adapter, "at_position", contextlib.nullcontext)(position):
                results[position] = function(items[position], **options)
        except LinAlgError as error:
            errors[position] = error
        except Exception as error:
            error.add_note(note_for([position]))
            raise

    def solve_shared(share: Share) -> tuple[list[Any], Array | None]:
        quiet = {**options, "errors": "nan"} if must_raise(share.ops, options) else options
        try:
            return _solve_share(function, share, quiet)
        except Exception as error:
            error.add_note(note_for(share.positions))
            raise

    shares = plan_calls(function, items, options)
    for share in shares:
        if share.is_as_given:
            solve_as_given(share.ops, share.positions[0])
            advance(share.groups[0].items)

    unchecked: dict[Hashable, list[tuple[Share, Array]]] = {}
    shared = [share for share in shares if not share.is_as_given]
    for share, (joined, witness) in overlap.solve_all(shared, options, solve_shared):
        for position, result in zip(share.positions, _of_items(share, joined), strict=True):
            results[position] = result
        if must_raise(share.ops, options):
            witness = _first(joined[0]) if witness is None else witness
            flagged = unchecked.setdefault(place_of(witness), [])
            flagged.append((share, _has_nan(share.ops, witness)))
        advance([items[position] for position in share.positions])

    # NaN shows that a matrix may have failed. Solving its item again says whether, and why.
    for flagged in unchecked.values():
        for share in _with_flag_set(flagged):
            for position in share.positions:
                if _has_nan(share.ops, _first(results[position])):
                    solve_as_given(share.ops, position)
    if errors:
        raise list_error(errors)
    return results


def _solve_share(
    function: Callable[..., Any], share: Share, options: Mapping[str, Any]
) -> tuple[list[Any], Array | None]:
    """The result for each group, or else for each item.

    After padding there is also an array that holds NaN if any matrix failed.
    """
    ops, groups, _ = share
    items = [item for group in groups for item in group.items]
    solve_together: Callable[..., tuple[list[Any], Array]] = solve_padded
    if len(groups) > 1 and isinstance(ops, BareOperations) and ops.are_bare(items):
        solve_together = solve_packed
        if function is not funmh:
            return solve_packed(ops, items, options_of_eigh(function, options))
    with ops.scope():
        stacks = [_joined(ops, group) for group in groups]
    if len(groups) == 1:
        apart = {name: _item_by_item(ops, groups[0], x) for name, x in options.items()}
        return [function(stacks[0], **apart)], None
    joined, witness = solve_together(ops, stacks, options_of_eigh(function, options))
    if function is funmh:
        joined = [
            from_pairs(a, w, v, _item_by_item(ops, group, options["func"]))
            for group, a, (w, v) in zip(groups, stacks, joined, strict=True)
        ]
    return joined, witness


def _of_items(share: Share, joined: list[Any]) -> list[Any]:
    if len(joined) == len(share.positions):
        return joined
    pairs = zip(share.groups, joined, strict=True)
    return [part for group, result in pairs for part in _parted(share.ops, group, result)]


def _item_by_item(ops: Operations, group: Group, option: Any) -> Any:
    """A function such as ``w / w.max()`` must see one item's eigenvalues, as it would in a loop."""
    if not callable(option) or len(group.items) == 1:
        return option
    return lambda w: ops.xp.stack([option(x) for x in ops.unstack(w)], axis=0)


def _joined(ops: Operations, group: Group) -> Array:
    if len(group.items) == 1:
        return group.items[0]
    if group.is_uniform:
        return ops.xp.stack(group.items, axis=0)
    pairs = zip(group.items, group.lengths, strict=True)
    return ops.xp.concat([ops.xp.reshape(x, (k, *x.shape[-2:])) for x, k in pairs], axis=0)


def _parted(ops: Operations, group: Group, result: Any) -> list[Any]:
    if len(group.items) == 1:
        return [result]
    if isinstance(result, tuple):
        rows = zip(*[_parted(ops, group, x) for x in result], strict=True)
        return [type(result)(*row) if hasattr(result, "_fields") else row for row in rows]
    if group.is_uniform:
        return ops.unstack(result)
    parts = zip(group.items, ops.split(result, group.lengths), strict=True)
    return [ops.xp.reshape(part, (*x.shape[:-2], *result.shape[1:])) for x, part in parts]


def _first(result: Any) -> Array:
    return result[0] if isinstance(result, tuple) else result


def _has_nan(ops: Operations, x: Array) -> Array:
    with ops.scope():
        return ops.xp.any(ops.xp.isnan(x))


def _with_flag_set(flagged: list[tuple[Share, Array]]) -> list[Share]:
    """The flags are on one device. Where none is set, this is the only wait for it."""
    ops = flagged[0][0].ops
    with ops.scope():
        if not ops.xp.any(ops.xp.stack([flag for _, flag in flagged])):
            return []
    return [share for share, flag in flagged if flag]


def _count(items: list[Array]) -> int:
    return sum([math.prod(x.shape[:-2]) for x in items])
