"""Random combinations of arguments, solved by the drop-in and by SciPy."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from tests.support import matrices, pencils, targets
from xlinalg.scipy import linalg

everywhere = pytest.mark.parametrize("on_kernels", [False, True], ids=["host", "kernels"])


def draw_operands(draw, on_kernels, make_a, make_b):
    target = targets.kernel_target() if on_kernels else targets.Host()
    # On kernels each size class and dtype costs a compilation.
    n = draw(st.just(6) if on_kernels else st.integers(1, 9) | st.integers(31, 35))
    dtype = draw(st.sampled_from("dD" if on_kernels else "fdFD"))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    operands = [
        make(rng, (*draw(st.sampled_from([(), (1,), (3,), (2, 1)])), n, n), dtype)
        for make in (make_a, make_b)[: draw(st.integers(1, 2))]
    ]
    return target, operands, 500 * n * np.finfo(dtype).eps


def solve_both(target, name, operands, options):
    """Our results and SciPy's, once their types agree."""
    ours = getattr(linalg, name)(*map(target.put, operands), **options)
    theirs = getattr(scipy.linalg, name)(*operands, **options)
    if isinstance(theirs, np.ndarray):
        ours, theirs = [ours], [theirs]
    assert type(ours) is type(theirs)
    ours = [target.get(x) for x in ours]
    assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs]
    return ours, theirs


def assert_same_vectors(ours, theirs, values, all_values, tolerance):
    """Up to a phase, and to an error that grows as an eigenvalue nears another."""
    distances = np.sort(abs(values[..., None] - all_values[..., None, :]), axis=-1)
    gaps = distances[..., 1:2].min(axis=-1, initial=1)
    overlaps = (ours.conj() * theirs).sum(axis=-2, keepdims=True)
    errors = abs(ours * overlaps / abs(overlaps) - theirs).max(axis=-2)
    assert (errors * gaps <= tolerance * (1 + abs(values))).all()


@everywhere
@settings(max_examples=120)
@given(data=st.data())
def test_eigh(on_kernels, data):
    draw = data.draw
    target, operands, tolerance = draw_operands(
        draw, on_kernels, pencils.hermitian, pencils.definite
    )
    n, generalized = operands[0].shape[-1], len(operands) == 2
    options = {"type": draw(st.integers(1, 3)), "lower": draw(st.booleans())}
    operands = [pencils.spoil_unread(x, options["lower"], 7) for x in operands]
    all_values = scipy.linalg.eigvalsh(*operands, **options)

    first, last = sorted(draw(st.tuples(*[st.integers(0, n - 1)] * 2)))
    subset = draw(st.sampled_from([None, "index", "value"]))
    if subset == "value" and all_values.size == n:
        edges = np.concatenate([[-np.inf], all_values.ravel(), [np.inf]])
        options["subset_by_value"] = [edges[k : k + 2].mean() for k in (first, last + 1)]
    elif subset:
        options["subset_by_index"] = [first, last]
    drivers = ["gvx", "gv", "gvd"] if generalized else ["evr", "evx", "ev", "evd"]
    options["driver"] = draw(st.sampled_from([None, *drivers[: -2 if subset else None]]))
    options |= {"eigvals_only": draw(st.booleans()), "check_finite": draw(st.booleans())}

    ours, theirs = solve_both(target, "eigh", operands, options)
    np.testing.assert_allclose(ours[0], theirs[0], rtol=0, atol=tolerance)
    for our_vectors, their_vectors in zip(ours[1:], theirs[1:], strict=True):
        assert_same_vectors(our_vectors, their_vectors, theirs[0], all_values, tolerance)


@everywhere
@settings(max_examples=80)
@given(data=st.data())
def test_eig(on_kernels, data):
    draw = data.draw
    target, operands, tolerance = draw_operands(
        draw, on_kernels, matrices.gaussian, pencils.definite
    )
    flags = ("left", "right", "homogeneous_eigvals", "check_finite")
    options = {flag: draw(st.booleans()) for flag in flags}
    ours, theirs = solve_both(target, "eig", operands, options)
    if options["homogeneous_eigvals"]:
        ours, theirs = ([x[0][..., 0, :] / x[0][..., 1, :], *x[1:]] for x in (ours, theirs))
    for index in np.ndindex(ours[0].shape[:-1]):
        values = theirs[0][index]
        _, order = linear_sum_assignment(abs(values[:, None] - ours[0][index]))
        np.testing.assert_allclose(ours[0][index][order], values, rtol=0, atol=tolerance)
        for our_vectors, their_vectors in zip(ours[1:], theirs[1:], strict=True):
            matched = our_vectors[index][:, order]
            # Before 1.18, SciPy leaves a pencil's left vectors unscaled if it gives no right ones.
            expected = their_vectors[index] / np.linalg.norm(their_vectors[index], axis=0)
            assert_same_vectors(matched, expected, values, values, tolerance)
