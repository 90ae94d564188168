"""SciPy's tests of the functions that we serve, run from where they are installed on the drop-in.

They run on the host, and again with every operand moved to where our kernels solve it.
"""

import functools
import inspect

import numpy as np
import pytest
import scipy.sparse
from hypothesis import settings
from scipy.linalg.tests import test_decomp

from xlinalg.scipy import linalg

# The import of SciPy's tests has put its own profile in place of ours.
settings.load_profile("seeded")

pytestmark = [
    # SciPy's tests themselves multiply by infinite eigenvalues.
    pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy.linalg.tests"),
]


def on(target, function):
    """`function`, for host operands that are copied to the target and back."""

    def moved(operand):
        is_dense = operand is not None and not scipy.sparse.issparse(operand)
        if is_dense and (array := np.asarray(operand)).dtype != object:
            return target.put(array.copy(order="K"))
        return operand

    @functools.wraps(function)
    def wrapper(*arguments, **options):
        call = inspect.signature(function).bind(*arguments, **options)
        given = {name: call.arguments[name] for name in "ab" if name in call.arguments}
        call.arguments.update({name: moved(operand) for name, operand in given.items()})
        results = function(*call.args, **call.kwargs)
        for name, operand in given.items():
            if isinstance(operand, np.ndarray):
                operand[...] = target.get(call.arguments[name])
        is_one = not isinstance(results, tuple | list)
        assert isinstance(results if is_one else results[0], target.device.xp.ndarray)
        if is_one:
            return target.get(results)
        return type(results)(x if isinstance(x, int) else target.get(x) for x in results)

    return wrapper


@pytest.fixture(autouse=True)
def _drop_in(target, monkeypatch):
    monkeypatch.setenv("XLINALG_STRICT", "1")
    for name in ("eig", "eigvals", "eigh", "eigvalsh", "schur", "hessenberg"):
        function = getattr(linalg, name)
        monkeypatch.setattr(test_decomp, name, on(target, function) if target.device else function)
    # Some of the tests draw from NumPy's global generator.
    np.random.seed(0)  # noqa: NPY002


class TestEigVals(test_decomp.TestEigVals):
    pass


class TestEig(test_decomp.TestEig):
    pass


class TestEigh(test_decomp.TestEigh):
    pass


class TestSchur(test_decomp.TestSchur):
    pass


class TestHessenberg(test_decomp.TestHessenberg):
    pass
