"""Every route of the table, as a fixture."""

import numpy as np
import pytest

from tests.support import hipsolver, targets
from xlinalg import _routes
from xlinalg._problem import Problem, Task


class Forced:
    """One route, on a target where it can run."""

    def __init__(self, route, hermitian):
        self.route, self.hermitian = route, hermitian
        on_gpu = hipsolver.vendor_target if route.waits else targets.kernel_target
        self.target = on_gpu() if route.on_gpu else targets.Host()
        self.is_emulated = route.on_gpu and not self.target.is_real_gpu

    def serves(self, n):
        problem = Problem(self.hermitian, right=True, route=self.route.name)
        task = Task(problem, np.dtype(float), n, 1)
        return self.route.refusal(self.target.device, task) is None

    def orders(self, everywhere, unless_emulated):
        orders = [*everywhere, *(() if self.is_emulated else unless_emulated)]
        served = [n for n in orders if self.serves(n)]
        if not served:
            pytest.skip("the route serves none of these orders here")
        return served

    def __call__(self, function, a, **options):
        return self.target.call(function, a, route=self.route.name, **options)


def _all_but(matrices):
    return [pytest.param(r, id=r.name) for r in _routes.ROUTES if r.matrices != matrices]


@pytest.fixture(params=_all_but("general"))
def hermitian_route(request):
    return Forced(request.param, hermitian=True)


@pytest.fixture(params=_all_but("Hermitian"))
def general_route(request):
    return Forced(request.param, hermitian=False)
