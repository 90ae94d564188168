"""What xlinalg needs of the libraries that it does not install, and of the interpreter."""

from __future__ import annotations

import re
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

LEAST_VERSIONS = {"cupy": (14,), "jax": (0, 6, 1), "torch": (2, 5)}


def require_version(module: Any) -> None:
    least = LEAST_VERSIONS[module.__name__]
    if tuple(map(int, re.findall(r"\d+", module.__version__)[: len(least)])) < least:
        raise ImportError(
            f"xlinalg needs {module.__name__} {'.'.join(map(str, least))} or newer, and this is "
            f"{module.__version__}: upgrade it",
            name=module.__name__,
        )


def submit(pool: ThreadPoolExecutor, job: Callable[..., None], *arguments: Any) -> Future[None]:
    """As `pool.submit`. Once the main thread has ended, pools refuse, and the caller does it."""
    try:
        return pool.submit(job, *arguments)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    job(*arguments)
    done: Future[None] = Future()
    done.set_result(None)
    return done
