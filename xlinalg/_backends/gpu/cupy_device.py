"""Real GPUs, through CuPy."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlinalg._backends.gpu.compiling import compile_side_by_side
from xlinalg._backends.gpu.device import DeviceFacts, Gpu, Grid, Kernel
from xlinalg._backends.gpu.recording import Recorded, Recording, launcher, primary_context
from xlinalg._backends.gpu.source import ModuleSpec
from xlinalg._core.arrays import Array
from xlinalg._core.support import require_version

COMPILER_OPTIONS = ("--std=c++17",)
_DEFAULT_SHARED_LIMIT = 48 * 1024
_LEAST_CAPABILITY = 70
_LEAST_CAPABILITY_OF_CUDA_13 = 75


def import_cupy() -> Any:
    try:
        import cupy
    except ModuleNotFoundError as error:
        if error.name != "cupy":
            raise
        raise ModuleNotFoundError(
            f"xlinalg needs CuPy to solve on a GPU. {_install_advice()}", name="cupy"
        ) from None
    require_version(cupy)
    return cupy


def _install_advice() -> str:
    """CuPy compiles with the NVRTC that is loaded, so it must match torch, not the driver."""
    built_for = getattr(sys.modules.get("torch"), "version", None)
    if getattr(built_for, "hip", None):
        return "Install it with `pip install cupy-rocm-7-0`."
    if cuda := getattr(built_for, "cuda", None):
        major = cuda.partition(".")[0]
        return f"To match torch's CUDA, install it with `pip install cupy-cuda{major}x`."
    return (
        "Beside torch or JAX, match their CUDA with `pip install cupy-cuda13x` or cupy-cuda12x. "
        'Without them, `pip install "cupy-cuda13x[ctk]"` or "cupy-cuda12x[ctk]" brings CUDA too. '
        "For AMD, `pip install cupy-rocm-7-0`."
    )


def check_architecture(facts: DeviceFacts, nvrtc_major: int) -> None:
    capability = int(facts.architecture.removeprefix("sm_"))
    found = f"{facts.name} has compute capability {capability / 10}"
    if capability < _LEAST_CAPABILITY:
        raise RuntimeError(
            f'{found}, and xlinalg needs {_LEAST_CAPABILITY / 10} or more: pass device="cpu"'
        )
    if capability < _LEAST_CAPABILITY_OF_CUDA_13 and nvrtc_major >= 13:
        raise RuntimeError(
            f"{found}, for which CUDA {nvrtc_major} cannot compile: install cupy-cuda12x, and "
            "builds of torch or JAX for CUDA 12"
        )


class OnStream:
    """Makes a stream current for a while. CuPy's own `with` would forget one set by `use()`."""

    __slots__ = ("_previous", "_stream")

    def __init__(self, device: CupyGpu, stream: Any) -> None:
        self._stream, self._previous = stream, device.xp.cuda.get_current_stream()

    def __enter__(self) -> None:
        self._stream.use()

    def __exit__(self, *error: object) -> None:
        self._previous.use()


@functools.cache
def gpu(index: int) -> CupyGpu:
    """The one object for the device of this number."""
    return CupyGpu(index)


def find_gpus() -> tuple[list[CupyGpu], str | None]:
    """Every usable GPU, or none and the reason."""
    try:
        runtime = import_cupy().cuda.runtime
    except ImportError as error:
        return [], str(error).strip()
    try:
        count = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        return [], f"CuPy finds no GPU ({error})"
    return [gpu(index) for index in range(count)], None if count else "CuPy finds no GPU"


class _CupyKernel(NamedTuple):
    function: Any
    cooperative: bool

    @property
    def handle(self) -> int:
        return int(self.function.ptr)

    def __call__(self, grid: Grid, threads: int, shared_bytes: int, arguments: list[int]) -> None:
        blocks = grid if isinstance(grid, tuple) else (grid,)
        self.function(blocks, (threads,), tuple(arguments), shared_bytes, None, self.cooperative)


class CupyGpu(Gpu):
    def __init__(self, index: int) -> None:
        super().__init__()
        self.xp = import_cupy()
        self.index = index
        self.label = f"cuda:{index}"
        self.facts = _read_facts(self.xp.cuda.runtime, index)
        self._modules: dict[ModuleSpec, Any] = {}
        self._side_streams: dict[tuple[int, int], list[Any]] = {}
        self._thread_state = threading.local()

    def compile(
        self,
        specs: Sequence[ModuleSpec],
        advance: Callable[[], object] | None = None,
        ahead: Iterable[ModuleSpec] = (),
    ) -> None:
        missing = [spec for spec in specs if spec not in self._modules]
        # What a new thread does to start on the device could ruin a capture.
        if missing and not self.is_capturing():
            self._check_compiler()
            compile_side_by_side(
                self._compile_in_thread, missing, advance, self._new(ahead, missing)
            )

    def _new(
        self, specs: Iterable[ModuleSpec], known: Iterable[ModuleSpec]
    ) -> Iterator[ModuleSpec]:
        seen = set(known)
        for spec in specs:
            if spec not in seen and spec not in self._modules:
                seen.add(spec)
                yield spec

    def _check_compiler(self) -> None:
        if not self._modules and self.facts.platform == "cuda":
            check_architecture(self.facts, self.xp.cuda.nvrtc.getVersion()[0])

    def _compile_in_thread(self, spec: ModuleSpec) -> None:
        self.xp.cuda.runtime.setDevice(self.index)
        self._compile(spec)

    def _compile(self, spec: ModuleSpec) -> None:
        module = self.xp.RawModule(code=spec.source(), options=COMPILER_OPTIONS)
        module.compile()
        self._modules[spec] = module

    def _load(self, spec: ModuleSpec, entry: str, cooperative: bool) -> Kernel:
        if spec not in self._modules:
            self._check_compiler()
            self._compile(spec)
        raw_kernel = self._modules[spec].get_function(entry)
        if self.facts.platform == "cuda" and self.facts.shared_bytes > _DEFAULT_SHARED_LIMIT:
            # Raised once and for all: the limit does not affect a launch that asks for less.
            raw_kernel.max_dynamic_shared_size_bytes = (
                self.facts.shared_bytes - raw_kernel.shared_size_bytes
            )
        return _CupyKernel(raw_kernel.kernel, cooperative)

    def fork(self, count: int) -> list[Any]:
        cuda = self.xp.cuda
        current = cuda.get_current_stream()
        # Pools hand a stream's freed memory out again at once. That is safe only because these
        # streams serve one other and one thread, and wait for it whenever they start.
        streams = self._side_streams.setdefault((current.ptr, threading.get_ident()), [])
        streams += [cuda.Stream(non_blocking=True) for _ in range(count - len(streams))]
        start = current.record(cuda.Event(disable_timing=True))
        for stream in streams[:count]:
            stream.wait_event(start)
        return streams[:count]

    def join(self, streams: Sequence[Any]) -> None:
        cuda = self.xp.cuda
        for stream in streams:
            cuda.get_current_stream().wait_event(stream.record(cuda.Event(disable_timing=True)))

    def can_record(self) -> bool:
        return self.facts.platform == "cuda" and not isinstance(launcher(), str)

    def record(self, launches: Sequence[Recorded], workspace_bytes: int) -> Recording:
        return Recording(primary_context(self.index), launches, workspace_bytes)

    def stream_address(self) -> int:
        address: int = self.xp.cuda.get_current_stream().ptr
        return address

    def addresses(self, arguments: Sequence[Array | int | None]) -> list[int]:
        array = self.xp.ndarray
        return [x.data.ptr if isinstance(x, array) else x or 0 for x in arguments]

    def free_bytes(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        if pool.get_limit():
            free = min(free, pool.get_limit() - pool.used_bytes())
        return int(free)

    def is_capturing(self) -> bool:
        # CuPy cannot capture on ROCm, and raises when asked.
        return self.facts.platform == "cuda" and self.xp.cuda.get_current_stream().is_capturing()

    def host_words(self) -> tuple[Array, int]:
        # The words live in pinned host memory, which spares a memset before and a copy after.
        state = self._thread_state
        if not hasattr(state, "words"):
            memory = self.xp.cuda.alloc_pinned_memory(16)
            state.words, state.address = np.frombuffer(memory, np.int32, 4), memory.ptr
        return state.words, state.address

    def read_words(self, launch: Callable[[int], None]) -> list[int]:
        words, address = self.host_words()
        words.fill(0)
        launch(address)
        self.xp.cuda.get_current_stream().synchronize()
        numbers: list[int] = words.tolist()
        return numbers

    def to_host(self, array: Array) -> Array:
        return array.get()

    def pinned(self, size: int) -> Array:
        """A NumPy array of so many bytes, which the GPU can reach while the host works on."""
        try:
            return np.frombuffer(self.xp.cuda.alloc_pinned_memory(size), np.uint8, size)
        except self.xp.cuda.runtime.CUDARuntimeError as error:
            if error.status != self.xp.cuda.runtime.errorMemoryAllocation:
                raise
            raise MemoryError(f"the host cannot pin {size:,} more bytes") from None


def _read_facts(runtime: Any, index: int) -> DeviceFacts:
    properties = runtime.getDeviceProperties(index)
    if runtime.is_hip:
        architecture = properties["gcnArchName"].decode().partition(":")[0]
        # HIP's __syncthreads_or keeps 256 bytes of it for itself.
        shared_bytes = properties["sharedMemPerBlock"] - 256
    else:
        architecture = f"sm_{properties['major']}{properties['minor']}"
        shared_bytes = properties["sharedMemPerBlockOptin"]
    return DeviceFacts(
        platform="rocm" if runtime.is_hip else "cuda",
        name=properties["name"].decode(),
        architecture=architecture,
        lanes=properties["warpSize"],
        shared_bytes=shared_bytes,
        processors=properties["multiProcessorCount"],
        total_bytes=properties["totalGlobalMem"],
    )
