import numpy as np
import pytest

import xlinalg
from tests.support import targets

# Importing SciPy's tests uses these, and unknown markers are errors here.
SCIPYS_MARKERS = (
    "array_api_backends",
    "fail_slow",
    "skip_xp_backends",
    "slow",
    "thread_unsafe",
    "parallel_threads_limit",
    "xfail_on_32bit",
    "xslow",
)


def pytest_configure(config):
    for marker in SCIPYS_MARKERS:
        config.addinivalue_line("markers", f"{marker}: one of SciPy's own")


class Solver:
    """Calls a public function on the host, on our kernels, or on the vendor's library."""

    def __init__(self, name):
        self.name = name
        self.target = targets.Host() if name == "host" else targets.kernel_target()
        self.is_emulated = isinstance(self.target, targets.Emulator)
        if name == "vendor" and self.is_emulated:
            pytest.skip("the vendor's library needs a GPU")

    def __call__(self, function, *operands, **options):
        if self.name == "vendor":
            hermitian = function in (xlinalg.eigh, xlinalg.eigvalsh)
            options["route"] = "vendor_hermitian" if hermitian else "vendor_general"
        return self.target.call(function, *operands, **options)

    def dtypes(self, emulated):
        """All four, except on the emulator, where each costs a compilation."""
        return [np.dtype(char) for char in (emulated if self.is_emulated else "fdFD")]


@pytest.fixture(scope="session", params=["host", "kernels", "vendor"])
def solve(request):
    return Solver(request.param)
