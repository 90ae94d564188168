"""Compile the GPU kernels of chosen functions, dtypes and orders into CuPy's cache on disk."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator

from xlinalg._backends.gpu import link as links
from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.source import ModuleSpec
from xlinalg._core.call import DECOMPOSITIONS, Call, describe
from xlinalg._engine import first_call
from xlinalg._engine.progress import bar_of
from xlinalg._reports.explanation import parse_call

_FUNCTIONS = {f.__name__: f for row in DECOMPOSITIONS.values() for f in row.functions}
_DTYPES = ("float32", "float64", "complex64", "complex128")
# A stack's length takes part in the choice of kernels.
_STACKS = sorted({factor * 2**power for power in range(17) for factor in (1, 3)})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--functions",
        nargs="+",
        choices=sorted(_FUNCTIONS),
        default=["eigh"],
        help="eigh unless given",
    )
    parser.add_argument(
        "--dtypes",
        nargs="+",
        choices=_DTYPES,
        default=_DTYPES[:2],
        help="the real ones unless given",
    )
    parser.add_argument(
        "--orders",
        nargs="+",
        type=_numbers,
        default=[range(1, 33)],
        help="such as 3 64-128; 1-32 unless given",
    )
    parser.add_argument(
        "--stacks",
        nargs="+",
        type=_numbers,
        default=[_STACKS],
        help="lengths of stacks; short to long ones unless given",
    )
    parser.add_argument("--gpu", type=int, help="its number; the current one unless given")


def main(parser: argparse.ArgumentParser, given: argparse.Namespace) -> int:
    try:
        link = links.link_to(given.gpu)
    except (ImportError, RuntimeError, ValueError) as error:
        parser.error(str(error))
    orders, stacks = (sorted(set().union(*numbers)) for numbers in (given.orders, given.stacks))
    calls = [parse_call(_FUNCTIONS[name], ())[0] for name in given.functions]
    cases = list(itertools.product(calls, given.dtypes, orders))
    specs: dict[ModuleSpec, None] = {}
    with link.selected():
        with bar_of("planning", len(cases), " cases") as bar:
            for call, dtype, n in cases:
                specs.update(dict.fromkeys(_modules(link.device, call, dtype, n, stacks)))
                bar.update()
        with bar_of("compiling", len(specs), " modules") as bar:
            link.device.compile(list(specs), bar.update)
    print(f"{len(specs)} modules are ready for {link.device.facts.name}.")
    return 0


def _numbers(text: str) -> range:
    first, dash, last = text.partition("-")
    last = last if dash else first
    if not (first.isdecimal() and last.isdecimal() and 0 < int(first) <= int(last)):
        raise argparse.ArgumentTypeError(
            f"expected a positive number, or a range such as 2-32, got {text!r}"
        )
    return range(int(first), int(last) + 1)


def _modules(
    device: Gpu, call: Call, dtype: str, n: int, stacks: list[int]
) -> Iterator[ModuleSpec]:
    for batch in stacks:
        task = describe(call, ((batch, n, n),), (dtype,)).task
        if batch * task.matrix_bytes > device.facts.total_bytes:
            break
        yield from first_call.modules_of(device, task)
