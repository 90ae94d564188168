"""The routing table. No other file chooses a solver."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal, Protocol, TypeAlias

from xlinalg import _cpu
from xlinalg._gpu import (
    large_general,
    large_hermitian,
    pencil,
    small_general,
    small_hermitian,
    vendor_general,
    vendor_hermitian,
)
from xlinalg._gpu.device import Gpu
from xlinalg._problem import Stack, Task

Device: TypeAlias = Gpu | None
"""Where arrays live or are solved. None is the host."""


class Solver(Protocol):
    """What the module behind a route provides."""

    def supports(self, device: Any, task: Task) -> str | None:
        """None, or why it cannot serve, worded to follow the route's name ("needs n <= 32")."""

    def prefers(self, device: Any, task: Task) -> bool:
        """Whether it measured faster than the routes below it in the table."""

    def workspace(self, device: Any, task: Task) -> int:
        """The bytes that `solve` allocates for this whole task."""

    def solve(self, device: Any, task: Task, stack: Stack) -> None:
        """Fill the stack's results and statuses. May be repeated after a `MemoryError`."""


@dataclasses.dataclass(frozen=True)
class Route:
    name: str
    summary: str
    matrices: Literal["Hermitian", "general", "all"]
    on_gpu: bool
    waits: bool
    """Whether it waits for the GPU even with errors="nan"."""
    solver: Solver

    def refusal(self, device: Device, task: Task) -> str | None:
        """Why this route cannot solve the task for arrays on `device`, if it cannot."""
        problem = task.problem
        if self.matrices == ("general" if problem.hermitian else "Hermitian"):
            return f"solves only {self.matrices} matrices"
        if self.on_gpu and device is None:
            return 'needs a GPU array, or device="cuda"'
        if self.on_gpu and problem.generalized and not problem.hermitian:
            return "does not solve generalized general problems"
        return self.solver.supports(device, task)

    def workspace(self, device: Device, task: Task) -> int:
        needed = self.solver.workspace(device, task)
        if self.on_gpu and device is not None and task.problem.generalized:
            needed += pencil.workspace(device, task)
        return needed

    def solve(self, device: Device, task: Task, stack: Stack) -> None:
        if self.on_gpu and device is not None and task.problem.generalized:
            pencil.solve(device, task, stack, self.solver.solve)
        else:
            self.solver.solve(device, task, stack)


ROUTES = (
    Route(
        "small_hermitian",
        "Own kernels for n <= 32: Householder and QL, or Jacobi up to 4 and for short stacks",
        matrices="Hermitian",
        on_gpu=True,
        waits=False,
        solver=small_hermitian,
    ),
    Route(
        "small_general",
        "Own kernel for n <= 32: the whole QR algorithm in shared memory",
        matrices="general",
        on_gpu=True,
        waits=False,
        solver=small_general,
    ),
    Route(
        "large_hermitian",
        "Own kernels for n > 32: tridiagonal reduction, then divide and conquer or bisection",
        matrices="Hermitian",
        on_gpu=True,
        waits=False,
        solver=large_hermitian,
    ),
    Route(
        "large_general",
        "Own kernels for n > 32: Hessenberg reduction and multishift QR",
        matrices="general",
        on_gpu=True,
        waits=False,
        solver=large_general,
    ),
    Route(
        "vendor_hermitian",
        "cuSOLVER or hipSOLVER, with the vectors' orthogonality checked and repaired",
        matrices="Hermitian",
        on_gpu=True,
        waits=True,
        solver=vendor_hermitian,
    ),
    Route(
        "vendor_general",
        "cuSOLVER's Xgeev on several streams, guarded against input that crashes it",
        matrices="general",
        on_gpu=True,
        waits=True,
        solver=vendor_general,
    ),
    Route(
        "lapack",
        "LAPACK on the host, with a stack spread over the cores",
        matrices="all",
        on_gpu=False,
        waits=True,
        solver=_cpu,
    ),
)


def choose(device: Device, task: Task, *, may_wait: bool = True) -> Route:
    """The route for a task whose arrays are on `device`.

    That is the route the caller named; or else the first GPU route that supports and prefers the
    task, the first that supports it, or the host, in that order.
    """
    if task.problem.route is not None:
        route = named(task.problem.route)
        if refusal := route.refusal(device, task):
            raise ValueError(f"route {route.name!r} cannot serve this call: it {refusal}")
        return route
    able = []
    for route in ROUTES:
        if route.refusal(device, task) is None:
            if route.on_gpu and (route.solver.prefers(device, task) or not may_wait):
                return route
            able.append(route)
    return able[0]


def verdicts(device: Device, task: Task) -> Iterator[tuple[Route, str | None]]:
    """Every route with the reason why it loses, or with None if it is chosen."""
    chosen = choose(device, task)
    for route in ROUTES:
        if route is chosen:
            yield route, None
        elif refusal := route.refusal(device, task):
            yield route, refusal
        elif task.problem.route is not None:
            yield route, f"is not the route asked for, {chosen.name}"
        elif not route.on_gpu:
            yield route, "would copy the arrays to the host"
        else:
            yield route, f"is slower than {chosen.name} at this shape"


def named(name: str) -> Route:
    for route in ROUTES:
        if route.name == name:
            return route
    names = ", ".join(repr(route.name) for route in ROUTES)
    raise ValueError(f"unknown route {name!r}: expected one of {names}")
