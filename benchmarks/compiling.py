"""Times first calls on a GPU, each in a new process with an empty kernel cache, on two cores.

The clock starts once the input is on the GPU, and stops when the result is there.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import xlinalg
from benchmarks import checks
from benchmarks.harness import gaussian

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


def run_here(name: str, dtype: str) -> None:
    import cupy

    call, batch, orders, target = RUNS[name]
    times = []
    for n in orders:
        a = gaussian(np, batch, n, dtype, hermitian=call == "eigh")
        given = cupy.asarray(a)
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        results = getattr(xlinalg, call)(given)
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
        # On the host, so that the cache holds only xlinalg's modules.
        checks.check(call, a[:1], tuple(x.get()[:1] for x in results))
    stalls = sum(seconds > _STALL_SECONDS for seconds in times)
    modules = len(list(Path(os.environ["CUPY_CACHE_DIR"]).glob("*.cubin")))
    print(
        f"{name:12}{dtype:11}{sum(times):5.1f} s, {modules} modules in {stalls} waits of at most "
        f"{max(times):.1f} s, target {target} s {'met' if sum(times) <= target else 'MISSED'}",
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
