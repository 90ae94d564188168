"""Our own CPU kernels, which hold one small matrix in each lane of a vector register."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from xlinalg._backends.cpu import threads
from xlinalg._backends.cpu.pieces import solve_chosen
from xlinalg._backends.cpu.simd.builds import AVX2, AVX512, BUILDS, Build, load
from xlinalg._core.arrays import Array
from xlinalg._core.call import Layout, Stack, Task
from xlinalg._core.decomposition import Method, Shortcut
from xlinalg._core.status import Status

_ABSENT = bytearray()
# Starting a thread takes about a third of this.
_MICROSECONDS_PER_THREAD = 400
# Several pieces a thread even out cores of unequal speed. Between pieces threads queue for the GIL.
_PIECES_PER_THREAD = 8
_MICROSECONDS_PER_PIECE = 1000


@dataclasses.dataclass(frozen=True)
class Kernel:
    name: str
    """In the compiled module."""
    summary: str
    options: Callable[[Task], tuple[int, int, int, int]]
    refusal: Callable[[Task], str | None]
    microseconds: Callable[[Task], float]
    """A rough fit to the time for one group of matrices, which hardly depends on its width."""
    crossover: Callable[[Task, int], float]
    """The last order at which it beats LAPACK, given how many lanes the stack fills. The
    benchmarks' suite `lanes` measures it."""
    repair: Callable[[Task, Stack], None]
    """Solves the rare matrices that the kernel gave up on, or whose results failed its checks."""
    is_one_by_one: bool = False
    """Whether one matrix fills all lanes, and so is a group."""
    largest_order: int = 64

    def methods(self) -> tuple[Method, ...]:
        contents = "entries" if self.is_one_by_one else "matrices"
        return tuple(
            Method(
                f"simd_{build.name}",
                "simd",
                f"{self.summary}, {build.lanes} {contents} at once",
                functools.partial(self._solve, build),
                supports=functools.partial(self._refusal, build),
                prefers=functools.partial(self._prefers, build),
                shortcut=functools.partial(self._shortcut, build),
            )
            for build in BUILDS
        )

    def _refusal(self, build: Build, device: None, task: Task) -> str | None:
        if isinstance(module := load(build.name), str):
            return module
        if max(task.m, task.n) > self.largest_order:
            return f"needs n <= {self.largest_order}"
        return self.refusal(task)

    def _prefers(self, build: Build, device: None, task: Task) -> bool:
        filled = build.lanes if self.is_one_by_one else min(task.batch, build.lanes)
        best, is_short = widest_build(), not self.is_one_by_one and task.batch <= AVX2.lanes
        # Empty lanes take cache too. These two builds give the same bits; the baseline does not.
        if best is AVX512 and is_short and _runs_here(AVX2):
            best = AVX2
        return build is best and min(task.m, task.n) <= self.crossover(task, filled)

    def _bound(self, build: Build, task: Task) -> Callable[..., bool]:
        function = getattr(load(build.name), self.name)
        return functools.partial(function, task.dtype.char, task.m, task.n, self.options(task))

    def _group_size(self, build: Build) -> int:
        return 1 if self.is_one_by_one else build.lanes

    def _microseconds(self, build: Build, task: Task) -> float:
        return -(-task.batch // self._group_size(build)) * self.microseconds(task)

    def _solve(self, build: Build, device: None, task: Task, stack: Stack) -> None:
        run = self._bound(build, task)

        def solve(part: Stack) -> None:
            if run(*_padded(part.operands, 2), *_padded(part.outputs, 3), part.status):
                doubtful = np.isin(part.status, (Status.NOT_CONVERGED, Status.INCONSISTENT))
                name = f"simd_{build.name}"
                piece = task._replace(call=task.call._replace(route=name), batch=len(doubtful))
                solve_chosen(self.repair, piece, part, doubtful)

        size = self._group_size(build)
        microseconds, groups = self._microseconds(build, task), -(-task.batch // size)
        count = min(groups, int(microseconds / _MICROSECONDS_PER_THREAD))
        if count < 2 or (count := min(count, threads.available())) < 2:
            solve(stack)
            return
        each = min(_PIECES_PER_THREAD, int(microseconds / count / _MICROSECONDS_PER_PIECE))
        pieces = min(groups, count * max(1, each))

        def solve_piece(index: int) -> None:
            span = slice(*(groups * k // pieces * size for k in (index, index + 1)))
            solve(stack.map(lambda x: x if len(x) == 1 else x[span]))

        threads.for_each(solve_piece, pieces, count)

    def _shortcut(self, build: Build, layout: Layout) -> Shortcut | None:
        task = layout.task
        if self._microseconds(build, task) >= 2 * _MICROSECONDS_PER_THREAD:
            return None
        run, dtype, batch = self._bound(build, task), task.dtype, task.batch
        slots = [k for k, spec in enumerate(layout.per_matrix) if spec is not None]
        specs = [(slot, *spec) for slot, spec in zip(slots, layout.outputs, strict=True)]

        def solve(a: Array) -> tuple[Array, ...] | None:
            outputs: list[Any] = [_ABSENT] * 3
            results: tuple[Array, ...] = ()
            for slot, shape, kind in specs:
                output = outputs[slot] = np.empty(shape, kind)
                results += (output,)
            failed = run(np.ascontiguousarray(a, dtype), _ABSENT, *outputs, bytearray(batch))
            return None if failed else results

        return solve


def widest_build() -> Build | None:
    """Of those that are compiled and run here."""
    return next(filter(_runs_here, BUILDS), None)


def _runs_here(build: Build) -> bool:
    return not isinstance(load(build.name), str)


def _padded(arrays: tuple[Array, ...], length: int) -> list[Any]:
    return [_ABSENT if x is None else x for x in arrays] + [_ABSENT] * (length - len(arrays))
