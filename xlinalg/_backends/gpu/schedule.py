"""The one way to launch: a schedule, which knows its modules and its workspace before it runs.

A planner writes the launches of one task into a `Schedule`. They are worked out once, so that a
call only has to allocate the workspace and fill in addresses.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from xlinalg._backends.gpu.device import DeviceFacts, Gpu, Grid, Kernel, round_up
from xlinalg._backends.gpu.recording import Recorded, Recording
from xlinalg._backends.gpu.source import ModuleSpec
from xlinalg._core.arrays import Array, DType

_ALIGNMENT = 128
_CREW_BYTES = 128

_Job = TypeVar("_Job")
_OtherJob = TypeVar("_OtherJob")


class Address(NamedTuple):
    """A place in one of the arrays that `Program.run` is given, or in its workspace."""

    array: int
    offset: int = 0

    def plus(self, size: int) -> Address:
        return Address(self.array, self.offset + size)


# What is not an address counts as an offset from zero.
_ZERO, _WORKSPACE, _FIRST_GIVEN = range(3)
NULL = Address(_ZERO)
Argument: TypeAlias = Address | int


def given(count: int) -> list[Address]:
    """Stand-ins for the first so many arguments of `Program.run`."""
    return [Address(_FIRST_GIVEN + k) for k in range(count)]


class Module(NamedTuple):
    """An instantiation of a kernel file."""

    file: str
    dtype: DType
    defines: dict[str, int]


def defines_of(shape: NamedTuple) -> dict[str, int]:
    """The fields of a launch shape, named as its kernel reads them."""
    return {name.upper(): value for name, value in shape._asdict().items()}


class Launch(NamedTuple):
    module: Module
    entry: str
    blocks: Grid
    threads: int
    arguments: tuple[Address, ...]
    shared_bytes: int
    cooperative: bool


View: TypeAlias = Callable[[Address, tuple[int, ...], DType], Array]
"""Gives the array of this shape and dtype at an address."""
Interlude: TypeAlias = Callable[[Gpu, View], None]
"""Work that the host directs between two launches, such as a call to a vendor's library."""


@dataclasses.dataclass
class _Extent:
    reserved: int = 0
    most: int = 0


class Schedule(Generic[_Job]):
    """Collects launches, and lays out their workspace. `job` says what they work on."""

    def __init__(self, facts: DeviceFacts, job: _Job) -> None:
        self.facts, self.job = facts, job
        self.launches: list[Launch] = []
        self.interludes: dict[int, Interlude] = {}
        """By the launch that follows."""
        self._extent = _Extent()

    def about(self, job: _OtherJob) -> Schedule[_OtherJob]:
        """The same schedule, for a stage that describes the work in its own terms."""
        view: Schedule[Any] = copy.copy(self)
        view.job = job
        return view

    @property
    def workspace_bytes(self) -> int:
        return self._extent.most

    @property
    def modules(self) -> list[ModuleSpec]:
        specs = (ModuleSpec.of(*launch.module, self.facts.lanes) for launch in self.launches)
        return list(dict.fromkeys(specs))

    def reserve(self, size: int) -> Address:
        """So many bytes, until the end of the enclosing `stage`."""
        extent = self._extent
        address = Address(_WORKSPACE, extent.reserved)
        extent.reserved = address.offset + round_up(size, _ALIGNMENT)
        extent.most = max(extent.most, extent.reserved)
        return address

    def reserve_barriers(self, crews: int, size: int) -> Address:
        """For crew.cuh. They must be cleared before use."""
        return self.reserve(crews * _CREW_BYTES * (size > 1))

    def words_since(self, start: Address) -> int:
        """The 32-bit words that were reserved from `start` on."""
        return (self._extent.reserved - start.offset) // 4

    @contextlib.contextmanager
    def stage(self) -> Iterator[None]:
        reserved = self._extent.reserved
        yield
        self._extent.reserved = reserved

    def largest_crew(self, problems: int, per_processor: int = 1) -> int:
        """The blocks that each problem can have, if all are to run at once."""
        if self.facts.platform != "cuda":  # CuPy has no cooperative launch on ROCm.
            return 1
        return max(1, self.facts.processors * per_processor // problems)

    def launch(
        self,
        module: Module,
        blocks: Grid,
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

    def interlude(self, work: Interlude) -> None:
        self.interludes[len(self.launches)] = work

    def substitute(self, places: Sequence[Address]) -> None:
        """Put these in place of the given arrays, in the launches so far but in no interlude."""

        def moved(at: Address) -> Address:
            is_given = at.array >= _FIRST_GIVEN
            return places[at.array - _FIRST_GIVEN].plus(at.offset) if is_given else at

        self.launches[:] = [
            launch._replace(arguments=tuple(map(moved, launch.arguments)))
            for launch in self.launches
        ]


class Program:
    """A schedule with its kernels compiled."""

    def __init__(self, device: Gpu, schedule: Schedule[Any]) -> None:
        self._device = device
        self._workspace_bytes = schedule.workspace_bytes
        self._steps = []
        self.recording: Recording | None = None
        """Where there is one, it does all the launching."""
        device.compile(schedule.modules)
        kernels = [_kernel_of(device, launch) for launch in schedule.launches]
        if device.can_record() and not schedule.interludes:
            recorded = list(map(_recorded, schedule.launches, kernels))
            self.recording = device.record(recorded, schedule.workspace_bytes)
            return
        for number, (launch, kernel) in enumerate(zip(schedule.launches, kernels, strict=True)):
            # Only the arguments that are addresses are left to fill in.
            constants = [offset for _, offset in launch.arguments]
            holes = [(k, *at) for k, at in enumerate(launch.arguments) if at.array != _ZERO]
            shape = (launch.blocks, launch.threads, launch.shared_bytes)
            self._steps.append((schedule.interludes.get(number), kernel, shape, constants, holes))

    def run(self, *arguments: Array | int | None) -> None:
        """Queue the launches. An array stands for its address, and None for null."""
        device, size = self._device, self._workspace_bytes
        sources = (0, device.xp.empty(size, np.uint8) if size else 0, *arguments)
        starts = device.addresses(sources)
        if self.recording is not None:
            self.recording.replay(device.stream_address(), *starts[1:])
        for interlude, kernel, shape, constants, holes in self._steps:
            if interlude:
                interlude(device, functools.partial(_view, sources))
            values = constants.copy()
            for place, array, offset in holes:
                values[place] = starts[array] + offset
            kernel(*shape, values)


def _kernel_of(device: Gpu, launch: Launch) -> Kernel:
    file, dtype, defines = launch.module
    return device.kernel(file, launch.entry, dtype, cooperative=launch.cooperative, **defines)


def _recorded(launch: Launch, kernel: Any) -> Recorded:
    _, _, blocks, threads, arguments, shared_bytes, cooperative = launch
    grid = blocks if isinstance(blocks, tuple) else (blocks,)
    return Recorded(kernel.handle, grid, threads, shared_bytes, cooperative, arguments)


def _view(sources: Sequence[Array], at: Address, shape: tuple[int, ...], dtype: DType) -> Array:
    end = at.offset + int(np.prod(shape)) * dtype.itemsize
    return sources[at.array].reshape(-1).view(np.uint8)[at.offset : end].view(dtype).reshape(shape)


Planner: TypeAlias = Callable[[Schedule[_Job]], None]


@functools.lru_cache(maxsize=512)
def schedule_for(facts: DeviceFacts, planner: Planner[Any], job: Hashable) -> Schedule[Any]:
    schedule = Schedule(facts, job)
    planner(schedule)
    return schedule


@functools.lru_cache(maxsize=512)
def _compiled(device: Gpu, planner: Planner[Any], job: Hashable) -> Program:
    return Program(device, schedule_for(device.facts, planner, job))


_latest: dict[Planner[Any], tuple[Hashable, Gpu, Program]] = {}


def program_for(device: Gpu, planner: Planner[Any], job: Hashable) -> Program:
    # A loop of calls brings the very same task, which a small call would notice hashing.
    latest = _latest.get(planner)
    if latest is None or latest[0] is not job or latest[1] is not device:
        latest = _latest[planner] = job, device, _compiled(device, planner, job)
    return latest[2]


def forget_schedules() -> None:
    """For whoever changes a tuning table while the process runs."""
    schedule_for.cache_clear()
    _compiled.cache_clear()
    _latest.clear()
