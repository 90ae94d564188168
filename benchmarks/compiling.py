"""Times first calls on a GPU, each in a new process with an empty kernel cache, on two cores.

The clock starts once the input is on the GPU, and stops when the result is there. Without a GPU,
it times the compiling of an H100's modules.
"""

from __future__ import annotations

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
import types
from pathlib import Path
from typing import Any

import numpy as np

import xlinalg
from benchmarks import checks
from benchmarks.harness import gaussian
from tests.emulator import nvrtc
from tests.support import mock_cupy
from tests.support.calls import layout_of
from xlinalg._backends.gpu.cupy_device import find_gpus

# The call, the stack, the orders, and the target in seconds.
RUNS = {
    "eigh-100": ("eigh", 64, [100], 4),
    "eigh-512": ("eigh", 16, [512], 4),
    "eigh-2048": ("eigh", 1, [2048], 4),
    "eig-200": ("eig", 64, [200], 4),
    "eig-1024": ("eig", 1, [1024], 4),
    "eigh-sweep": ("eigh", 16, range(2, 597, 9), 12),
    "eig-sweep": ("eig", 16, range(2, 300, 9), 12),
}
_STALL_SECONDS = 0.2


def solve_on_gpu(call: str, batch: int, n: int, dtype: str) -> float:
    import cupy

    a = gaussian(np, batch, n, dtype, hermitian=call == "eigh")
    given = cupy.asarray(a)
    cupy.cuda.Device().synchronize()
    start = time.perf_counter()
    results = getattr(xlinalg, call)(given)
    cupy.cuda.Device().synchronize()
    seconds = time.perf_counter() - start
    # On the host, so that the cache holds only xlinalg's modules.
    checks.check(call, a[:1], tuple(x.get()[:1] for x in results))
    return seconds


def compile_for_h100(call: str, batch: int, n: int, dtype: str) -> float:
    """xlinalg's own threads call NVRTC, through a mock of CuPy that loads and launches nothing."""
    device, layout = _mock_device(), layout_of(getattr(xlinalg, call), dtype, n, batch)
    start = time.perf_counter()
    mock_cupy.launch(device, layout)
    return time.perf_counter() - start


@functools.cache
def _mock_device() -> Any:
    import pytest

    def compile_source(code: str) -> None:
        cubin, _ = nvrtc.compile_module(types.SimpleNamespace(source=lambda: code))
        Path(os.environ["CUPY_CACHE_DIR"], f"{hash(code)}.cubin").write_bytes(cubin)

    return mock_cupy.mock_gpu(pytest.MonkeyPatch(), compile_source).device


def run_here(name: str, dtype: str) -> None:
    call, batch, orders, target = RUNS[name]
    solve = solve_on_gpu if find_gpus()[0] else compile_for_h100
    start = time.process_time()
    times = [solve(call, batch, n, dtype) for n in orders]
    stalls = sum(seconds > _STALL_SECONDS for seconds in times)
    modules = len(list(Path(os.environ["CUPY_CACHE_DIR"]).glob("*.cubin")))
    verdict = f"target {target} s {'met' if sum(times) <= target else 'MISSED'}"
    if solve is compile_for_h100:
        verdict = f"NVRTC alone, {time.process_time() - start:.1f} s of the processor's time"
    print(
        f"{name:12}{dtype:11}{sum(times):5.1f} s, {modules} modules in {stalls} waits of at most "
        f"{max(times):.1f} s, {verdict}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compiling", description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"of {', '.join(RUNS)}")
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if unknown := set(given.runs) - set(RUNS):
        parser.error(f"no run is called {unknown.pop()!r}")
    if given.here:
        run_here(*given.runs, given.dtype)
        return
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: given.cores])
    for name in given.runs or RUNS:
        with tempfile.TemporaryDirectory() as cache:
            # NVRTC has a cache of its own.
            variables = {**os.environ, "CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
            command = ["-m", "benchmarks.compiling", "--here", "--dtype", given.dtype, name]
            subprocess.run([sys.executable, *command], env=variables, check=True)


if __name__ == "__main__":
    main()
