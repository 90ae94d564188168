"""What only NumPy arrays and nested lists can be."""

import re

import numpy as np
import pytest
import scipy.sparse

import xlinalg

PAIR = np.array([[2.0, 1.0], [1.0, 3.0]])


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


def unaligned(a):
    return np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape)


@pytest.mark.parametrize(
    "disguise",
    [
        np.ndarray.tolist,
        pytest.param(lambda a: tuple(map(tuple, a)), id="tuples"),
        pytest.param(lambda a: a.astype(">f8"), id="big-endian"),
        pytest.param(lambda a: a.astype(">i2"), id="big-endian integers"),
        pytest.param(lambda a: a.view(np.matrix), id="matrix"),
        pytest.param(np.ma.masked_invalid, id="nothing masked"),
        read_only,
        unaligned,
    ],
)
@pytest.mark.parametrize("function", [xlinalg.eig, xlinalg.eigh])
def test_the_answer_is_that_of_a_plain_array(function, disguise):
    for found, expected in zip(function(disguise(PAIR)), function(PAIR), strict=True):
        assert type(found) is np.ndarray
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("name", [object, "U3", "datetime64[s]", "timedelta64[s]"])
def test_other_dtypes_are_refused_by_name(name):
    a = np.zeros((2, 2), name)
    with pytest.raises(TypeError, match=re.escape(f"dtype {a.dtype.name} ")):
        xlinalg.eig(a)


@pytest.mark.parametrize("stack", [lambda a: a, lambda a: [a, a], lambda a: [[PAIR], [a]]])
def test_masked_entries_are_refused(stack):
    with pytest.raises(ValueError, match=r"masked.*filled"):
        xlinalg.eigvals(stack(np.ma.masked_equal(PAIR, 1)))


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_sparse_matrices_are_refused(kind):
    with pytest.raises(TypeError, match=r"sparse.*toarray"):
        xlinalg.eigvals(kind(PAIR))
