"""Our table of hipSOLVER's interface, against AMD's own bindings."""

import ctypes
import re
from pathlib import Path

import pytest
from rocm.bindings import hip, hipsolver

from xlinalg._backends.gpu.vendor.prototypes import DATA_TYPES, HIPSOLVER, PROTOTYPES, symbol_of

DECLARATIONS = Path(hipsolver.__file__).with_name("cyhipsolver.pxd").read_text()
BY_VALUE = {
    "int": ctypes.c_int,
    "int64_t": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
    "hipStream_t": ctypes.c_void_p,
    **dict.fromkeys(("hipDataType", "hipsolverEigMode_t", "hipblasFillMode_t"), ctypes.c_int),
}


def parameters_of(symbol):
    """(type, name) for each parameter, as AMD declares them."""
    found = re.search(rf"cdef hipsolverStatus_t {HIPSOLVER.prefix}{symbol}\((.*?)\)", DECLARATIONS)
    return [part.removeprefix("const ").rsplit(" ", 1) for part in found[1].split(",")]


def as_ctype(declared, name):
    """What the host writes through has a type of its own; an address on the device has none."""
    if declared == "void **":
        return ctypes.POINTER(ctypes.c_void_p)
    if declared.endswith("*") and name.startswith("lwork"):
        return ctypes.POINTER(BY_VALUE[declared.removesuffix(" *")])
    return ctypes.c_void_p if declared.endswith("*") else BY_VALUE[declared]


@pytest.mark.parametrize("symbol", PROTOTYPES)
def test_prototype(symbol):
    assert PROTOTYPES[symbol] == tuple(as_ctype(*parameter) for parameter in parameters_of(symbol))


@pytest.mark.parametrize("routine", ["syevd", "syevj", "syevjBatched"])
def test_typed_routines_take_their_dtype(routine):
    entries = {"f": "float *", "d": "double *", "F": "float2 *", "D": "double2 *"}
    for char, declared in entries.items():
        assert [declared, "A"] in parameters_of(symbol_of(routine, char))


def test_constants():
    modes, types = hipsolver.hipsolverEigMode_t, hip.hipDataType
    assert HIPSOLVER.lower == hipsolver.hipsolverFillMode_t.HIPBLAS_FILL_MODE_LOWER
    assert HIPSOLVER.no_vectors == modes.HIPSOLVER_EIG_MODE_NOVECTOR
    assert HIPSOLVER.vectors == modes.HIPSOLVER_EIG_MODE_VECTOR
    names = {char: types(number).name for char, number in DATA_TYPES.items()}
    assert names == {"f": "HIP_R_32F", "d": "HIP_R_64F", "F": "HIP_C_32F", "D": "HIP_C_64F"}


def test_statuses():
    assert HIPSOLVER.statuses == {
        status.value: status.name.removeprefix("HIPSOLVER_STATUS_")
        for status in hipsolver.hipsolverStatus_t
    }
