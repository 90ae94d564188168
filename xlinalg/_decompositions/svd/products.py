"""Methods for what is a product of the SVD's factors: each is a method of `svd` and one more step.

Such a call has five outputs: two of its own, and then the thin U, S and Vh, which only the
derivatives ask for. Otherwise the factors are workspace.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from xlinalg._core.arrays import Array
from xlinalg._core.call import OutputSpec, Stack, Task
from xlinalg._core.decomposition import Method
from xlinalg._core.status import Status
from xlinalg._decompositions.svd import options


def factor_outputs(task: Task) -> tuple[OutputSpec | None, ...]:
    return options.outputs(svd_task(task)) if task.options.factors else (None,) * 3


def cutoff(task: Task) -> tuple[float, float]:
    """The `atol` and `rtol` of a call of `pinv`."""
    atol, rtol = task.options.atol, task.options.rtol
    return atol, max(task.m, task.n) * float(np.finfo(task.dtype).eps) if rtol is None else rtol


def host_methods(of_svd: tuple[Method, ...]) -> tuple[Method, ...]:
    return tuple(map(_followed_by_products, of_svd))


def svd_task(task: Task) -> Task:
    return task._replace(call=task.call._replace(name="svd", options=options.Options()))


def factor_specs(task: Task) -> list[OutputSpec]:
    specs = options.outputs(svd_task(task))
    return [OutputSpec((task.batch, *x.shape), x.dtype) for x in specs if x is not None]


def _followed_by_products(method: Method) -> Method:
    def solve(device: None, task: Task, stack: Stack) -> None:
        factors = stack.outputs[2:]
        if not task.options.factors:
            factors = tuple(np.empty(*spec) for spec in factor_specs(task))
        method.solve(device, svd_task(task), stack._replace(outputs=factors))
        _multiply(task, stack, *factors)

    def workspace(device: None, task: Task) -> int:
        # The factors, and copies of them that are scaled or conjugated.
        own = 2 * sum(spec.size for spec in factor_specs(task))
        return own + method.workspace(device, svd_task(task))

    return dataclasses.replace(
        method,
        solve=solve,
        supports=lambda device, task: method.supports(device, svd_task(task)),
        prefers=lambda device, task: method.prefers(device, svd_task(task)),
        workspace=workspace,
        shortcut=lambda layout: None,
    )


def _multiply(task: Task, stack: Stack, u: Array, s: Array, vh: Array) -> None:
    # A failed matrix's factors may hold anything.
    with np.errstate(all="ignore"):
        in_range = _MULTIPLIERS[task.call.name](task, u, s, vh, *stack.outputs[:2])
    stack.status[(stack.status == Status.SOLVED) & ~in_range] = Status.OVERFLOWED


def _polar(task: Task, u: Array, s: Array, vh: Array, unitary: Array, positive: Array) -> Array:
    np.matmul(u, vh, out=unitary)
    basis = u if task.options.left else vh.conj().mT
    half = (basis * (s[:, None] / 2)) @ basis.conj().mT
    np.add(half, half.conj().mT, out=positive)
    return np.isfinite(s[:, 0])


def _pinv(task: Task, u: Array, s: Array, vh: Array, inverse: Array, rank: Array | None) -> Array:
    atol, rtol = cutoff(task)
    kept = s > atol + rtol * s[:, :1]
    weights = np.where(kept, 1 / s, 0)
    np.matmul(vh.conj().mT * weights[:, None], u.conj().mT, out=inverse)
    if rank is not None:
        rank[...] = np.count_nonzero(kept, axis=1)
    return np.isfinite(s[:, 0]) & np.isfinite(weights.max(axis=1))


_MULTIPLIERS: dict[str, Callable[..., Array]] = {"polar": _polar, "pinv": _pinv}
"""Each fills the call's own outputs, and says for which matrices they are in range."""
