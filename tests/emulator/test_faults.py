"""The kernels' tests mean little unless the emulator shows the faults that a GPU would have."""

from typing import NamedTuple

import numpy as np
import pytest

from tests import emulator

SOURCE = """
#define XL_KERNEL(threads) void
extern unsigned char xl_shared_memory[];
XL_KERNEL(64) mirror(float* out, int with_barrier) {
  float* const shared = reinterpret_cast<float*>(xl_shared_memory);
  shared[threadIdx.x] = threadIdx.x;
  if (with_barrier) __syncthreads();
  out[threadIdx.x] = shared[63 - threadIdx.x];
}
XL_KERNEL(64) lonely_barrier() { if (threadIdx.x == 0) __syncthreads(); }
XL_KERNEL(64) overrun() { xl_shared_memory[256] = 0; }
XL_KERNEL(64) wrong_mask() { __syncwarp(1); }
XL_KERNEL(64) halve(float* x) { x[threadIdx.x] /= 2; }
XL_KERNEL(64) invert(float* x) { x[threadIdx.x] = __frcp_rn(x[threadIdx.x]); }
XL_KERNEL(64) fuse(float* x) { if (threadIdx.x == 0) x[0] = x[0] * x[1] - x[2]; }
"""


class Sample(NamedTuple):
    lanes: int = 32
    dtype: np.dtype = np.dtype("float32")

    def source(self):
        return SOURCE


def run(entry, *arguments, **manner):
    kernel = emulator.EmulatedGpu(**manner)._load(Sample(), entry, cooperative=False)
    kernel(1, 64, 256, list(map(emulator.as_word, arguments)))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_missing_barrier_gives_a_wrong_result(reverse):
    out = np.zeros(64, np.float32)
    run("mirror", out, 1, reverse=reverse)
    np.testing.assert_array_equal(out, np.arange(63, -1, -1))
    run("mirror", out, 0, reverse=reverse)
    np.testing.assert_array_equal(np.isnan(out), (np.arange(64) < 32) != reverse)


@pytest.mark.parametrize(
    ("entry", "fault"),
    [("lonely_barrier", "barrier"), ("overrun", "shared memory"), ("wrong_mask", "mask")],
)
def test_faults_are_reported(entry, fault):
    with pytest.raises(RuntimeError, match=f"{entry}: .*{fault}"):
        run(entry)


def test_single_precision_flushes_subnormal_numbers():
    x = np.full(64, np.finfo(np.float32).tiny)
    run("halve", x)
    assert not x.any()


def test_noise_moves_reciprocals_both_ways():
    exact, noisy = np.tile(np.arange(1, 65, dtype=np.float32), (2, 1))
    run("invert", exact)
    run("invert", noisy, noise=1)
    assert set(np.sign(noisy - exact)) == {-1, 0, 1}


@pytest.mark.parametrize("contract", [False, True])
def test_contraction_can_be_turned_off(contract):
    x = np.float32([1 + 2**-13, 1 - 2**-13, 1])
    run("fuse", x, contract=contract)
    assert x[0] == -(2**-26) * contract
