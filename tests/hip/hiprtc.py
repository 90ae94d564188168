"""Compiles kernels with AMD's hipRTC, which needs no GPU."""

import ctypes
import functools
import os
from pathlib import Path

from xlinalg._backends.gpu.cupy_device import COMPILER_OPTIONS

INSTALL = "micromamba create -y -p build/hip -c conda-forge hip-runtime-amd=6.3.3"
DEFAULT_ROOTS = (Path(__file__).parents[2] / "build" / "hip", Path("/opt/rocm"))


def find():
    """The library in the folder that XLINALG_TEST_HIP names, or else in a usual one."""
    named = os.environ.get("XLINALG_TEST_HIP")
    roots = [Path(named)] if named else DEFAULT_ROOTS
    for root in roots:
        if (path := root / "lib" / "libhiprtc.so").exists():
            return path
    raise FileNotFoundError(
        f"found no lib/libhiprtc.so in {' or '.join(map(str, roots))}. Install it with "
        f"`{INSTALL}`, or set XLINALG_TEST_HIP to the folder of a ROCm installation."
    )


@functools.cache
def library():
    return ctypes.CDLL(str(find()))


def compile_module(spec, architecture):
    """Compile a ModuleSpec as CuPy would. Returns the code object."""
    hiprtc, program, size = library(), ctypes.c_void_p(), ctypes.c_size_t()
    source = spec.source().encode()
    hiprtc.hiprtcCreateProgram(ctypes.byref(program), source, b"kernel.cu", 0, None, None)
    options = [
        *COMPILER_OPTIONS,
        "-fcuda-flush-denormals-to-zero",
        f"--offload-arch={architecture}",
    ]
    encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    failed = hiprtc.hiprtcCompileProgram(program, len(options), encoded)

    def fetch(what):
        getattr(hiprtc, f"hiprtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value + 1)
        getattr(hiprtc, f"hiprtcGet{what}")(program, buffer)
        return buffer.raw[:-1]

    log = fetch("ProgramLog").decode().rstrip("\0")
    code = None if failed else fetch("Code")
    hiprtc.hiprtcDestroyProgram(ctypes.byref(program))
    if failed:
        raise RuntimeError(f"hipRTC failed on {spec} for {architecture}:\n{log}")
    return code
