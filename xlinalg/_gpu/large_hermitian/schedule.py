"""The launches of one task, worked out once, so that a call only has to fill in addresses."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from xlinalg._gpu.device import DeviceFacts, Gpu, round_up
from xlinalg._problem import DType, Stack, Task

_ALIGNMENT = 128
_CREW_BYTES = 128


class Address(NamedTuple):
    """A place in one of the arrays that `Program.run` is given, or in its workspace."""

    array: int
    offset: int = 0


# What is not an address counts as an offset from zero.
_ZERO, _WORKSPACE = 0, 1
MATRICES, VALUES, VECTORS, STATUS = map(Address, range(2, 6))
NULL = Address(_ZERO)
Argument: TypeAlias = Address | int


class Module(NamedTuple):
    """An instantiation of a file under kernels/entry."""

    file: str
    dtype: DType
    defines: dict[str, int]


class Launch(NamedTuple):
    module: Module
    entry: str
    blocks: int
    threads: int
    arguments: tuple[Address, ...]
    shared_bytes: int
    cooperative: bool


class Schedule:
    """Collects launches, and lays out their workspace."""

    def __init__(self, facts: DeviceFacts, task: Task) -> None:
        self.facts, self.task = facts, task
        self.launches: list[Launch] = []
        self.workspace_bytes = 0
        self._reserved = 0

    def reserve(self, size: int) -> Address:
        """So many bytes, until the end of the enclosing `stage`."""
        address = Address(_WORKSPACE, self._reserved)
        self._reserved += round_up(size, _ALIGNMENT)
        self.workspace_bytes = max(self.workspace_bytes, self._reserved)
        return address

    def reserve_barriers(self, crews: int, size: int) -> Address:
        """For kernels/large_hermitian/crew.cuh. They must be cleared before use."""
        return self.reserve(crews * _CREW_BYTES * (size > 1))

    def words_since(self, start: Address) -> int:
        """The 32-bit words that were reserved from `start` on."""
        return (self._reserved - start.offset) // 4

    @contextlib.contextmanager
    def stage(self) -> Iterator[None]:
        reserved = self._reserved
        yield
        self._reserved = reserved

    def largest_crew(self, problems: int, per_processor: int = 1) -> int:
        """The blocks that each problem can have, if all are to run at once."""
        if self.facts.platform != "cuda":  # CuPy has no cooperative launch on ROCm.
            return 1
        return max(1, self.facts.processors * per_processor // problems)

    def launch(
        self,
        module: Module,
        blocks: int,
        threads: int,
        *arguments: Argument,
        entry: str | None = None,
        shared_bytes: int = 0,
        cooperative: bool = False,
    ) -> None:
        """The entry point is named as its file is, unless given."""
        places = tuple(a if isinstance(a, Address) else Address(_ZERO, a) for a in arguments)
        self.launches.append(
            Launch(module, entry or module.file, blocks, threads, places, shared_bytes, cooperative)
        )


class Program:
    """A schedule with its kernels compiled."""

    def __init__(self, device: Gpu, schedule: Schedule) -> None:
        self._device = device
        self._workspace_bytes = schedule.workspace_bytes
        self._launches = []
        for launch in schedule.launches:
            file, dtype, defines = launch.module
            kernel = device.kernel(
                file, launch.entry, dtype, cooperative=launch.cooperative, **defines
            )
            self._launches.append((kernel, launch))

    def run(self, stack: Stack) -> None:
        workspace = self._device.xp.empty(self._workspace_bytes, np.uint8)
        arrays = (None, workspace, stack.a, stack.values, stack.right, stack.status)
        starts = [0 if array is None else self._device.address(array) for array in arrays]
        for kernel, launch in self._launches:
            arguments = [starts[array] + offset for array, offset in launch.arguments]
            kernel(launch.blocks, launch.threads, *arguments, shared_bytes=launch.shared_bytes)
