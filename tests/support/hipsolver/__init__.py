"""A stand-in for hipSOLVER, with which the emulator runs the vendor routes."""

import contextlib
import ctypes
import functools
import itertools
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.linalg import cython_lapack

import xlinalg
from tests.emulator import build
from tests.support import targets
from tests.support.calls import task_of
from tests.support.instantiations import Recorder
from xlinalg._backends.gpu.vendor import BACKENDS, Backend
from xlinalg._backends.gpu.vendor.attempts import Attempt
from xlinalg._backends.gpu.vendor.library import Library
from xlinalg._backends.gpu.vendor.prototypes import HIPSOLVER

# By hipDataType: NumPy's character, and LAPACK's two routines.
TYPES = {
    0: ("f", "ssyevd", "sgeev"),
    1: ("d", "dsyevd", "dgeev"),
    4: ("F", "cheevd", "cgeev"),
    5: ("D", "zheevd", "zgeev"),
}


class RawEvent(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        *((name, ctypes.c_void_p) for name in ("resource", "stream", "a", "values", "vectors")),
        *((name, ctypes.c_void_p) for name in ("workspace", "info")),
        *((name, ctypes.c_int) for name in ("type", "n", "batch")),
    )


class Event(NamedTuple):
    """One call. A solver's has views of its arrays, which are valid only during the call."""

    name: str
    resource: int
    stream: int | None
    a: np.ndarray | None = None
    values: np.ndarray | None = None
    vectors: np.ndarray | None = None
    info: np.ndarray | None = None
    workspace: np.ndarray | None = None
    """Its first bytes."""


def _view(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


def _event(pointer):
    raw = pointer.contents
    name = raw.name.decode().removeprefix("hipsolverDn")
    if not raw.a:
        return Event(name, raw.resource, raw.stream)
    shape, dtype = (raw.batch, raw.n, raw.n), TYPES[raw.type][0]
    a, vectors = (_view(address, shape, dtype).mT for address in (raw.a, raw.vectors))
    info, workspace = _view(raw.info, raw.batch, np.int32), _view(raw.workspace, 8, np.uint8)
    values = _view(raw.values, shape[:2], dtype.upper() if name == "Xgeev" else dtype.lower())
    return Event(name, raw.resource, raw.stream, a, values, vectors, info, workspace)


def _lapack_address(name):
    capsule, api = ctypes.py_object(cython_lapack.__pyx_capi__[name]), ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer_type = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return pointer_type(("PyCapsule_GetPointer", api))(capsule, name_of(capsule))


def _ignore(event):
    pass


class StandIn:
    """library.cpp, built and joined to SciPy's LAPACK."""

    def __init__(self, with_64_bit):
        source = Path(__file__).with_name("library.cpp").read_text()
        self.path = build.shared_library(source, f"-DWITH_64_BIT={int(with_64_bit)}")
        self._before = self._after = _ignore
        loaded = ctypes.CDLL(self.path)
        for column, table in enumerate(("lapack_evd", "lapack_geev"), start=1):
            for number, row in TYPES.items():
                (ctypes.c_void_p * 6).in_dll(loaded, table)[number] = _lapack_address(row[column])
        event = ctypes.POINTER(RawEvent)
        self._hooks = {
            "before_call": ctypes.CFUNCTYPE(ctypes.c_int, event)(
                lambda raw: self._before(_event(raw)) or 0
            ),
            "after_solve": ctypes.CFUNCTYPE(None, event)(lambda raw: self._after(_event(raw))),
        }
        for name, hook in self._hooks.items():
            ctypes.c_void_p.in_dll(loaded, name).value = ctypes.cast(hook, ctypes.c_void_p).value

    @contextlib.contextmanager
    def watched(self, before=_ignore, after=_ignore):
        """Gives the list of calls made. `before` may return a status; `after` may spoil results."""
        events = []
        self._before, self._after = lambda event: events.append(event) or before(event), after
        try:
            yield events
        finally:
            self._before = self._after = _ignore


@functools.cache
def stand_in(with_64_bit, /):
    return StandIn(with_64_bit)


class HostRuntime:
    """Streams are only numbers here: CALLERS_STREAM, or a thread's identity."""

    CALLERS_STREAM = 0x5EED

    def __init__(self):
        self._state = threading.local()

    def address(self, array):
        return array.ctypes.data

    def host_buffer(self, size):
        return np.empty(size, np.uint8)

    def current_stream(self):
        return getattr(self._state, "stream", self.CALLERS_STREAM)

    def synchronize(self):
        pass

    def on_device(self):
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def on_own_stream(self):
        self._state.stream = threading.get_ident()
        yield


def new_target(facts, with_64_bit=True):
    """An emulator that has the stand-in for its vendor's library."""
    target = targets.Emulator(facts)
    library = Library(HIPSOLVER, stand_in(with_64_bit).path)
    BACKENDS[target.device] = Backend(target.device, library, HostRuntime())
    return target


@functools.cache
def emulated_target():
    return new_target(targets.emulated().device.facts)


def vendor_target():
    """Where the vendor routes run: on a real GPU, or else on an emulator with the stand-in."""
    kernels = targets.kernel_target()
    return kernels if kernels.is_real_gpu else emulated_target()


def vendor_instantiations(facts, dtypes="fdFD"):
    """The ModuleSpecs of the two vendor routes, which have one each for a dtype."""
    device = Recorder(facts)
    for dtype, file in itertools.product(dtypes, ("vendor_hermitian", "vendor_general")):
        Attempt(device, file, task_of(xlinalg.eig, dtype, 2, 1), 0, None).on_lines("measure")
    return list(device.specs)
