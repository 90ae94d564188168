"""Compiles modules side by side, and tells someone who is kept waiting what for."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures

from xlinalg._backends.cpu.threads import core_count
from xlinalg._backends.gpu.source import ModuleSpec
from xlinalg._core.support import submit

_PATIENCE_SECONDS = 1.0
# Loading a module from disk is quicker than this, and compiling one is slower.
_POLL_SECONDS = 0.05
_SECONDS_AHEAD = 2.0
# The compiler's memory grows with its threads, and a call has no more modules than this.
_MOST_THREADS = 16


def compile_side_by_side(
    compile_one: Callable[[ModuleSpec], None],
    specs: Sequence[ModuleSpec],
    advance: Callable[[], object] | None,
    ahead: Iterator[ModuleSpec],
) -> None:
    """A caller that passes `advance` shows the wait itself. An error, or Ctrl-C, drops the rest.

    If `specs` are not on disk, the cores also take modules from `ahead`, for a few seconds.
    """
    threads, start = min(core_count(), _MOST_THREADS), time.monotonic()
    pool = futures.ThreadPoolExecutor(threads, "xlinalg")
    is_told, is_compiling = advance is not None, False
    try:
        # The longest source tends to take longest, and must not start last.
        longest_first = sorted(specs, key=lambda spec: -len(spec.source()))
        needed = {submit(pool, compile_one, spec) for spec in longest_first}
        running = set(needed)
        while running:
            done, running = futures.wait(running, _POLL_SECONDS, futures.FIRST_COMPLETED)
            # A module that is only foreseen fails again in the call that needs it.
            for job in done & needed:
                job.result()
                if advance is not None:
                    advance()
            waited = time.monotonic() - start
            is_compiling |= not done
            if is_compiling and waited < _SECONDS_AHEAD:
                more = itertools.islice(ahead, max(0, threads - len(running)))
                running |= {submit(pool, compile_one, spec) for spec in more}
            if running and waited > _PATIENCE_SECONDS and not is_told:
                is_told = True
                _announce(specs)
    finally:
        pool.shutdown(cancel_futures=True)


def _announce(specs: Sequence[ModuleSpec]) -> None:
    """In a terminal or a notebook, and not in a program's log."""
    if "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty()):
        names = ", ".join(dict.fromkeys(spec.file for spec in specs))
        print(
            f"xlinalg is compiling GPU kernels ({names}). They are kept on disk for later runs, "
            "and `python -m xlinalg precompile` compiles them ahead.",
            file=sys.stderr,
            flush=True,
        )
