"""Lets the calls for a list run side by side on a GPU, which each would leave mostly idle."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from xlinalg._adapters.operations import BareOperations
from xlinalg._functions.foreach.plan import Share

_STREAMS = 8  # CUDA maps streams onto 8 hardware queues.
# Each stream's pool keeps the workspace of its largest call, and the results are held twice.
_MOST_ENTRIES = 2**22
_ENTRIES_BETWEEN_JOINS = 2**25
_PLAIN = (str, int, float, type(None))


def solve_all(
    shares: Sequence[Share], options: Mapping[str, Any], solve: Callable[[Share], Any]
) -> Iterator[tuple[Share, Any]]:
    """Each share with what `solve` gives for it, which is arrays or None in tuples or lists."""
    # The caller's own functions and arrays stay on the caller's stream.
    is_plain = options.get("device") is None and all(map(_is_plain, options.values()))
    waves: dict[tuple[BareOperations, int], list[Share]] = {}
    entries = 0
    for share in shares:
        if is_plain and isinstance(share.ops, BareOperations) and (size := _size(share.ops, share)):
            entries += size
            waves.setdefault((share.ops, entries // _ENTRIES_BETWEEN_JOINS), []).append(share)
        else:
            yield share, solve(share)
    for (ops, _), wave in waves.items():
        yield from zip(wave, _side_by_side(ops, wave, solve), strict=True)


def _is_plain(option: object) -> bool:
    return all(map(_is_plain, option)) if type(option) is tuple else isinstance(option, _PLAIN)


def _size(ops: BareOperations, share: Share) -> int:
    """Its entries if it may overlap with others, and otherwise zero. Padded ones are few."""
    items = share.groups[0].items
    # Before any comparison of sizes, which would bound a traced stack's length.
    if len(share.groups) > 1 or hasattr(ops.adapter, "delegate") or not ops.are_bare(items):
        return 0
    entries = sum([math.prod(x.shape) for x in items])
    return entries if entries <= _MOST_ENTRIES else 0


def _side_by_side(
    ops: BareOperations, shares: list[Share], solve: Callable[[Share], Any]
) -> list[Any]:
    if len(shares) == 1:
        return [solve(shares[0])]
    found = []
    with ops.side_streams(min(len(shares), _STREAMS)) as streams:
        if not streams:
            return list(map(solve, shares))
        for share, stream in zip(shares, itertools.cycle(streams)):
            with ops.on_stream(stream):
                found.append(solve(share))
    # A pool hands a stream's freed memory out again at once, whichever other stream still reads it.
    with ops.scope():
        return [_copied(ops, x) for x in found]


def _copied(ops: BareOperations, x: Any) -> Any:
    if not isinstance(x, tuple | list):
        return x if x is None else ops.copied(x)
    parts = [_copied(ops, part) for part in x]
    return type(x)(*parts) if hasattr(x, "_fields") else type(x)(parts)
