"""The CPU kernels as `pip install` builds them, and under the sanitizers."""

import shutil
import sys

import pytest

from tests.support.wheels import ROOT, Installation, copy_source, run
from xlinalg._backends.cpu.simd.builds import BUILDS, load

pytestmark = pytest.mark.slow


def test_an_install_with_a_compiler_has_every_build(tmp_path):
    installed = Installation(tmp_path)
    shown = installed.python("-m", "xlinalg")
    assert "simd available" in shown
    assert "was not compiled" not in shown
    assert installed.python("-c", "from xlinalg._replay import launcher; print(launcher.record)")
    for build in BUILDS:
        assert (f"{build.name} CPU kernels loaded" in shown) != isinstance(load(build.name), str)


def test_the_kernels_pass_their_tests_under_the_sanitizers(tmp_path):
    copy_source(tmp_path)
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    # Optimising the instrumented code would take minutes.
    (tmp_path / "setup.py").write_text((ROOT / "setup.py").read_text().replace("-O2", "-O0"))
    flags = "-fsanitize=address,undefined -fno-sanitize-recover=all"
    build = (sys.executable, "setup.py", "build_ext", "--inplace")
    run(*build, cwd=tmp_path, CPPFLAGS=flags, LDFLAGS=flags)
    for module in (tmp_path / "xlinalg" / "_simd").glob("*.so"):
        assert b"__asan_report" in module.read_bytes()

    # The sanitizer must be loaded first, and needs C++'s library then to pass on exceptions.
    names = ("libasan.so", "libstdc++.so")
    first = [run("g++", f"-print-file-name={name}", cwd=tmp_path).strip() for name in names]
    run(
        *(sys.executable, "-m", "pytest", "--capture=sys", "tests/backends/test_cpu_kernels.py"),
        cwd=tmp_path,
        LD_PRELOAD=" ".join(first),
        ASAN_OPTIONS="detect_leaks=0",  # Python frees little at its exit.
    )
