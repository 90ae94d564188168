"""SciPy's tests of its eigenvalue functions, run from where they are installed on the drop-in.

They run on the host, and again with every operand moved to where our kernels solve it.
"""

import functools

import numpy as np
import pytest
import scipy.sparse
from hypothesis import settings
from scipy.linalg.tests import test_decomp

from xlinalg.scipy import linalg

# The import of SciPy's tests has put its own profile in place of ours.
settings.load_profile("seeded")

pytestmark = [
    # A general pencil is solved on the host.
    pytest.mark.filterwarnings("ignore::xlinalg.FallbackWarning"),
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
    def wrapper(a, b=None, *arguments, **options):
        operands = moved(a), moved(b)
        results = function(*operands, *arguments, **options)
        for given, operand in zip((a, b), operands, strict=True):
            if isinstance(given, np.ndarray):
                given[...] = target.get(operand)
        is_one = not isinstance(results, tuple | list)
        assert isinstance(results if is_one else results[-1], target.device.xp.ndarray)
        return target.get(results) if is_one else type(results)(map(target.get, results))

    return wrapper


@pytest.fixture(autouse=True)
def _drop_in(target, monkeypatch):
    for name in ("eig", "eigvals", "eigh", "eigvalsh"):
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
