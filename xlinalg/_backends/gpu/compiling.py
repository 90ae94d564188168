"""Compiles modules side by side, and tells someone who is kept waiting what for."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from concurrent import futures

from xlinalg._backends.cpu.threads import core_count
from xlinalg._backends.gpu.source import ModuleSpec
from xlinalg._core.support import submit

_PATIENCE_SECONDS = 1.0
# The compiler's memory grows with its threads, and a call has no more modules than this.
_MOST_THREADS = 16


def compile_side_by_side(
    compile_one: Callable[[ModuleSpec], None],
    specs: Sequence[ModuleSpec],
    advance: Callable[[], object] | None,
) -> None:
    """A caller that passes `advance` shows the wait itself. An error, or Ctrl-C, drops the rest."""
    pool = futures.ThreadPoolExecutor(min(core_count(), _MOST_THREADS), "xlinalg")
    try:
        jobs = [submit(pool, compile_one, spec) for spec in specs]
        if advance is None:
            done, late = futures.wait(jobs, _PATIENCE_SECONDS, futures.FIRST_EXCEPTION)
            if late and not any(job.exception() for job in done):
                _announce(specs)
        for job in futures.as_completed(jobs):
            job.result()
            if advance is not None:
                advance()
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
