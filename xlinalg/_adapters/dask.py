"""Dask arrays. Each chunk of the batch is one task, solved by its own library's adapter."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from xlinalg._adapters import adapter_for, solve_natively
from xlinalg._adapters.numpy import layout_of, refuse_sparse
from xlinalg._core.arrays import Array, Shape
from xlinalg._core.call import Call, Layout, describe
from xlinalg._core.encoding import encode
from xlinalg._core.errors import LinAlgError, failure_error, list_error
from xlinalg._engine import routing
from xlinalg._engine.routing import Device

_Solver = Callable[..., tuple[Array, ...]]
_POSITION = contextvars.ContextVar[int | None]("position", default=None)


@contextlib.contextmanager
def at_position(position: int) -> Iterator[None]:
    """Tasks that are made in this context name a position in `foreach`'s list when they fail."""
    token = _POSITION.set(position)
    try:
        yield
    finally:
        _POSITION.reset(token)


def solve(call: Call, *given: Any) -> tuple[Array, ...]:
    return delegate(solve_natively, call, *given)


def delegate(solver: _Solver, call: Call, *given: Any) -> tuple[Array, ...]:
    position = _POSITION.get()
    layout, batch_chunks, operands = _aligned(call, *given)
    axes = len(batch_chunks)
    kind, token = call.name, tokenize(solver, position, encode(call), *operands)
    name = f"xlinalg-{kind}-{token}"
    starts = [(0, *itertools.accumulate(sizes)) for sizes in batch_chunks]
    blocks = list(itertools.product(*(range(len(sizes)) for sizes in batch_chunks)))

    # One task a chunk gives all its results, so that they share the solve.
    solves = [
        Task(
            (name, *block),
            _solve_chunk,
            solver,
            call,
            position,
            tuple(starts[axis][index] for axis, index in enumerate(block)),
            *(TaskRef(_key_in(operand, block)) for operand in operands),
        )
        for block in blocks
    ]
    graph = HighLevelGraph.from_collections(name, {task.key: task for task in solves}, operands)
    results = []
    for number, (shape, dtype) in enumerate(layout.outputs):
        result = f"xlinalg-{kind}-result{number}-{tokenize(token, number)}"
        picks = [
            Task((result, *block, *[0] * (len(shape) - axes)), _pick, task.ref(), number)
            for block, task in zip(blocks, solves, strict=True)
        ]
        layers = {**graph.layers, result: {task.key: task for task in picks}}
        results.append(
            da.Array(
                HighLevelGraph(layers, {**graph.dependencies, result: {name}}),
                result,
                (*batch_chunks, *((size,) for size in shape[axes:])),
                meta=_meta(operands[0], len(shape), dtype),
            )
        )
    return tuple(results)


def locate(call: Call, *given: Any) -> tuple[Device, Layout]:
    layout, batch_chunks, operands = _aligned(call, *given)
    task, largest = layout.task, tuple(map(max, batch_chunks))
    # One entry stands for each matrix, so that the chunks' adapter can say where they live.
    entry = np.zeros_like(_meta(operands[0], 1, task.dtype), shape=1)
    samples = [np.broadcast_to(entry, operand.shape) for operand in task.operands]
    device, _ = adapter_for(entry).locate(call, *samples)
    shapes = tuple(x.shape if x.is_shared else (*largest, *x.shape) for x in task.operands)
    return device, describe(call, shapes, (task.dtype.name,) * len(shapes))


def _aligned(call: Call, *given: Any) -> tuple[Layout, tuple[Shape, ...], list[Any]]:
    """The layout, the batch's chunks, and the operands cut into those and into whole matrices."""
    if call.progress:
        raise ValueError(
            "progress=True has nothing to show for a lazy Dask result: watch the computation with "
            "`distributed.progress` or `tqdm.dask.TqdmCallback`"
        )
    if call.route is not None:
        routing.candidates(call)
    operands = [_as_dask(operand) for operand in given]
    layout = layout_of(call, operands)
    # An axis is cut as in `a`, unless `a` is broadcast along it or is not a Dask array.
    cuts: dict[int, Shape] = {}
    for operand in [x for x in given if isinstance(x, da.Array)] + operands:
        for axis in range(-1, 1 - operand.ndim, -1):
            if operand.shape[axis - 2] == layout.batch_shape[axis]:
                cuts.setdefault(axis, operand.chunks[axis - 2])

    def rechunked(operand: Any) -> Any:
        sizes = operand.shape[:-2]
        chunks = [
            cuts[axis] if sizes[axis] == layout.batch_shape[axis] else (1,)
            for axis in range(-len(sizes), 0)
        ]
        return operand.rechunk((*chunks, -1, -1))

    return layout, tuple(cuts[axis] for axis in sorted(cuts)), [rechunked(x) for x in operands]


def _as_dask(operand: Any) -> Any:
    if not isinstance(operand, da.Array):
        refuse_sparse(operand)
        # Not `da.asarray`, which would drop a mask that the chunk's adapter must see.
        return da.from_array(operand, chunks=-1, asarray=False)
    refuse_sparse(operand._meta)
    if any(map(math.isnan, operand.shape)):
        raise ValueError(
            f"the Dask array's shape {operand.shape} is not known: call `.compute_chunk_sizes()`"
        )
    return operand


def _meta(operand: Any, ndim: int, dtype: Any) -> Any:
    # Subclasses of NumPy's array give plain results.
    plain = isinstance(operand._meta, np.ndarray)
    return meta_from_array(np.empty(0) if plain else operand._meta, ndim, dtype)


def _key_in(operand: Any, block: Shape) -> tuple[Any, ...]:
    """The key of the operand's chunk that a block of the batch needs."""
    counts = operand.numblocks[:-2]
    own = block[len(block) - len(counts) :]
    return (operand.name, *(min(i, count - 1) for i, count in zip(own, counts, strict=True)), 0, 0)


def _solve_chunk(
    solver: _Solver, call: Call, position: int | None, start: Shape, *chunks: Array
) -> Any:
    try:
        return solver(call, *chunks)
    except LinAlgError as error:
        failures = {reason: indices + start for reason, indices in error._failures.items()}
        moved = failure_error(failures)
        raise (moved if position is None else list_error({position: moved})) from None


def _pick(results: tuple[Array, ...], number: int) -> Array:
    return results[number]
