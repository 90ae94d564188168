"""`accelerate`: other libraries' functions, served by xlinalg without a change to their callers."""

from __future__ import annotations

import functools
import importlib
import os
import threading
import warnings
from typing import Any, Self

from xlinalg._accelerate.front import SESSIONS, Session, make_front
from xlinalg._accelerate.patching import when_imported
from xlinalg._accelerate.report import report_of
from xlinalg._accelerate.served import Undo

# The module whose import is awaited, and ours that holds its table.
_TABLES = {"numpy.linalg": "numpy", "scipy.linalg": "scipy", "cupy": "cupy", "torch": "torch"}

_lock = threading.RLock()
_undos: list[Undo] = []


class Acceleration:
    """What `accelerate` returns. It prints as its report."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def undo(self) -> None:
        """Stop. The libraries are as they were once no `accelerate` is left in force."""
        with _lock:
            if self._session in SESSIONS:
                SESSIONS.remove(self._session)
            while _undos and not SESSIONS:
                _undos.pop()()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return repr(report_of(self._session.tallies))

    def _repr_html_(self) -> str:
        return report_of(self._session.tallies)._repr_html_()


def accelerate(*, device: str | None = None) -> Acceleration:
    """Serve the calls that any code makes to the `linalg` of NumPy, SciPy, CuPy and torch.

    Each function keeps its own library's signature, dtypes, result types and exceptions. A call
    that xlinalg would not speed up, or does not support, goes to the original. It takes effect at
    once, in all threads, and also for the libraries that are imported later.

    Parameters
    ----------
    device : str, optional
        ``"cuda"`` or ``"cuda:<number>"``: solve the host's arrays there, if they are large enough
        to repay the copies. A GPU's arrays are always solved where they are.

    Returns
    -------
    acceleration
        Its method ``undo()`` ends it, and so does the end of a ``with`` block. It prints as a
        report, in text or in HTML, of the calls served and passed on.

    Examples
    --------
    >>> import numpy as np, xlinalg
    >>> with xlinalg.accelerate() as acceleration:
    ...     w = np.linalg.eigvalsh(np.eye(2))
    >>> acceleration
    Served by xlinalg: 0 calls
    ...
    Passed on: 1 call
    ...
    """
    session = Session(device, serves_all=os.environ.get("XLINALG_ACCELERATE_ALL") == "1")
    acceleration = Acceleration(session)
    with _lock:
        SESSIONS.append(session)
        try:
            if len(SESSIONS) == 1:
                _undos.append(when_imported(_TABLES, _install))
        except BaseException:
            acceleration.undo()
            raise
    return acceleration


def _install(module: str) -> None:
    library = importlib.import_module(f"{__name__}.{_TABLES[module]}").LIBRARY
    try:
        with _lock:
            if SESSIONS:
                _undos.extend(library.install(functools.partial(make_front, library)))
    except ImportError as error:
        warnings.warn(f"xlinalg.accelerate leaves {module} alone: {error}", stacklevel=1)


_of_extension: list[Acceleration] = []


def load_ipython_extension(shell: Any) -> None:
    """``%load_ext xlinalg``. ``%xlinalg_report`` then shows the report."""
    acceleration = accelerate()
    _of_extension.append(acceleration)
    shell.register_magic_function(lambda line: acceleration, magic_name="xlinalg_report")


def unload_ipython_extension(shell: Any) -> None:
    _of_extension.pop().undo()
