"""Times other libraries' calls on the host, with and without `xlinalg.accelerate`.

A cell is the library's own time over ours, with every call served. A star marks the cells that
`xlinalg/_accelerate/gains.py` chooses to serve. The times are the processor's, on one thread.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib
import os
import time
import timeit
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import threadpoolctl

import xlinalg
from benchmarks.harness import gaussian, measure
from tests.support.targets import only_cpu_build

_TURNS, _SECONDS_PER_TURN = 5, 0.002


def seconds(call: Callable[[], object], *, serves_all: bool) -> tuple[float, float]:
    """The least time of a call without `accelerate` and with it, taken in turns."""
    timer = timeit.Timer(call, timer=time.process_time)
    call()
    count = max(1, round(_SECONDS_PER_TURN / timer.timeit(1)))
    own, ours = [], []
    for _ in range(_TURNS):
        own.append(min(timer.repeat(2, count)))
        variables = {"XLINALG_ACCELERATE_ALL": str(int(serves_all))}
        with mock.patch.dict(os.environ, variables), xlinalg.accelerate():
            ours.append(min(timer.repeat(2, count)))
    return min(own) / count, min(ours) / count


def call_of(library: str, name: str, batch: int, n: int, dtype: str) -> Callable[[], Any]:
    a = gaussian(np, batch, n, dtype, hermitian=name.endswith("h"))
    if name in ("sqrtm", "logm"):  # So that the result is real.
        a += 3 * n**0.5 * np.eye(n, dtype=dtype)
    module = importlib.import_module(library)
    function = getattr(importlib.import_module(f"{library}.linalg"), name)
    return functools.partial(function, getattr(module, "from_numpy", np.asarray)(a.squeeze()))


def cell(call: Callable[[], Any]) -> str:
    own, ours = seconds(call, serves_all=True)
    with xlinalg.accelerate() as acceleration:
        call()
    return f"{own / ours:8.2f}{' ' if 'xlinalg: 0 calls' in repr(acceleration) else '*'}"


def show_grid(library: str, name: str, given: argparse.Namespace) -> None:
    call = call_of(library, name, 1, 3, given.dtype)
    own, passed = seconds(call, serves_all=False)
    print(f"\n{library}.linalg.{name}: one 3 x 3 takes {1e6 * own:.1f} us, and ", end="")
    print(f"{1e6 * (passed - own):.1f} us more when it is passed on")
    print("n, stack" + "".join(f"{batch:8} " for batch in given.stacks))
    for n in given.orders:
        calls = (call_of(library, name, batch, n, given.dtype) for batch in given.stacks)
        print(f"{n:8}" + "".join(map(cell, calls)), flush=True)


def show_pyriemann() -> None:
    from pyriemann.geometry.mean import mean_riemann

    for batch, n in ((10_000, 3), (2000, 8), (500, 16)):
        x = np.random.default_rng(0).standard_normal((batch, n, 4 * n))
        mean = functools.partial(mean_riemann, x @ x.mT / (4 * n))
        own, ours = seconds(mean, serves_all=False)
        print(f"mean_riemann of {batch:,} x {n}: {1e3 * own:.1f} ms, accelerated {1e3 * ours:.1f}")


def show_pyriemann_on_gpu(gpu: str) -> None:
    """By the clock on the wall. The mean itself waits for the GPU in each of its steps."""
    import torch
    from pyriemann.geometry.mean import mean_riemann

    for batch, n in ((10_000, 3), (2000, 22), (500, 64)):
        x = np.random.default_rng(0).standard_normal((batch, n, 4 * n))
        stack = x @ x.mT / (4 * n)
        for kind, given in (("NumPy", stack), ("CUDA tensor", torch.tensor(stack, device=gpu))):
            mean = functools.partial(mean_riemann, given)
            own, expected = measure(mean)
            with xlinalg.accelerate(device=gpu):
                ours, found = measure(mean)
            if not abs(found - expected).max() < 1e-10:
                raise ArithmeticError(f"the means of {batch} x {n} differ, for a {kind}")
            print(f"{kind} of {batch:,} x {n}: {own:.1f} ms, accelerated {ours:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accelerate", description=__doc__)
    parser.add_argument("library", choices=["numpy", "scipy", "torch", "pyriemann"])
    parser.add_argument("--calls", nargs="+", default=["eigh", "eigvalsh", "eig", "eigvals", "svd"])
    parser.add_argument("--orders", nargs="+", type=int, default=[2, 3, 8, 16, 32])
    parser.add_argument("--stacks", nargs="+", type=int, default=[1, 4, 16, 64, 256])
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--build", help="of the CPU kernels: avx512, avx2, baseline or none")
    parser.add_argument("--device", help="for pyriemann: a GPU, such as cuda")
    given = parser.parse_args()
    for module in (given.library, "scipy.linalg"):  # Only what is loaded can be limited.
        importlib.import_module(module)
    build = only_cpu_build(given.build) if given.build else contextlib.nullcontext()
    with threadpoolctl.threadpool_limits(1), build:
        if given.library == "pyriemann" and given.device:
            show_pyriemann_on_gpu(given.device)
        elif given.library == "pyriemann":
            show_pyriemann()
        else:
            for name in given.calls:
                show_grid(given.library, name, given)


if __name__ == "__main__":
    main()
