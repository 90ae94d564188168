"""What a launcher may ask of a GPU. `cupy_device` and the tests' emulator both provide it."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from xlinalg._backends.gpu.recording import Recorded, Recording
from xlinalg._backends.gpu.source import ModuleSpec
from xlinalg._core.arrays import Array, DType

Grid: TypeAlias = int | tuple[int, ...]


class DeviceFacts(NamedTuple):
    platform: Literal["cuda", "rocm"]
    name: str
    architecture: str
    """Such as "sm_90" or "gfx942"."""
    lanes: int
    """Threads in a warp or wave."""
    shared_bytes: int
    """The most shared memory that one block can have."""
    processors: int
    total_bytes: int

    def blocks_with(self, shared_bytes: int) -> int:
        """How many such blocks a processor has room for. The driver adds 1 kB to each."""
        return self.shared_bytes // (shared_bytes + 1024)


class Kernel(Protocol):
    """On a device that can record, it also has the driver's `handle`."""

    def __call__(self, grid: Grid, threads: int, shared_bytes: int, arguments: list[int]) -> None:
        """Queue a launch on the current stream. Arguments are integers and addresses."""


class Gpu(abc.ABC):
    """One device. Work goes to the current stream, and the device must be the current one."""

    label: str
    """As `device=` spells it."""
    facts: DeviceFacts
    xp: Any
    """The namespace of this device's arrays. All workspace comes from `xp.empty` and its kin."""

    def __init__(self) -> None:
        self._kernels: dict[tuple[object, ...], Kernel] = {}

    def kernel(
        self, file: str, entry: str, dtype: DType, *, cooperative: bool = False, **defines: int
    ) -> Kernel:
        """An entry point of `file`.cuh, compiled on first use. Only a `Program` calls this.

        The blocks of a cooperative kernel all run at once, so they may wait for each other. The
        launcher must then ask for no more blocks than the device can hold.
        """
        key = (file, entry, dtype, cooperative, *defines.items())
        kernel = self._kernels.get(key)
        if kernel is None:
            spec = ModuleSpec.of(file, dtype, defines, self.facts.lanes)
            kernel = self._kernels[key] = self._load(spec, entry, cooperative)
        return kernel

    def compile(  # noqa: B027
        self,
        specs: Sequence[ModuleSpec],
        advance: Callable[[], object] | None = None,
        ahead: Iterable[ModuleSpec] = (),
    ) -> None:
        """May compile these side by side, before `kernel` does. `advance` is told of each.

        Cores that would be idle meanwhile may compile those `ahead`.
        """

    def fork(self, count: int) -> list[Any]:
        """Up to so many other streams, which wait for what the current one holds."""
        return []

    def join(self, streams: Sequence[Any]) -> None:  # noqa: B027
        """Make the current stream wait for what these hold."""

    def can_record(self) -> bool:
        """Whether the compiled launcher serves this device. Only then are the next three called."""
        return False

    def record(self, launches: Sequence[Recorded], workspace_bytes: int) -> Recording:
        raise NotImplementedError

    def stream_address(self) -> int:
        """The current stream's raw handle."""
        raise NotImplementedError

    def host_words(self) -> tuple[Array, int]:
        """Four ints of this thread's that a kernel can write, and their address."""
        raise NotImplementedError

    @abc.abstractmethod
    def _load(self, spec: ModuleSpec, entry: str, cooperative: bool) -> Kernel: ...

    @abc.abstractmethod
    def addresses(self, arguments: Sequence[Array | int | None]) -> list[int]:
        """What each stands for in a launch: an array for its pointer, and None for zero."""

    @abc.abstractmethod
    def free_bytes(self) -> int:
        """The memory that an allocation could still get."""

    @abc.abstractmethod
    def is_capturing(self) -> bool:
        """Whether the current stream is being recorded into a graph, and so cannot be awaited."""

    @abc.abstractmethod
    def read_words(self, launch: Callable[[int], None]) -> list[int]:
        """Call `launch` with the address of four zeroed ints, wait, and return them."""

    @abc.abstractmethod
    def to_host(self, array: Array) -> Array:
        """A NumPy copy. Waits for the current stream."""


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)


def round_up(value: int, multiple: int) -> int:
    return blocks_for(value, multiple) * multiple


def pinned_size(size: int) -> int:
    """What a request for pinned memory takes: CuPy's pool rounds it up to a power of two."""
    return 1 << max(9, (size - 1).bit_length())
