import gc
import os

import numpy as np
import pytest
from hypothesis import settings

from tests.support import targets
from xlinalg._backends.gpu.cupy_device import find_gpus

# The libraries share one GPU, and JAX would otherwise take most of it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", choices=["cuda", "rocm"], help="fail without such a GPU")


def pytest_configure(config):
    if platform := config.getoption("--require-gpu"):
        gpus, reason = find_gpus()
        if not any(gpu.facts.platform == platform for gpu in gpus):
            raise pytest.UsageError(f"these tests need a {platform} GPU. {reason or ''}")


def pytest_collection_finish():
    # Every full collection would otherwise walk through all of torch, JAX and the tests.
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and targets.real_gpu() is None:
        pytest.skip("needs a GPU")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["float32", "float64", "complex64", "complex128"])
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture
def kernels():
    """The target on which our own kernels run: a real GPU, or else the emulator."""
    return targets.kernel_target()


@pytest.fixture(params=["host", "kernels"])
def target(request):
    """The host, and then the `kernels` target."""
    return targets.Host() if request.param == "host" else targets.kernel_target()


@pytest.fixture
def lapack_only():
    with targets.only_cpu_build(None):
        yield


@pytest.fixture(params=["simd", "lapack"])
def both_host_routes(request):
    if request.param == "lapack":
        request.getfixturevalue("lapack_only")
