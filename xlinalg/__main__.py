"""`python -m xlinalg`: shows the configuration, and solves a sample stack on each device."""

from __future__ import annotations

import argparse
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import xlinalg
from xlinalg._backends.gpu.cupy_device import find_gpus
from xlinalg._commands import precompile, run
from xlinalg._core.arrays import Array

_BATCH, _ORDER = 10_000, 8
_RESIDUAL_BOUND = 20


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m xlinalg", description=__doc__)
    commands = parser.add_subparsers(title="other commands")
    for name, command in (("run", run), ("precompile", precompile)):
        own = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(own)
        own.set_defaults(command=functools.partial(command.main, own))
    given = parser.parse_args()
    status: int = given.command(given) if "command" in given else _check_itself()
    return status


def _check_itself() -> int:
    xlinalg.show_config()
    general = np.random.default_rng(0).standard_normal((_BATCH, _ORDER, _ORDER))
    samples = ((xlinalg.eigh, general + general.mT), (xlinalg.eig, general))
    print(f"\nA stack of {_BATCH:,} float64 matrices of {_ORDER} x {_ORDER}")
    print(f"  {'device':8}{'call':6}{'time':>12}  largest |AV - VW| / (n eps |A|)")
    accurate = True
    for label, put, get in _devices():
        for function, a in samples:
            operand = put(a)
            function(operand)  # The first call compiles.
            start = time.perf_counter()
            results = function(operand)
            milliseconds = 1e3 * (time.perf_counter() - start)
            residual = _residual(a, *map(get, results))
            accurate &= residual <= _RESIDUAL_BOUND
            print(f"  {label:8}{function.__name__:6}{milliseconds:9.2f} ms  {residual:.2f}")
    if not accurate:
        print(f"A residual is not within {_RESIDUAL_BOUND}, which is a fault.", file=sys.stderr)
    return 0 if accurate else 1


def _devices() -> Iterator[tuple[str, Callable[[Any], Array], Callable[[Any], Array]]]:
    """Each device's label, with the functions that move an array there and back."""
    yield "cpu", np.asarray, np.asarray
    for gpu in find_gpus()[0]:
        with gpu.xp.cuda.Device(gpu.index):
            yield gpu.label, gpu.xp.asarray, gpu.xp.asnumpy


def _residual(a: Array, values: Array, vectors: Array) -> float:
    error = np.linalg.matrix_norm(a @ vectors - vectors * values[:, None, :], ord=1)
    unit = _ORDER * np.finfo(a.dtype).eps * np.linalg.matrix_norm(a, ord=1)
    return float(np.max(error / unit))


if __name__ == "__main__":
    sys.exit(main())
