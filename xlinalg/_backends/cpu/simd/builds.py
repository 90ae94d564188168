"""The builds of the CPU kernels, and which of them this installation can run."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import NamedTuple


class Build(NamedTuple):
    name: str
    lanes: int
    """The matrices that it solves at once."""


AVX512, AVX2 = Build("avx512", 8), Build("avx2", 4)
BUILDS = (AVX512, AVX2, Build("baseline", 2))
"""The widest first."""


@functools.cache
def load(name: str) -> ModuleType | str:
    """The compiled module, or why it cannot serve, worded to follow a method's name."""
    if name != "baseline":
        baseline = load("baseline")
        if isinstance(baseline, str):
            return baseline
        if name not in baseline.runnable_builds().split():
            return f"needs a processor with {name.upper()}"
    try:
        return importlib.import_module(f"xlinalg._simd.{name}")
    except ModuleNotFoundError:
        return "was not compiled: install xlinalg again with a C++17 compiler (GCC or Clang)"
    except ImportError as error:
        return f"does not load: {error}"
