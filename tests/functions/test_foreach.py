"""`foreach`, and the error for a ragged list that points to it."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, losses, matrices, pencils
from tests.support.calls import watch_chunks
from tests.support.closed_arrays import closed_kernels  # noqa: F401
from tests.support.libraries import library_fixture
from tests.support.link import EmulatedLink
from xlinalg._adapters.operations.eager import GpuOperations
from xlinalg._backends.gpu import link

library = library_fixture()
framework = library_fixture("torch", "jax")
on_gpu = library_fixture("cupy", "torch-gpu")
SHAPES = [(3, 3), (2, 5, 5), (3, 3), (5, 5), (2, 1, 3, 3), (0, 3, 3), (4, 4), (0, 0), (0, 0)]


@pytest.fixture
def solves(monkeypatch):
    """The length and order of each stack that a method gets."""
    seen = []
    watch_chunks(monkeypatch, lambda task: seen.append((task.batch, task.n)))
    return seen


def assert_same(found, expected):
    assert type(found) is type(expected) or np.isscalar(expected)
    if isinstance(expected, list | tuple):
        for x, y in zip(found, expected, strict=True):
            assert_same(x, y)
    else:
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert found.flags.c_contiguous
        np.testing.assert_allclose(found, expected, atol=1e-11)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (xlinalg.eigh, {"fix_phase": True, "UPLO": "U"}),
        (xlinalg.eigvalsh, {"subset_by_value": (0.6, 2)}),
        (xlinalg.eig, {"left": True, "order": "abs"}),
        (xlinalg.eigvals, {"homogeneous_eigvals": True}),
        (xlinalg.schur, {"sort": "iuc"}),
        (xlinalg.schur, {"sort": lambda w: w.real > 1}),
        (xlinalg.hessenberg, {"calc_q": True}),
        (xlinalg.funmh, {"func": np.log}),
        (np.linalg.det, {}),
    ],
)
def test_it_gives_what_a_loop_gives(rng, function, options):
    shapes = [(3, 3)] * 6 if "subset_by_value" in options else SHAPES
    items = [pencils.definite(rng, shape, float) for shape in shapes]
    items += [items[0].tolist(), items[0].astype(complex), np.eye(3, dtype=int)]
    assert_same(
        xlinalg.foreach(function, iter(items), **options), [function(x, **options) for x in items]
    )
    assert xlinalg.foreach(function, [], **options) == []


def test_options_that_broadcast_with_each_batch(rng):
    items = [pencils.definite(rng, shape, float) for shape in [(3, 3), (2, 3, 3), (1, 3, 3)] * 2]
    for function, options in (
        (xlinalg.eigvalsh, {"b": items[0]}),
        (xlinalg.eigvalsh, {"b": items[1].tolist()}),
        (xlinalg.funmh, {"func": lambda w: w / w.max()}),
    ):
        expected = [function(x, **options) for x in items]
        assert_same(xlinalg.foreach(function, items, **options), expected)


def test_equal_shapes_share_a_call(rng, solves):
    items = [pencils.hermitian(rng, shape, float) for shape in SHAPES]
    xlinalg.foreach(xlinalg.eig, items)
    assert solves == [(4, 3), (3, 5), (1, 4)]
    report = str(xlinalg.explain(xlinalg.foreach, xlinalg.eig, items))
    assert len(solves) == 3
    assert "float64 (4, 3, 3)" in report
    assert "matrices[0, 2, 4, 5]" in report


@pytest.mark.parametrize(
    ("orders", "kind"), [((5, 6), np.complex128), ((5, 6), np.float32), ((33, 40), np.float64)]
)
def test_orders_share_launches_within_the_bounds(closed_kernels, solves, rng, orders, kind):  # noqa: F811
    gpu = closed_kernels
    families = matrices.hermitian_families(rng, orders[0], np.dtype(kind))
    items = [np.stack(list(families.values())), pencils.hermitian(rng, (orders[1],) * 2, kind)]
    given = [gpu.put(pencils.spoil_unread(x, lower=False)) for x in items]
    before = getattr(gpu.device, "waits", None)
    results = xlinalg.foreach(xlinalg.eigh, given, lower=False)
    assert solves == [(len(families) + 1, orders[1])]
    assert gpu.is_real_gpu or gpu.device.waits == before, "no solve may wait by itself"
    for a, result in zip(items, results, strict=True):
        assert type(result) is xlinalg.EighResult
        assert all(type(x) is type(given[0]) and x.flags.c_contiguous for x in result)
        accuracy.assert_eigh(a, *map(gpu.get, result), triangles="LU")
    for a, w in zip(items, xlinalg.foreach(xlinalg.eigvalsh, given, UPLO="U"), strict=True):
        accuracy.assert_eigvalsh(a, gpu.get(w))
    assert "padded to" in str(xlinalg.explain(xlinalg.foreach, xlinalg.eigh, given))


def test_a_padded_function_sees_only_its_items_eigenvalues(closed_kernels, solves, rng):  # noqa: F811
    items = [pencils.definite(rng, (n, n), complex) for n in (5, 6, 5)]
    given = map(closed_kernels.put, items)
    results = xlinalg.foreach(xlinalg.funmh, given, func=lambda w: w / w.sum())
    assert solves == [(3, 6)]
    for a, result in zip(items, results, strict=True):
        np.testing.assert_allclose(closed_kernels.get(result), a / a.trace(), atol=1e-14)


def test_results_of_other_streams_are_copied_after_the_join(closed_kernels, monkeypatch, rng):  # noqa: F811
    if closed_kernels.is_real_gpu:
        pytest.skip("stands in for the streams")
    events, copied = [], GpuOperations.copied
    monkeypatch.setattr(closed_kernels.device, "fork", lambda count: list(range(count)))
    monkeypatch.setattr(closed_kernels.device, "join", events.append)
    monkeypatch.setattr(GpuOperations, "on_stream", lambda _, k: nullcontext(events.append(k)))
    monkeypatch.setattr(GpuOperations, "copied", lambda *x: events.append("copy") or copied(*x))
    items = [pencils.hermitian(rng, (n, n), complex) for n in (5, 6, 5)]
    given = list(map(closed_kernels.put, items))
    for a, pairs in zip(items, xlinalg.foreach(xlinalg.eigh, given, type=1), strict=True):
        accuracy.assert_eigh(a, *map(closed_kernels.get, pairs))
    assert events == [0, 1, [0, 1], *["copy"] * 4]


@pytest.mark.parametrize("function", [xlinalg.eigh, xlinalg.eig])
def test_shared_calls_stay_in_order_with_the_callers_stream(on_gpu, kernels, rng, function):
    xp, orders = kernels.device.xp, (5, 6, 12, 13, 30, 40, 64, 70, 100, 101, 12)
    items = [pencils.hermitian(rng, (n, n), complex) for n in orders]
    large = on_gpu.put(np.ones((4096, 4096)))
    xlinalg.foreach(function, list(map(on_gpu.put, items)))
    for _ in range(2):
        given = [on_gpu.put(a * np.nan).swapaxes(0, 1) for a in items]
        sources = list(map(on_gpu.put, items))
        large @ large @ large  # The items are filled only after this.
        for x, source in zip(given, sources, strict=True):
            x[...] = source
        results = [[2 * x for x in row] for row in xlinalg.foreach(function, given, errors="nan")]
        for x in given:
            x[...] = np.nan
        for a, (w, v) in zip(items, results, strict=True):
            check = accuracy.assert_eigh if function is xlinalg.eigh else accuracy.assert_eig
            check(a, on_gpu.get(w) / 2, on_gpu.get(v) / 2)
    assert function is xlinalg.eigh or kernels.device._side_streams  # Padding needs none.
    assert xp.cuda.get_current_stream().ptr == 0


def spoilt(rng):
    items = [pencils.hermitian(rng, shape, complex) for shape in [(6, 6), (5, 5), (2, 3, 6, 6)] * 2]
    items[1][2, 1] = items[5][1, 2, 0, 0] = np.nan
    return items


def test_a_failure_names_its_position(target, closed_kernels, rng):  # noqa: F811
    target = closed_kernels if target.device else target
    items = spoilt(rng)
    given = list(map(target.put, items))
    message = (
        r"^matrices\[1\]: the input contains NaN or infinity; "
        r"matrices\[5\]: the input contains NaN or infinity at batch index \(1, 2\)\. Pass errors"
    )
    with pytest.raises(xlinalg.LinAlgError, match=message) as raised:
        xlinalg.foreach(xlinalg.eigh, given)
    assert pickle.loads(pickle.dumps(raised.value)).indices == ((1,), (5, 1, 2))
    for options in ({"errors": "nan"}, {"check_finite": False}):
        results = [
            tuple(map(target.get, x)) for x in xlinalg.foreach(xlinalg.eigh, given, **options)
        ]
        assert [np.isnan(w).sum() for w, _ in results] == [0, 5, 0, 0, 0, 6]
        accuracy.assert_eigh(items[4], *results[4])


def test_many_failures_are_counted():
    with pytest.raises(
        xlinalg.LinAlgError, match=r"\[7\]: b is .*; and 2 more\. .* b_rtol"
    ) as raised:
        xlinalg.foreach(xlinalg.eigh, [np.eye(2)] * 10, b=-np.eye(2))
    assert len(raised.value.indices) == 10


def test_in_every_library(library, rng):
    items = spoilt(rng)
    given = list(map(library.put, items))
    results = xlinalg.foreach(xlinalg.eigvalsh, given, errors="nan")
    assert all(type(w) is type(given[0]) and w.device == given[0].device for w in results)
    for k in (0, 2, 3, 4):
        accuracy.assert_eigvalsh(items[k], library.get(results[k]))
    with pytest.raises(xlinalg.LinAlgError) as raised:
        xlinalg.foreach(
            xlinalg.eigvalsh, given, errors=None if library.raises_by_default else "raise"
        )
    assert raised.value.indices == ((1,), (5, 1, 2))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("eigh", []), TypeError, "must be callable"),
        ((xlinalg.eigh, {"a": np.eye(2)}), TypeError, "sequence of arrays, got dict"),
        ((xlinalg.eigh, [np.eye(2), np.ones(2)]), ValueError, r"(?s)square.*matrices\[1\]"),
        ((xlinalg.eigh, [np.eye(2), np.ones((2, 3))]), ValueError, r"(?s)square.*matrices\[1\]"),
        ((xlinalg.eigh, [np.eye(2), np.ma.masked_all((2, 2))]), ValueError, r"(?s)mask.*\[1\]"),
    ],
)
def test_a_wrong_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        xlinalg.foreach(*arguments)


def test_one_progress_bar_counts_the_whole_list(capsys):
    xlinalg.foreach(xlinalg.eigh, [np.eye(2), np.ones((4, 3, 3))], progress=True)
    bars = capsys.readouterr().err
    assert "5/5" in bars
    assert "4/4" not in bars


def test_a_ragged_list_points_here(library):
    items = [library.put(np.eye(2)), library.put(np.eye(3))]
    for function in (xlinalg.eigh, xlinalg.eigvals, xlinalg.schur):
        with pytest.raises(ValueError, match=r"\(2, 2\) and \(3, 3\).*xlinalg.foreach"):
            function(items)


def test_only_a_list_of_matrices_is_ragged():
    with pytest.raises(ValueError, match="foreach"):
        xlinalg.eigh([[[1]], [[1, 0], [0, 1]]])
    with pytest.raises(ValueError, match="inhomogeneous"):
        xlinalg.eigh([[1], [1, 0]])


@pytest.mark.parametrize("function", ["eigh", "funmh"])
def test_derivatives_through_joining_and_padding(
    framework, kernels, solves, monkeypatch, rng, function
):
    if not kernels.is_real_gpu:
        emulated = EmulatedLink(kernels.device)
        monkeypatch.setattr(link, "link_to", lambda index: emulated)
    elif not framework.on_gpu:
        pytest.skip("covered by the same library on the GPU")

    def loss(*items, device="cuda"):
        if function == "eigh":
            results = xlinalg.foreach(xlinalg.eigh, items, device=device, errors="nan")
            return sum(losses.of_projectors(*pairs) for pairs in results)
        sine = losses.namespace(items[0]).sin
        return sum(
            map(
                losses.weighted_sum, xlinalg.foreach(xlinalg.funmh, items, func=sine, device=device)
            )
        )

    items = [pencils.hermitian(rng, (n, n), float) for n in (5, 6, 5)]
    losses.assert_derivatives(
        framework, rng, loss, *items, hermitian=True, reference=lambda *x: loss(*x, device=None)
    )
    assert (3, 6) in solves
