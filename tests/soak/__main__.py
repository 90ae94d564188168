"""Runs the soak on all cores, and exits with 1 if an answer is wrong or a matrix fails."""

import argparse
import collections
import contextlib
import itertools
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import numpy as np

from tests.soak import cases
from tests.soak.trials import TRIALS
from tests.support import targets
from xlinalg._backends.cpu.simd.builds import BUILDS

TARGETS = {"gpu": targets.real_gpu, "host": targets.Host, "emulator": targets.emulated}


def run_group(place, build, group):
    with targets.only_cpu_build(build) if build else contextlib.nullcontext():
        return run_cases(place, group)


def run_cases(place, group):
    target, outcomes = TARGETS[place](), []
    for case in group:
        try:
            outcomes.append((case, cases.run_case(target, case)))
        except Exception as error:
            error.add_note(f"in case {case}")
            raise
    if target.is_real_gpu:
        target.device.xp.get_default_memory_pool().free_all_blocks()
    return outcomes


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--on", choices=TARGETS, default="gpu")
    parser.add_argument(
        "--build",
        choices=[*(build.name for build in BUILDS), "none"],
        help="the one build of the CPU kernels that the host may use",
    )
    parser.add_argument("--share", type=float, default=1, help="of the whole soak's matrices")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--orders", type=int, nargs="+")
    parser.add_argument("--trials", choices=TRIALS, nargs="+", default=list(TRIALS))
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--output", type=Path, default=Path("build/soak-faults.npz"))
    return parser.parse_args()


def main():
    options, start = parse_arguments(), time.perf_counter()
    entries = 2**23 if options.on == "gpu" else 2**18
    planned = cases.plan(
        options.share, options.seed, entries, options.orders, trials=options.trials
    )
    # One worker takes the cases that share kernels, and so compiles them once.
    groups = [list(group) for _, group in itertools.groupby(planned, lambda case: case[:3])]
    groups = [groups[k] for k in np.random.default_rng(0).permutation(len(groups))]
    counts, faults = collections.Counter(), {}
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    pool = ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn"))
    try:
        jobs = [pool.submit(run_group, options.on, options.build, group) for group in groups]
        for job in as_completed(jobs):
            for case, outcome in job.result():
                counts["of order up to 32" if case.n <= 32 else "of larger order"] += case.batch
                counts["excused by LAPACK's own error"] += outcome.excused
                for index, matrix, reason in outcome.faults:
                    faults[f"{case}-{index}"] = matrix
                    print(f"{case}-{index}: {reason}", flush=True)
    finally:
        # A crash ends the run, since it may have taken a worker's CUDA context with it.
        pool.shutdown(wait=False, cancel_futures=True)
        if faults:
            options.output.parent.mkdir(parents=True, exist_ok=True)
            np.savez_compressed(options.output, **faults)
            print(f"The matrices are in {options.output}.")
        totals = ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())[::-1])
        print(f"{len(faults)} faults in {time.perf_counter() - start:.0f} s: {totals}")
    return bool(faults)


if __name__ == "__main__":
    # Under its own name, by which the workers can import it.
    from tests.soak import __main__ as soak

    sys.exit(soak.main())
