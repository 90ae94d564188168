"""Our kernels on AMD GPUs: they fit, they serve every problem, and hipRTC compiles them."""

import collections
import itertools
import os

import pytest

from tests import emulator
from tests.hip import hiprtc
from tests.support import hipsolver
from tests.support.calls import task_of
from tests.support.instantiations import CALLS, Recorder, instantiations
from tests.support.singular_schedules import further_instantiations
from xlinalg._engine import routing

GPUS = [
    emulator.CDNA._replace(name="MI250X", architecture="gfx90a", processors=110),
    emulator.CDNA._replace(name="MI300X", architecture="gfx942", processors=304),
    emulator.CDNA._replace(name="RX 7900 XTX", architecture="gfx1100", processors=48, lanes=32),
]
gpus = pytest.mark.parametrize("facts", GPUS, ids=lambda facts: facts.architecture)
ORDERS = (1, 4, 5, 32, 33, 64, 65, 129, 257, 513)


def specs_to_compile(facts):
    """Every file once, in another dtype and size on each GPU; or, on request, all there are."""
    specs = instantiations(facts) + hipsolver.vendor_instantiations(facts)
    specs += further_instantiations(facts, "f")
    if os.environ.get("XLINALG_TEST_HIP_ALL") == "1":
        return specs
    by_file = collections.defaultdict(list)
    for spec in specs:
        by_file[spec.file].append(spec)
    return [
        choices[GPUS.index(facts) * (len(choices) - 1) // (len(GPUS) - 1)]
        for choices in by_file.values()
    ]


def numbers_in(code, key):
    """The kernels' values for a key of the code object's metadata, which is MessagePack."""
    numbers = set()
    for rest in code.split(f".{key}".encode())[1:]:
        length = {0xCC: 1, 0xCD: 2, 0xCE: 4}.get(rest[0])
        numbers.add(int.from_bytes(rest[1 : 1 + length]) if length else rest[0])
    return numbers


@gpus
def test_every_kernel_file_compiles(facts):
    specs = specs_to_compile(facts)
    assert {"small_general", "vendor_general"} <= {spec.file for spec in specs}
    for spec in specs:
        code = hiprtc.compile_module(spec, facts.architecture)
        assert f"amdgcn-amd-amdhsa--{facts.architecture}".encode() in code, spec
        assert numbers_in(code, "wavefront_size") == {facts.lanes}, spec
        assert max(numbers_in(code, "group_segment_fixed_size")) + facts.shared_bytes <= 2**16, spec


@gpus
def test_own_kernels_serve_every_problem_without_hipsolver(facts):
    device = Recorder(facts)
    for (function, options), dtype, n, batch in itertools.product(
        CALLS.values(), "fdFD", (*ORDERS, 8192), (1, 999)
    ):
        route = routing.choose(device, task_of(function, dtype, n, batch, **options))
        assert route.on_gpu, (function, dtype, n, batch)


@gpus
def test_every_launch_is_one_that_rocm_can_make(facts, monkeypatch):
    """The recorder checks the shared memory. CuPy has no cooperative launches on ROCm."""
    load = Recorder._load

    def load_unless_cooperative(device, spec, entry, cooperative):
        assert not cooperative, entry
        return load(device, spec, entry, cooperative)

    monkeypatch.setattr(Recorder, "_load", load_unless_cooperative)
    shapes = [*itertools.product((1, 400), ORDERS[:-1]), (1, 513), (1, 2100)]
    assert instantiations(facts, shapes=shapes)


def test_a_missing_hiprtc_fails_with_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("XLINALG_TEST_HIP", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"micromamba create .* hip-runtime-amd"):
        hiprtc.find()


def test_launch_bounds_leave_small_blocks_their_registers():
    """HIP counts waves on a SIMD where CUDA counts blocks, and the same number would spill."""
    specs = instantiations(GPUS[0], "D", [(2, 64)], ["eig"])
    spec = next(spec for spec in specs if spec.file == "general_reflect")
    assert max(numbers_in(hiprtc.compile_module(spec, "gfx90a"), "vgpr_spill_count")) <= 16
