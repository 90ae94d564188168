"""The Hermitian calls at the orders where a kernel changes, each beside the order before it."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import xlinalg
from benchmarks.checks import check
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from tests.support.calls import task_of
from xlinalg._backends.gpu.cupy_device import find_gpus
from xlinalg._backends.gpu.device import DeviceFacts
from xlinalg._backends.gpu.schedule import schedule_for
from xlinalg._decompositions.eigh import large

FIRST_ORDER, LAST_ORDER = 33, 1100
# Above the last order, only those that begin a tile are looked at.
ORDERS = (*range(FIRST_ORDER, LAST_ORDER + 1), *range(1105, 4200, 16))
LONG_STACK_ENTRIES = 2**24
LARGEST_RISE = 1.5


def run(selection: Selection) -> Iterator[Row]:
    if not (gpus := find_gpus()[0]):
        return
    for call, n, dtype in itertools.product(("eigh", "eigvalsh"), ORDERS, DTYPES):
        for batch in _batches(n):
            kernels = functools.partial(_kernels, gpus[0].facts, call, batch, dtype)
            if not selection.wants(call, batch, n, dtype):
                continue
            if n == FIRST_ORDER or kernels(n) != kernels(n - 1):
                ours, before = (_time(call, batch, order, dtype) for order in (n, n - 1))
                yield Row(call, batch, n, dtype, ours, {"n - 1": before}, 1 / LARGEST_RISE)


def _batches(n: int) -> list[int]:
    long_stack = max(1, LONG_STACK_ENTRIES >> 2 * (n.bit_length() - 1))
    return sorted({1, 16 if n <= LAST_ORDER else 1, long_stack})


def _kernels(facts: DeviceFacts, call: str, batch: int, dtype: str, n: int) -> set[Any]:
    task = task_of(getattr(xlinalg, call), dtype, n, batch)
    planner = large.plan_pairs if call == "eigh" else large.plan_values
    modules = (launch.module for launch in schedule_for(facts, planner, task).launches)
    return {(module.file, *module.defines.items()) for module in modules}


def _time(call: str, batch: int, n: int, dtype: str) -> float:
    import cupy

    a = gaussian(cupy, batch, n, dtype, hermitian=True)
    solve = functools.partial(getattr(xlinalg, call), a)
    milliseconds, result = measure(solve, cupy.cuda.Device().synchronize, seconds=0.005)
    check(call, a, result)
    return milliseconds
