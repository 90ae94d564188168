"""Builds the CPU kernels and the GPU launcher. What fails, as without a compiler, is left out."""

import platform
from pathlib import Path

from setuptools import Extension, setup

# Products are fused only where the source says so; `lanes.hpp` tells why.
FLAGS = ["-std=c++17", "-O2", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
BUILDS = {"baseline": []}
if platform.machine() == "x86_64":
    BUILDS |= {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq", "-mfma"]}


def extension(package, name, flags):
    return Extension(
        f"xlinalg.{package}.{name}",
        [f"xlinalg/{package}/{name}.cpp"],
        include_dirs=["xlinalg"],
        depends=sorted(map(str, Path("xlinalg").rglob("*.hpp"))),
        define_macros=[("Py_LIMITED_API", "0x030b0000")],
        extra_compile_args=FLAGS + flags,
        py_limited_api=True,
        optional=True,
    )


setup(
    ext_modules=[
        *(extension("_simd", name, flags) for name, flags in BUILDS.items()),
        extension("_replay", "launcher", ["-fno-strict-aliasing"]),
    ],
    options={"build_ext": {"parallel": True}, "bdist_wheel": {"py_limited_api": "cp311"}},
)
