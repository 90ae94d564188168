"""The Hermitian calls at the orders where a kernel changes, each beside the order before it."""

import functools
import itertools
from collections.abc import Iterator

import xlinalg
from benchmarks.cells import check
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from xlinalg._gpu.cupy_device import find_gpus

ORDERS = (33, 34, 65, 66, 129, 130, 257, 258, 513, 1025)
LONG_STACK_ENTRIES = 2**24
LARGEST_RISE = 1.5


def run(selection: Selection) -> Iterator[Row]:
    if not find_gpus()[0]:
        return
    for call, n, dtype in itertools.product(("eigh", "eigvalsh"), ORDERS, DTYPES):
        for batch in (1, LONG_STACK_ENTRIES >> 2 * (n.bit_length() - 1)):
            if selection.wants(call, batch, n, dtype):
                ours, before = (_time(call, batch, order, dtype) for order in (n, n - 1))
                yield Row(call, batch, n, dtype, ours, {"n - 1": before}, 1 / LARGEST_RISE)


def _time(call: str, batch: int, n: int, dtype: str) -> float:
    import cupy

    a = gaussian(cupy, batch, n, dtype, hermitian=True)
    solve = functools.partial(getattr(xlinalg, call), a)
    milliseconds, result = measure(solve, cupy.cuda.Device().synchronize, seconds=0.02)
    check(call, a, result)
    return milliseconds
