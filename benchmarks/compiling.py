"""Times what an H100's first calls compile, with NVRTC alone, so it needs no GPU.

The seconds are the processor's, on one thread. "Two cores" is computed from them, by dealing each
call's modules to two threads in the order in which xlinalg does.
"""

from __future__ import annotations

import collections
import os
import time

from tests import emulator
from tests.emulator import nvrtc
from tests.support.instantiations import instantiations

# Each is a process with an empty cache: the call, and its shapes as (stack, n).
RUNS = {
    "eigh, 64 x 100": ("eigh", [(64, 100)]),
    "eigh, 16 x 512": ("eigh", [(16, 512)]),
    "eigh, 1 x 2048": ("eigh", [(1, 2048)]),
    "eig, 64 x 200": ("eig", [(64, 200)]),
    "eig, 1 x 1024": ("eig", [(1, 1024)]),
    "eigh, 16 x every ninth order to 596": ("eigh", [(16, n) for n in range(2, 597, 9)]),
    "eig, 16 x every ninth order to 299": ("eig", [(16, n) for n in range(2, 300, 9)]),
}
# Of what the tests' list holds, these are for derivatives.
_NOT_THE_CALLS = ("tiled_product", "small_product", "function_value", "function_gradient")


def main() -> None:
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    seconds = {}
    for title, (call, shapes) in RUNS.items():
        seen, on_two, by_file = set(), 0.0, collections.Counter()
        for shape in shapes:
            cores = [0.0, 0.0]
            for spec in instantiations(emulator.H100, "d", [shape], [call]):
                if spec in seen or spec.file in _NOT_THE_CALLS:
                    continue
                if spec not in seconds:
                    start = time.thread_time()
                    nvrtc.compile_module(spec)
                    seconds[spec] = time.thread_time() - start
                seen.add(spec)
                by_file[spec.file] += seconds[spec]
                # That one is compiled after the others have been launched.
                cores[cores.index((max if spec.file == "settle" else min)(cores))] += seconds[spec]
            on_two += max(cores)
        counts = collections.Counter(spec.file for spec in seen)
        dearest = ", ".join(f"{counts[f]} {f} {t:.1f}" for f, t in by_file.most_common(3))
        print(f"{title}: {len(seen)} modules, {by_file.total():.1f} s, two cores {on_two:.1f} s")
        print(f"  {dearest}", flush=True)


if __name__ == "__main__":
    main()
