"""What the arguments mean, and the errors for those that mean nothing."""

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, matrices, pencils

EYE = np.eye(3)


@pytest.mark.parametrize("function", [xlinalg.eigh, xlinalg.eigvalsh])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"b": "U"}, TypeError, 'write UPLO="U"'),
        ({"b": False}, TypeError, 'write UPLO="U"'),
        ({"lower": "U"}, TypeError, 'write UPLO="U"'),
        ({"UPLO": "upper"}, ValueError, '"L" or "U", got \'upper\''),
        ({"UPLO": "L", "lower": False}, ValueError, "contradicts"),
        ({"b": EYE, "type": 4}, ValueError, "1, 2 or 3, got 4"),
        ({"b": np.eye(2)}, ValueError, r"same order, got shapes \(2, 3, 3\), \(2, 2\)"),
        ({"b": np.ones((3, 2))}, ValueError, r"square .* for b, got shape \(3, 2\)"),
        ({"b": np.ones((3, 3, 3))}, ValueError, "must broadcast"),
        ({"subset_by_index": (0, 3)}, ValueError, r"last <= 2, got \(0, 3\)"),
        ({"subset_by_index": (-1, 1)}, ValueError, "0 <= first"),
        ({"subset_by_index": (-4, -1)}, ValueError, r"got \(-1, 2\) from \(-4, -1\)"),
        ({"b_rtol": 1e-9}, ValueError, "eigenvalues of b, which was not given"),
        ({"b": EYE, "b_rtol": 1}, ValueError, "0 <= b_rtol < 1, got 1"),
        ({"b": EYE, "b_rtol": np.nan}, ValueError, "0 <= b_rtol < 1, got nan"),
        ({"b": EYE, "b_rtol": True}, TypeError, "real number or None, got True"),
        ({"b": np.eye(2), "b_rtol": 0}, ValueError, "same order"),
        ({"b": np.ones((3, 3, 3)), "b_rtol": 0}, ValueError, "must broadcast"),
        ({"subset_by_index": (2, 1)}, ValueError, "first <= last"),
        ({"subset_by_index": (0.5, 1)}, ValueError, "two integers"),
        ({"subset_by_index": 1}, ValueError, "two integers"),
        ({"subset_by_value": (1, 1)}, ValueError, "low < high"),
        ({"subset_by_value": (np.nan, 1)}, ValueError, "low < high"),
        ({"subset_by_value": (0, 1, 2)}, ValueError, "two numbers"),
        ({"subset_by_value": (0, 1), "subset_by_index": (0, 1)}, ValueError, "not both"),
        ({"driver": "qr"}, ValueError, "'qr' is unknown"),
        ({"driver": "gvd"}, ValueError, "requires b"),
        ({"driver": "evd", "b": EYE}, ValueError, "does not accept b"),
        ({"driver": "evd", "subset_by_index": (0, 1)}, ValueError, "subsets.* 'evr', 'evx'$"),
        ({"driver": "gv", "b": EYE, "subset_by_value": (0, 1)}, ValueError, "subsets.* 'gvx'$"),
        ({"errors": "ignore"}, ValueError, "got 'ignore'"),
        ({"route": 1}, TypeError, "name of a route"),
        ({"device": "gpu"}, ValueError, "got 'gpu'"),
    ],
)
def test_a_wrong_argument_is_named(target, function, options, error, message):
    with pytest.raises(error, match=message):
        function(target.put(np.stack([EYE, EYE])), **options)
    with pytest.raises(error, match=message):
        xlinalg.explain(function, target.put(np.stack([EYE, EYE])), **options)


@pytest.mark.parametrize("function", [xlinalg.eig, xlinalg.eigvals])
@pytest.mark.parametrize("order", ["imag", "--abs", True])
def test_an_unknown_order(function, order):
    with pytest.raises(ValueError, match='order must be "real"'):
        function(EYE, order=order)
    with pytest.raises(ValueError, match='order must be "real"'):
        xlinalg.explain(function, EYE, order=order)


def test_explain_tells_of_the_work_around_the_solve():
    report = str(xlinalg.explain(xlinalg.eigh, EYE, EYE, b_rtol=0, subset_by_index=(-2, -1)))
    assert "b is diagonalised first" in report
    assert "float64 (3, 2)" in report
    assert "phases" not in report


@pytest.mark.parametrize("function", [xlinalg.eig, xlinalg.eigvals])
def test_a_flag_in_the_place_of_b(function):
    with pytest.raises(TypeError, match="matrix b of a pencil, got True"):
        function(EYE, True)


@pytest.mark.parametrize(
    ("options", "lower"),
    [
        ({}, True),
        ({"lower": False}, False),
        ({"lower": 0}, False),
        ({"UPLO": "U"}, False),
        ({"UPLO": "u", "lower": False}, False),
        ({"UPLO": "l"}, True),
    ],
)
def test_the_triangle_that_is_read(solve, rng, options, lower):
    a, b = pencils.hermitian(rng, (2, 6, 6), complex), pencils.definite(rng, (6, 6), complex)
    given = [pencils.spoil_unread(x, lower) for x in (a, b)]
    accuracy.assert_eigh(a, *solve(xlinalg.eigh, given[0], **options))
    pencils.assert_definite_pencil(a, b, *solve(xlinalg.eigh, *given, **options))


def test_what_each_call_returns(target, rng):
    a = target.put(pencils.hermitian(rng, (2, 6, 6), float))
    assert type(xlinalg.eigh(a)) is xlinalg.EighResult
    assert type(xlinalg.eigh(a, subset_by_value=(-99, 99))) is xlinalg.EighResult
    assert type(xlinalg.eig(a)) is xlinalg.EigResult
    assert xlinalg.eigh(a, eigvals_only=True).shape == xlinalg.eig(a, right=False).shape == (2, 6)
    assert [x.ndim for x in xlinalg.eig(a, left=True)] == [2, 3, 3]
    assert [x.ndim for x in xlinalg.eig(a, None, True, False)] == [2, 3]


@pytest.mark.parametrize("driver", ["ev", "evd", "evr", "evx"])
def test_a_driver_is_a_hint_on_a_gpu(kernels, rng, driver):
    a = pencils.hermitian(rng, (2, 6, 6), float)
    hinted, plain = kernels.call(xlinalg.eigh, a, driver=driver), kernels.call(xlinalg.eigh, a)
    np.testing.assert_array_equal(hinted[1], plain[1])


@pytest.mark.parametrize("function", [xlinalg.eig, xlinalg.eigvals, xlinalg.eigh, xlinalg.eigvalsh])
@pytest.mark.parametrize("order", "CF")
def test_the_input_is_kept_even_where_it_may_be_overwritten(target, rng, function, order):
    given = [np.asarray(pencils.definite(rng, (6, 6), complex), order=order) for _ in range(2)]
    a, b = (target.put(x.copy(order="K")) for x in given)
    function(a, overwrite_a=True)
    function(a, b, overwrite_a=True, overwrite_b=True)
    np.testing.assert_array_equal([target.get(a), target.get(b)], given)


def test_check_finite_excuses_only_what_is_not_finite(solve, rng):
    a, b = pencils.hermitian(rng, (3, 6, 6), complex), pencils.definite(rng, (3, 6, 6), complex)
    a[0, 2, 1], b[2, 4, 4] = np.nan, np.inf
    with pytest.raises(xlinalg.LinAlgError, match="infinity at batch indices 0, 2"):
        solve(xlinalg.eigh, a, b)
    w, v = solve(xlinalg.eigh, a, b, check_finite=False)
    assert np.isnan(w[::2]).all()
    assert np.isnan(v[::2]).all()
    pencils.assert_definite_pencil(a[1], b[1], w[1], v[1])
    b[1, 0, 0] = -1
    with pytest.raises(
        xlinalg.LinAlgError, match=r"^b is not positive definite at batch index 1\."
    ):
        solve(xlinalg.eigh, a, b, check_finite=False)


def test_homogeneous_values_of_a_standard_problem(solve, rng):
    a = matrices.gaussian(rng, (3, 6, 6), float)
    a[1, 0, 0] = np.nan
    w = solve(xlinalg.eigvals, a, homogeneous_eigvals=True, errors="nan")
    assert w.shape == (3, 2, 6)
    assert np.isnan(w[1]).all()
    assert (w[::2, 1] == 1).all()
    accuracy.assert_eigvals(a[::2], w[::2, 0])
    w, v = solve(xlinalg.eig, a[0], homogeneous_eigvals=True)
    accuracy.assert_eig(a[0], w[0] / w[1], v)
