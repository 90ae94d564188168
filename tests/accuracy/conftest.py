"""Every route of the table, as a fixture."""

import functools

import numpy as np
import pytest

from tests.support import hipsolver, targets
from xlinalg import _routes
from xlinalg._problem import Problem, Task


class Forced:
    """One route, on a target where it can run."""

    def __init__(self, route, hermitian, length=None):
        self.route, self.hermitian, self.length = route, hermitian, length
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
        solve = functools.partial(self.target.call, function, route=self.route.name, **options)
        if self.length is None or not 4 < a.shape[-1] <= 32:
            return solve(a)
        stack = a.reshape(-1, *a.shape[-2:])
        if self.length == "short":
            pieces = [solve(stack[start : start + 4]) for start in range(0, len(stack), 4)]
        else:
            length = max(len(stack), 4 * self.target.device.facts.processors + 1)
            pieces = [solve(np.resize(stack, (length, *stack.shape[1:])))]

        def joined(parts):
            return np.concatenate(parts)[: len(stack)].reshape(*a.shape[:-2], *parts[0].shape[1:])

        if isinstance(pieces[0], tuple):
            return tuple(map(joined, zip(*pieces, strict=True)))
        return joined(pieces)


def _all_but(matrices):
    return [pytest.param(r, id=r.name) for r in _routes.ROUTES if r.matrices != matrices]


@pytest.fixture(params=[*_all_but("general"), "long"])
def hermitian_route(request):
    """A short stack of small matrices goes to Jacobi's method, and a long one to QL."""
    if request.param == "long":
        return Forced(_routes.named("small_hermitian"), hermitian=True, length="long")
    length = "short" if request.param.name == "small_hermitian" else None
    return Forced(request.param, hermitian=True, length=length)


@pytest.fixture(params=_all_but("Hermitian"))
def general_route(request):
    return Forced(request.param, hermitian=False)
