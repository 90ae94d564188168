import gc

import pytest

from tests.support.calls import watch_chunks
from tests.support.link import CountedMemory, EmulatedLink
from xlinalg._backends.gpu import link
from xlinalg._engine import plans


@pytest.fixture
def gpu(kernels, monkeypatch):
    """The `kernels` target, which device="cuda" then reaches."""
    if not kernels.is_real_gpu:
        emulated = EmulatedLink(kernels.device)
        monkeypatch.setattr(link, "link_to", lambda index: emulated)
    return kernels


@pytest.fixture
def small_chunks(monkeypatch):
    """Plans that cut a few kilobytes into many chunks, and each chunk's copies into pieces."""
    monkeypatch.setattr(plans, "_SMALL_WORKSPACE", 4000)
    monkeypatch.setattr(plans, "_STREAMED_CHUNK_BYTES", 2000)
    monkeypatch.setattr(plans, "_STREAMED_CHUNK_LIMIT", 2000)
    monkeypatch.setattr(plans, "_MOST_SLOTS", 3)
    monkeypatch.setattr(plans, "_CORE_WORK_PER_CHUNK", 1000)
    monkeypatch.setattr(plans, "usable_cores", lambda: 6)
    monkeypatch.setattr("xlinalg._engine.streamed._PIECE_BYTES", 1)
    plans.resident_plan.cache_clear()
    yield
    plans.resident_plan.cache_clear()


@pytest.fixture
def cap_memory(gpu, monkeypatch):
    """A function that lets the GPU allocate only so many more bytes."""
    if gpu.is_real_gpu:
        # The default pool may hold free parts of blocks in use, which no limit counts.
        xp = gpu.device.xp
        pool = xp.cuda.MemoryPool()
        monkeypatch.setattr(xp, "get_default_memory_pool", lambda: pool)

        def cap(size):
            gc.collect()
            pool.free_all_blocks()
            pool.set_limit(pool.total_bytes() + size)

        usual = xp.cuda.get_allocator()
        xp.cuda.set_allocator(pool.malloc)
        yield cap
        xp.cuda.set_allocator(usual)
    else:

        def cap(size):
            memory = CountedMemory(size)
            monkeypatch.setattr(gpu.device, "xp", memory)
            monkeypatch.setattr(gpu.device, "free_bytes", memory.free_bytes)

        yield cap


class Chunks(list):
    """The route's name and the length of each chunk solved. `before` runs ahead of each."""

    before = staticmethod(lambda task: None)

    @property
    def sizes(self):
        return [size for _, size in self]


@pytest.fixture
def chunks(monkeypatch):
    seen = Chunks()
    watch_chunks(monkeypatch, lambda task: seen.before(task), lambda *chunk: seen.append(chunk))
    return seen
