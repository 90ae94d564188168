"""Ten million real 3 x 3 matrices beside a device copy that moves as many bytes."""

from collections.abc import Iterator

import xlinalg
from benchmarks.checks import check
from benchmarks.harness import Row, Selection, gaussian, measure
from xlinalg._backends.gpu.cupy_device import find_gpus

BATCH, ORDER = 10**7, 3


def run(selection: Selection) -> Iterator[Row]:
    for dtype in ("float32", "float64"):
        if find_gpus()[0] and selection.wants("eigh", BATCH, ORDER, dtype):
            yield _beside_copy(dtype)


def _beside_copy(dtype: str) -> Row:
    import cupy

    wait = cupy.cuda.runtime.deviceSynchronize
    a = gaussian(cupy, BATCH, ORDER, dtype, hermitian=True)
    ours, result = measure(lambda: xlinalg.eigh(a), wait)
    error = check("eigh", a, result)
    # A copy reads and writes each of its bytes. `ndarray.copy` would move them one by one.
    size = (a.nbytes + sum(x.nbytes for x in result)) // 2
    source, target = cupy.ones(size, "uint8"), cupy.empty(size, "uint8")
    copy, _ = measure(lambda: target.data.copy_from_device_async(source.data, size), wait)
    return Row("eigh", BATCH, ORDER, dtype, ours, {"copy": copy}, 1 / 1.5, {"error": error})
