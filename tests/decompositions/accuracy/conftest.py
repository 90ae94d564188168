"""Every method of a decomposition's table, as a fixture."""

import pytest
import threadpoolctl

import xlinalg
from tests.support import hipsolver, targets
from tests.support.calls import task_of
from xlinalg._core.call import DECOMPOSITIONS
from xlinalg._engine import routing


@pytest.fixture(autouse=True, scope="module")
def _one_blas_thread():
    """Beside pytest's other workers, BLAS's spinning threads make the checks many times slower."""
    with threadpoolctl.threadpool_limits(1, "blas"):
        yield


class Forced:
    """One method, on a target where it can run. A call that it refuses goes to its route."""

    def __init__(self, method, *functions):
        self.method, self._functions = method, functions
        on_gpu = hipsolver.vendor_target if method.waits else targets.kernel_target
        self.target = on_gpu() if method.on_gpu else targets.Host()
        self.is_emulated = method.on_gpu and not self.target.is_real_gpu

    def _takes(self, function, n, **options):
        task = task_of(function, float, n, 1, route=self.method.name, **options)
        return routing.refusal(self.method, self.target.device, task) is None

    def serves(self, n):
        return any(self._takes(function, n) for function in self._functions)

    def orders(self, everywhere, unless_emulated):
        orders = [*everywhere, *(() if self.is_emulated else unless_emulated)]
        served = [n for n in orders if self.serves(n)]
        if not served:
            pytest.skip("the method serves none of these orders here")
        return served

    def __call__(self, function, a, **options):
        name = (
            self.method.name if self._takes(function, a.shape[-1], **options) else self.method.route
        )
        return self.target.call(function, a, route=name, **options)


def fixture_of(decomposition, *functions):
    # The tests of pencils have the methods that need b.
    methods = [m for m in DECOMPOSITIONS[decomposition].methods if not m.name.endswith("qz")]

    @pytest.fixture(params=methods, ids=lambda method: f"{method.route}-{method.name}")
    def forced(request):
        return Forced(request.param, *functions)

    return forced


hermitian_route = fixture_of("eigh", xlinalg.eigh, xlinalg.eigvalsh)
general_route = fixture_of("eig", xlinalg.eig)
schur_route = fixture_of("schur", xlinalg.schur)
hessenberg_route = fixture_of("hessenberg", xlinalg.hessenberg)
sqrtm_route = fixture_of("sqrtm", xlinalg.sqrtm)
logm_route = fixture_of("logm", xlinalg.logm)
expm_route = fixture_of("expm", xlinalg.expm)
