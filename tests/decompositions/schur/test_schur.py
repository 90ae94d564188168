"""What the accuracy suite leaves out: each way to sort, failures, and the forms' dtypes."""

import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests import emulator
from tests.support import forms, matrices, targets
from tests.support.calls import task_of
from tests.support.libraries import library_fixture
from xlinalg._decompositions.schur import api
from xlinalg._decompositions.schur.options import REGIONS, eigenvalues_of
from xlinalg._engine import routing

library = library_fixture("strict", "torch-cpu", "jax-cpu", "cupy-gpu", "torch-gpu", "jax-gpu")
orders = pytest.mark.parametrize("n", [1, 2, 7, 36])
two_dtypes = pytest.mark.parametrize("dtype", ["float32", "complex128"])


def sample(rng, n, dtype):
    return matrices.gaussian(rng, (3, n, n), dtype) * 1.5 / n**0.5


def assert_first(form, count, is_chosen):
    chosen = is_chosen(eigenvalues_of(form))
    np.testing.assert_array_equal(chosen, np.arange(form.shape[-1]) < count[..., None])


@orders
@two_dtypes
@pytest.mark.parametrize("sort", REGIONS)
def test_a_region_comes_first(target, rng, dtype, n, sort):
    a = sample(rng, n, dtype)
    t, z, count = target.call(xlinalg.schur, a, sort=sort)
    forms.assert_schur(a, t, z)
    assert_first(t, count, REGIONS[sort])
    assert count.tolist() == [scipy.linalg.schur(x, sort=sort)[2] for x in a]


@orders
@two_dtypes
def test_a_function_chooses(target, rng, dtype, n):
    a = sample(rng, n, dtype)
    t, z, count = target.call(xlinalg.schur, a, sort=lambda w: w.imag > 0.3)
    forms.assert_schur(a, t, z)
    assert_first(t, count, lambda w: (abs(w.imag) if dtype == "float32" else w.imag) > 0.3)


def test_the_complex_form_of_a_real_matrix(target, rng):
    a = sample(rng, 7, "float64")
    t, z = target.call(xlinalg.schur, a, output="complex")
    assert t.dtype == np.complex128
    forms.assert_schur(a, t, z)


@orders
@pytest.mark.parametrize("sort", ["lhp", REGIONS["lhp"]], ids=["name", "function"])
def test_a_failed_matrix_spares_the_others(target, rng, n, sort):
    a = sample(rng, n, "float32")
    a[1, 0, -1] = np.inf
    with pytest.raises(xlinalg.LinAlgError, match="infinity at batch index 1"):
        target.call(xlinalg.schur, a, sort=sort)
    for options in ({"errors": "nan"}, {"check_finite": False}):
        t, z, count = target.call(xlinalg.schur, a, sort=sort, **options)
        assert np.isnan([t[1], z[1]]).all()
        assert count[1] == -1
        forms.assert_schur(a[::2], t[::2], z[::2], count[::2])
    h, q = target.call(xlinalg.hessenberg, a, calc_q=True, errors="nan")
    assert np.isnan([h[1], q[1]]).all()
    forms.assert_hessenberg(a[::2], h[::2], q[::2])
    np.testing.assert_allclose(target.call(xlinalg.hessenberg, a, errors="nan"), h, atol=1e-3)


@pytest.mark.parametrize("n", [7, 36])
def test_the_order_of_the_threads_changes_no_bit(rng, n):
    a = sample(rng, n, "float32")
    np.testing.assert_equal(
        *(targets.emulated(r).call(xlinalg.schur, a, sort="lhp") for r in (False, True))
    )


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)])
def test_empty(target, shape):
    t, z, count = target.call(xlinalg.schur, np.zeros(shape), sort="lhp")
    assert t.shape == z.shape == target.call(xlinalg.hessenberg, np.zeros(shape)).shape == shape
    assert count.tolist() == [0] * shape[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "both"}, "output must be"),
        ({"sort": "up"}, "sort must be None"),
        ({"sort": 1}, "sort must be None"),
        ({"sort": np.sum}, "elementwise"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        xlinalg.schur(np.eye(2), **options)


def test_every_library(library, rng):
    a = sample(rng, 5, "float32")
    for sort in ("iuc", lambda w: abs(w) <= 1):
        t, z, count = map(library.get, xlinalg.schur(library.put(a), sort=sort))
        forms.assert_schur(a, t, z)
        assert_first(t, count, REGIONS["iuc"])
    forms.assert_hessenberg(a, *map(library.get, xlinalg.hessenberg(library.put(a), calc_q=True)))


def test_dask(rng):
    da, a = pytest.importorskip("dask.array"), sample(rng, 5, "float64")
    for sort in ("lhp", REGIONS["lhp"]):
        forms.assert_schur(a, *da.compute(*xlinalg.schur(da.from_array(a, (2, 3, 3)), sort=sort)))


CALLS = [
    lambda a: xlinalg.schur(a, sort="lhp")[0],
    lambda a: xlinalg.schur(a, sort=REGIONS["lhp"])[0],
    xlinalg.hessenberg,
]


@pytest.mark.parametrize("function", CALLS)
def test_torchs_transforms_work_and_its_derivatives_raise(rng, function):
    torch = pytest.importorskip("torch")
    a = torch.tensor(sample(rng, 4, "float64"), requires_grad=True)
    form = function(a)
    assert torch.equal(torch.vmap(function)(a), form)
    assert torch.equal(
        torch.compile(function, backend="aot_eager", fullgraph=True)(a.detach()), form
    )
    with pytest.raises(NotImplementedError, match="no derivative"):
        form.sum().backward()
    with pytest.raises(NotImplementedError, match="no derivative"):
        torch.func.jvp(function, (a,), (a,))


@pytest.mark.parametrize("function", CALLS)
def test_jaxs_transforms_work_and_its_derivatives_raise(rng, function):
    jax = pytest.importorskip("jax")
    a = jax.numpy.asarray(sample(rng, 4, "float32"))
    np.testing.assert_allclose(jax.jit(jax.vmap(function))(a), function(a), atol=1e-5)
    with pytest.raises(NotImplementedError, match="no derivative"):
        jax.grad(lambda a: function(a).sum())(a)


@pytest.mark.parametrize("facts", [emulator.H100, emulator.MI300], ids=["H100", "MI300"])
def test_workspace_is_at_most_four_times_the_chunk(facts, dtype):
    device = emulator.EmulatedGpu(facts)
    for n in (*range(1, 130), 512, 769):
        for batch in (1, 64, 5000):
            task = task_of(xlinalg.schur, dtype, n, batch, sort="lhp")
            assert (
                routing.choose(device, task).workspace(device, task)
                <= 4 * batch * task.matrix_bytes
            )


def test_the_check_rejects_wrong_forms(rng):
    a = sample(rng, 6, "float64")
    t, z, count = xlinalg.schur(a, sort="lhp")
    forms.assert_schur(a, t, z, count)
    for wrong in ((t * 1.001, z), xlinalg.hessenberg(a, calc_q=True), (t, z, count + 2)):
        with pytest.raises(AssertionError):
            forms.assert_schur(a, *wrong)


@pytest.mark.parametrize("size", [1e-18, 1e-14])
def test_two_pairs_near_one_jordan_block_are_swapped(kernels, rng, size):
    a = np.tile(np.eye(4, k=1), (200, 1, 1))
    a[:, [1, 3], [0, 2]] = -size * rng.uniform(1, 9, (200, 2))
    a += np.diag([1, 1, -1, -1]) * rng.uniform(1e-9, 1e-8, (200, 1, 1))
    forms.assert_schur(a, *kernels.call(xlinalg.schur, a, sort="lhp")[:2])


def test_a_pair_that_earlier_swaps_left_nearly_real(kernels):
    a = np.array(
        [
            [8.1357144133557398e-05, 1.4364664374300744, 1.7253844002190375, -0.12378555908759377],
            [-1.3768180064343189e-08, 8.1357144133557398e-05, -0.12529960285090913, 1.066216054588],
            [0, 0, -0.066957545152631318, 0.56932376275797114],
            [0, 0, -0.0078748037273990591, 0.066957544602747762],
        ]
    )
    call = task_of(xlinalg.schur, float, 4, 1).call
    results = kernels.call(
        lambda *given: api.reordered(call, *given, choose=lambda w: w.real < 1e-5), a, np.eye(4)
    )
    forms.assert_schur(a, *results[:2])


def test_a_constant_choice_under_vmap(rng):
    torch = pytest.importorskip("torch")
    a, last = torch.tensor(sample(rng, 4, "complex128")), torch.arange(4) == 3
    t, _, count = torch.vmap(lambda x: xlinalg.schur(x, sort=lambda w: last))(a)
    torch.testing.assert_close(t[:, 0, 0], xlinalg.schur(a)[0][:, 3, 3])
    assert count.tolist() == [1, 1, 1]
