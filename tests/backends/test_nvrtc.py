"""The kernels compile with the compiler that CuPy uses, which needs no GPU."""

import pytest

from tests import emulator
from tests.emulator import H100, nvrtc, spills
from tests.support.instantiations import instantiations

pytest.importorskip("cuda.pathfinder")
pytestmark = pytest.mark.slow

A100 = emulator.HOPPER._replace(architecture="sm_80", shared_bytes=163 * 1024, processors=108)


# Each architecture gets both precisions and both kinds of scalar.
@pytest.mark.parametrize(
    ("facts", "dtype"),
    [(H100, "float32"), (H100, "complex128"), (A100, "float64"), (A100, "complex64")],
    ids=lambda value: getattr(value, "architecture", value),
)
def test_every_kernel_file_compiles(facts, dtype):
    # The first and the last instantiation of a file are its smallest and its largest.
    specs = instantiations(facts, [dtype])
    by_file = {spec.file: spec for spec in (specs if facts is H100 else reversed(specs))}
    assert {"tiny_hermitian", "small_general"} <= by_file.keys()
    if dtype in ("float32", "complex64"):
        # Much the slowest to compile. `tox -e spills` has all their modules.
        del by_file["qz"], by_file["qz_schur"]
    for spec in by_file.values():
        cubin, report = nvrtc.compile_module(spec, facts.architecture)
        assert cubin.startswith(b"\x7fELF"), spec
        assert "warning" not in report, report
        assert not spills.unstored_in_module(cubin, report), spec


@pytest.mark.parametrize(("branch", "expected"), [("@P0 BRA `(.L_x_1)", 1), ("NOP", 0)])
def test_a_branch_around_a_spill_is_noticed(branch, expected):
    listing = f"""
        /*0000*/ STL [R1], R2 ;
        /*0010*/ {branch} ;
        /*0020*/ STL.64 [R1+0x8], R4 ;
.L_x_1:
        /*0030*/ LDL R2, [R1] ;
        /*0040*/ LDL.LU R3, [R1+0xc] ;
        /*0050*/ EXIT ;
    """
    assert len(spills.unstored_reloads(listing)) == expected
