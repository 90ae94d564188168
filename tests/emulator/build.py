"""Compiles C++ into shared libraries with g++, cached by content."""

import ctypes
import functools
import hashlib
import os
import re
import shlex
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / "build" / "emulator"
# Contracting into fused multiply-adds rounds as the GPU does; -O1 alone would not contract.
FLAGS = shlex.split(
    "-std=c++17 -O1 -fexpensive-optimizations -march=native -ffp-contract=fast -fno-math-errno "
    "-fno-strict-aliasing -fcf-protection=none -fPIC -fno-semantic-interposition -shared -pipe "
    "-Wall -Wno-unknown-pragmas"
)
# Compiling takes four times as long as running, and these passes are a fifth of it.
SKIPPED_PASSES = shlex.split(
    "-fno-asynchronous-unwind-tables -fno-exceptions -fira-region=one -fno-tree-pta -fno-dse "
    "-fno-tree-dse -fno-tree-dominator-opts -fno-thread-jumps -fno-forward-propagate "
    "-fno-tree-loop-optimize -fno-move-loop-invariants -fno-if-conversion -fno-if-conversion2"
)
ENTRY = re.compile(r"^XL_KERNEL\(.*?\)\s+(\w+)\(", re.MULTILINE)


def shared_library(source, *flags):
    """The path of `source`, compiled."""
    command = [os.environ.get("CXX", "g++"), *FLAGS, *flags]
    key = "\0".join([*command, (HERE / "cuda.h").read_text(), source])
    path = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.so"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        run = subprocess.run(
            [*command, f"-I{HERE}", "-xc++", "-", "-o", partial],
            input=source,
            capture_output=True,
            text=True,
        )
        if run.returncode:
            raise RuntimeError(f"g++ failed:\n{run.stderr}")
        partial.replace(path)
    return str(path)


@functools.cache
def runtime():
    # PyDLL keeps the GIL, which is what protects the runtime's globals.
    path = shared_library((HERE / "runtime.cpp").read_text(), "-O2")
    return ctypes.PyDLL(path, mode=ctypes.RTLD_GLOBAL)


@functools.cache
def module(spec, contract=True):
    """The kernels of a ModuleSpec. Each entry point NAME gets a caller, `call_NAME`."""
    runtime()
    source = spec.source()
    callers = "".join(
        f'extern "C" int call_{name}(const long long* a) {{ return call_kernel({name}, a); }}\n'
        for name in ENTRY.findall(source)
    )
    prelude = f'#define XL_LANES {spec.lanes}\n#include "cuda.h"\n'
    flags = () if contract else ("-ffp-contract=off",)
    return ctypes.PyDLL(shared_library(prelude + source + callers, *SKIPPED_PASSES, *flags))
