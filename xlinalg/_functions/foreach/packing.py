"""Pads and crops as `padding` does, in one launch each, where no derivative or tracer needs more.

In an array library's operations, each item would take several launches.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xlinalg._adapters.operations import BareOperations
from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.schedule import Module, Program, Schedule, given, program_for
from xlinalg._core.arrays import Array, DType, Shape
from xlinalg._decompositions.eigh.api import EighResult, eigh
from xlinalg._decompositions.eigh.options import reads_lower

_THREADS = 512
_ARGUMENTS = {"pad": 4, "crop": 6}


def solve_packed(
    ops: BareOperations, stacks: Sequence[Array], options: Mapping[str, Any]
) -> tuple[list[Any], Array]:
    """As `padding.solve_padded`, for stacks of which `ops.are_bare` holds."""
    lower = reads_lower(options.get("lower", True), options.get("UPLO"))
    shapes = [tuple(x.shape) for x in stacks]
    order = max([shape[-1] for shape in shapes])
    with ops.scope():
        stacks = [ops.in_memory(x) for x in stacks]
        places = _places(ops.addresses(stacks), shapes, stacks[0].dtype.itemsize)
        table = ops.uploaded(places)
        whole = ops.empty((len(places), order, order), stacks[0].dtype)

        def launch(entry: str, *arguments: int) -> None:
            def run(device: Gpu, view: Array) -> None:
                program = program_of(device, entry, view.dtype, len(places))
                program.run(*ops.addresses([table]), order, *arguments)

            ops.adapter.on_gpu(whole, run)

        launch("pad", int(lower), *ops.addresses([whole]))
        solved = eigh(whole, **options)
        padded = list(solved) if isinstance(solved, tuple) else [solved]
        wanted = [[shape[:-1] for shape in shapes], shapes][: len(padded)]
        flat = [
            ops.empty((sum(map(math.prod, each)),), x.dtype)
            for x, each in zip(padded, wanted, strict=True)
        ]
        launch("crop", *(*ops.addresses(padded), 0)[:2], *(*ops.addresses(flat), 0)[:2])
        values, *vectors = map(ops.carved, flat, wanted)
    return list(map(EighResult, values, *vectors)) if vectors else values, flat[0]


def _places(starts: Sequence[int], shapes: Sequence[Shape], itemsize: int) -> Array:
    """`Place` of packing.cuh for each matrix."""
    orders = np.array([shape[-1] for shape in shapes])
    sizes = np.array(list(map(math.prod, shapes)))
    lengths = sizes // orders**2
    n = np.repeat(orders, lengths)
    first_value, first_entry = np.cumsum(n) - n, np.cumsum(n * n) - n * n
    # Where each item's stack would have to begin, if the items before it lay in front of it.
    origins = np.array(starts) - (np.cumsum(sizes) - sizes) * itemsize
    matrices = np.repeat(origins, lengths) + first_entry * itemsize
    return np.stack([matrices, n, first_value, first_entry], axis=1).astype(np.int64)


def program_of(device: Gpu, entry: str, dtype: DType, matrices: int) -> Program:
    return program_for(device, _plan, (entry, dtype, matrices))


def _plan(schedule: Schedule[tuple[str, DType, int]]) -> None:
    entry, dtype, matrices = schedule.job
    schedule.launch(
        Module("packing", dtype, {"THREADS": _THREADS}),
        matrices,
        _THREADS,
        *given(_ARGUMENTS[entry]),
        entry=entry,
        shared_bytes=16 * _THREADS // schedule.facts.lanes,
    )
