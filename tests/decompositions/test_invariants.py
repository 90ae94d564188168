"""A fault in the middle of a solve becomes a reported failure, and never a stray access."""

import ctypes

import numpy as np
import pytest

import xlinalg
from tests import emulator
from tests.support import pencils, targets


def put(address, index, value):
    ctypes.c_float.from_address(address + 4 * index).value = value


def spoil_before(target, entry, argument, spoil):
    """Have `spoil` change one array argument of each launch of this kernel, by its place."""
    run = target.device._run

    def spoiling_run(spec, name, grid, threads, arguments, *rest):
        if name == entry:
            spoil(arguments[argument])
        run(spec, name, grid, threads, arguments, *rest)

    target.device._run = spoiling_run


@pytest.mark.parametrize("wrong", [7, np.nan])
def test_a_wrong_hessenberg_form(rng, wrong):
    target = targets.Emulator()
    spoil_before(target, "iterate_to_schur", 1, lambda h: put(h, 36 * 36 + 5 * 37, wrong))
    with pytest.raises(xlinalg.LinAlgError) as caught:
        target.call(xlinalg.eig, pencils.hermitian(rng, (2, 33, 33), "float32"))
    assert caught.value.indices == ((1,),)


@pytest.mark.parametrize("wrong", [7, np.nan, np.inf])
@pytest.mark.parametrize(
    ("function", "n", "entry"),
    [
        (xlinalg.eigh, 8, "iterate"),
        (xlinalg.eigh, 70, "solve_pieces"),
        (xlinalg.eigvalsh, 70, "bound_spectra"),
    ],
)
def test_a_wrong_tridiagonal(rng, function, n, entry, wrong):
    target = targets.Emulator()
    spoil_before(target, entry, 0, lambda address: put(address, 3, wrong))
    with pytest.raises(xlinalg.LinAlgError) as caught:
        target.call(function, pencils.hermitian(rng, (20 if n == 8 else 2, n, n), "float32"))
    assert caught.value.indices == ((0,),)


@pytest.mark.parametrize(
    ("function", "n"), [(xlinalg.eigh, 3), (xlinalg.eigh, 8), (xlinalg.eig, 8)]
)
def test_an_iteration_whose_transformations_are_not_unitary(rng, function, n):
    """Noise of this seed is far more than the kernels' one refinement can remove."""
    with pytest.raises(xlinalg.LinAlgError, match="check"):
        targets.Emulator(noise=emulator.RUINOUS).call(
            function, pencils.hermitian(rng, (2, n, n), "float32")
        )
