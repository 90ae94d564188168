"""Dask arrays. Each chunk of the batch is one task, solved by its own library's adapter."""

from __future__ import annotations

import itertools
import math
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from xlinalg import _routes
from xlinalg._adapters import adapter_for
from xlinalg._adapters.eager import layout_of, refuse_sparse
from xlinalg._problem import Array, Layout, Problem, Shape, describe
from xlinalg._results import LinAlgError, failure_error
from xlinalg._routes import Device


def solve(problem: Problem, a: Any, b: Any) -> tuple[Array, ...]:
    layout, batch_chunks, operands = _aligned(problem, a, b)
    axes = len(batch_chunks)
    kind, token = "eigh" if problem.hermitian else "eig", tokenize(tuple(problem), *operands)
    name = f"xlinalg-{kind}-{token}"
    starts = [(0, *itertools.accumulate(sizes)) for sizes in batch_chunks]
    blocks = list(itertools.product(*(range(len(sizes)) for sizes in batch_chunks)))

    # One task a chunk gives all its results, so that values and vectors share the solve.
    solves = [
        Task(
            (name, *block),
            _solve_chunk,
            problem,
            tuple(starts[axis][index] for axis, index in enumerate(block)),
            *(TaskRef(_key_in(operand, block)) for operand in operands),
        )
        for block in blocks
    ]
    graph = HighLevelGraph.from_collections(name, {task.key: task for task in solves}, operands)
    results = []
    for number, (shape, dtype) in enumerate(layout.outputs):
        result = f"xlinalg-{kind}-{'vectors' if number else 'values'}-{tokenize(token, number)}"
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


def locate(problem: Problem, a: Any, b: Any) -> tuple[Device, Layout]:
    layout, batch_chunks, operands = _aligned(problem, a, b)
    n, dtype = layout.task.n, layout.task.dtype
    sample = _meta(operands[0], 2, dtype)
    device, _ = adapter_for(sample).locate(problem._replace(subset=None), sample, None)
    return device, describe(problem, (*map(max, batch_chunks), n, n), dtype.name)


def _aligned(problem: Problem, a: Any, b: Any) -> tuple[Layout, tuple[Shape, ...], list[Any]]:
    """The layout, the batch's chunks, and the operands cut into those and into whole matrices."""
    if problem.progress:
        raise ValueError(
            "progress=True has nothing to show for a lazy Dask result: watch the computation with "
            "`distributed.progress` or `tqdm.dask.TqdmCallback`"
        )
    if problem.route is not None:
        _routes.named(problem.route)
    operands = [_as_dask(operand) for operand in (a, b) if operand is not None]
    layout = layout_of(problem, operands[0], operands[1] if operands[1:] else None)
    # An axis is cut as in `a`, unless `a` is broadcast along it or is not a Dask array.
    cuts: dict[int, Shape] = {}
    for operand in [x for x in (a, b) if isinstance(x, da.Array)] + operands:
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


def _solve_chunk(problem: Problem, start: Shape, a: Array, b: Array | None = None) -> Any:
    try:
        return adapter_for(a, b).solve(problem, a, b)
    except LinAlgError as error:
        failures = {reason: indices + start for reason, indices in error._failures.items()}
        raise failure_error(failures) from None


def _pick(results: tuple[Array, ...], number: int) -> Array:
    return results[number]
