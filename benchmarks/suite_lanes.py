"""The CPU kernels beside LAPACK on one core, around the orders at which the route changes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import threadpoolctl

import xlinalg
from benchmarks import suite_functions
from benchmarks.checks import check
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from tests.support import matrix_functions, singular

CALLS = ("eigh", "eigvalsh", "eig", "eigvals", "svd", *suite_functions.NAMES)
LENGTHS = (1, 2, 4, 64)
ORDERS = (24, 32, 40, 48, 64, 96, 128)


def run(selection: Selection) -> Iterator[Row]:
    for cell in itertools.product(CALLS, LENGTHS, ORDERS, DTYPES):
        if selection.wants(*cell) and (cell[2] <= 64 or cell[0] not in ("svd", "expm")):
            yield compare(*cell)


def compare(call: str, batch: int, n: int, dtype: str) -> Row:
    a = gaussian(np, batch, n, dtype, hermitian=call.endswith("h"))
    if call in suite_functions.NAMES:
        a = matrix_functions.tamed(call, a)
    function = getattr(xlinalg, call)
    with threadpoolctl.threadpool_limits(1):
        (ours, result), (lapack, _) = (
            measure(functools.partial(function, a, route=route)) for route in ("simd", "lapack")
        )
    if call == "svd":
        singular.assert_svd(a, *result)
    elif call in suite_functions.NAMES:
        suite_functions.check(call, a, result)
    else:
        check(call, a, result)
    notes = {"default": xlinalg.explain(function, a).route}
    return Row(call, batch, n, dtype, ours, {"LAPACK": lapack}, notes=notes)
