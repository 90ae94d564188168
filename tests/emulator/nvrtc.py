"""Compiles kernels with NVRTC, which needs no GPU."""

import ctypes
import functools

from xlinalg._backends.gpu.cupy_device import COMPILER_OPTIONS

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")


@functools.cache
def library():
    from cuda import pathfinder

    return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)


def compile_module(spec, architecture="sm_90"):
    """Compile a ModuleSpec as CuPy would. Returns the cubin, and the register and spill report."""
    nvrtc, program, size = library(), ctypes.c_void_p(), ctypes.c_size_t()
    source = spec.source().encode()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel.cu", 0, None, None)
    options = [*COMPILER_OPTIONS, *ADDED_BY_CUPY, f"-arch={architecture}", "--ptxas-options=-v"]
    encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    failed = nvrtc.nvrtcCompileProgram(program, len(options), encoded)

    def fetch(what):
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw

    report = fetch("ProgramLog").decode().rstrip("\0")
    cubin = None if failed else fetch("CUBIN")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    if failed:
        raise RuntimeError(f"NVRTC failed on {spec}:\n{report}")
    return cubin, report
