import json
from pathlib import Path

import mpmath
import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests.support import losses, references
from tests.support.libraries import library_fixture, slow_in_jax
from tests.support.losses import assert_derivatives, relative_error, with_spectrum
from tests.support.matrices import gaussian

library = library_fixture()
framework = library_fixture("torch", "jax")
in_torch = library_fixture("torch")
JORDAN = np.array([[1.0, 1], [0, 1]])


def _gradient(framework, a, weights, func):
    def loss(a, weights):
        return (xlinalg.funm(a, func) * weights.conj()).sum().real

    return framework.gradient(loss, a, weights)[0]


@pytest.mark.parametrize("kind", [np.float32, np.complex128])
def test_equals_scipys_exponential(library, rng, kind):
    a = gaussian(rng, (2, 3, 4, 4), kind)
    found = xlinalg.funm(library.put(a), library.xp.exp)
    assert type(found) is type(library.put(a))
    found = library.get(found)
    assert (found.dtype, found.flags.c_contiguous) == (np.result_type(kind, np.complex64), True)
    bound = 20 * 4 * np.finfo(kind).eps * np.linalg.cond(np.linalg.eig(a)[1])
    assert (relative_error(found, scipy.linalg.expm(a.astype(complex))) < bound).all()


def test_a_real_function_still_gives_a_complex_result():
    found = xlinalg.funm([[1, 2], [0, -1]], lambda w: w.real > 0)
    assert found.dtype == complex
    np.testing.assert_allclose(found, [[1, 1], [0, 0]], atol=1e-15)


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)])
def test_empty_operands(library, shape):
    assert xlinalg.funm(library.put(np.zeros(shape)), library.xp.exp).shape == shape


def test_dependent_vectors_raise_or_are_nan(library):
    # The vectors of the last are singular to the bit.
    a = np.stack([np.eye(3), scipy.linalg.block_diag(JORDAN, 2), np.eye(3, k=1)])
    with pytest.raises(xlinalg.LinAlgError, match=r"too dependent \(use sqrtm") as caught:
        xlinalg.funm(library.put(a), library.xp.exp, errors="raise")
    assert caught.value.indices == ((1,), (2,))
    found = library.get(xlinalg.funm(library.put(a), library.xp.exp, errors="nan"))
    np.testing.assert_allclose(found[0], np.e * np.eye(3))
    assert np.isnan(found[1:]).all()


def test_a_matrix_that_is_not_finite_fails_as_in_eig():
    a = np.stack([np.eye(2), np.full((2, 2), np.inf)])
    with pytest.raises(xlinalg.LinAlgError, match="infinity at batch index 1"):
        xlinalg.funm(a, np.exp)
    assert np.isnan(xlinalg.funm(a, np.exp, errors="nan")).all(axis=(1, 2)).tolist() == [0, 1]


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_the_limit_is_on_the_condition_number(rng, kind):
    limit, n = np.finfo(kind).eps ** (-2 / 3), 24
    a = np.tile(np.diag(np.arange(n, dtype=kind)), (12, 1, 1))
    a[:, :8, 8:] = rng.standard_normal((12, 8, n - 8)) * np.geomspace(0.01, 30, 12)[:, None, None]
    a *= np.triu(np.full((n, n), limit, kind), 1) + np.eye(n, dtype=kind)
    conditions = np.linalg.cond(np.linalg.eig(a.astype(float))[1]) / limit
    failed = np.isnan(xlinalg.funm(a, np.sin, errors="nan")).all(axis=(1, 2))
    assert set(failed[conditions < 1]) == {False}
    assert set(failed[conditions > 1.5]) == {True}


def test_dask_stays_lazy_and_names_the_failed_matrix(rng):
    da = pytest.importorskip("dask.array")
    a = gaussian(rng, (2, 4, 2, 2), float)
    found = xlinalg.funm(da.from_array(a, chunks=(1, 2, 1, 2)), da.exp)
    assert (type(found), found.dtype) == (da.Array, complex)
    np.testing.assert_allclose(found.compute(), scipy.linalg.expm(a), atol=1e-12)
    a[1, 3] = JORDAN
    lazy = xlinalg.funm(da.from_array(a, chunks=(1, 2, 2, 2)), da.exp)
    with pytest.raises(xlinalg.LinAlgError, match=r"dependent.*\(1, 3\)"):
        lazy.compute()


def test_mistakes_are_refused_and_the_call_is_explained():
    with pytest.raises(TypeError, match="elementwise function, got str"):
        xlinalg.funm(np.eye(2), "exp")
    with pytest.raises(ValueError, match=r"returned shape \(\)"):
        xlinalg.funm(np.eye(2), np.sum)
    report = xlinalg.explain(xlinalg.funm, np.eye(2), np.exp, route="lapack_driver")
    assert report.method == "lapack_driver"


def test_exponential_at_a_double_eigenvalue_and_its_parameter(framework):
    def loss(a, rate):
        return xlinalg.funm(a, lambda w: framework.xp.exp(1j * rate * w) / 1j)[0, 1:].real.sum()

    def reference(a, rate):
        return (scipy.linalg.expm(1j * rate * a) / 1j)[0, 1:].real.sum()

    operands = np.array([[1.0, 0, 1], [0, 1, 1], [0, 0, 2]]), np.array(0.7)
    directions = np.sin(np.arange(9.0)).reshape(3, 3), np.array(1.0)
    found = sum(map(np.vdot, framework.gradient(loss, *operands), directions))
    assert found == pytest.approx(losses.finite_difference(reference, operands, directions))


@slow_in_jax
def test_the_entry_that_eig_cannot_give(framework):
    a = np.array([[1.0, 0, 1], [0, 1, 1], [0, 0, 2]])
    (found,) = framework.gradient(lambda a: xlinalg.funm(a, framework.xp.exp)[0, 1].real, a)
    assert found[0, 1] == pytest.approx(np.e)


@slow_in_jax
@pytest.mark.parametrize("kind", [float, complex])
def test_both_modes_at_repeated_eigenvalues(framework, rng, kind):
    def loss(a, depth):
        xp = losses.namespace(a)
        return losses.weighted_sum(xlinalg.funm(a, lambda w: xp.exp(1j * depth * xp.sqrt(w))))

    a = with_spectrum(rng, [1, 1, 1, 3, 3], kind, batch=(4,), normal=False)
    assert_derivatives(framework, rng, loss, a, np.array([0.7], kind), hermitian=False)


@slow_in_jax
@pytest.mark.parametrize("kind", [np.float32, np.complex128])
def test_gradient_at_every_gap_and_scale(framework, rng, kind):
    extreme, eps = (1e30 if kind is np.float32 else 1e290), np.finfo(kind).eps
    unit = np.stack(
        [with_spectrum(rng, [1, 2, 2 + x], kind, normal=False) for x in np.geomspace(eps, 1, 12)]
    )
    weights = gaussian(rng, (3, 3), kind)
    expected = references.of_function(unit, weights, mpmath.sqrt, hermitian=False)
    for scale in 2.0 ** np.round(np.log2([1 / extreme, 1, extreme])):
        found = _gradient(framework, unit * kind(scale), weights, framework.xp.sqrt)
        assert relative_error(found * scale**0.5, expected).max() < 20 * eps ** (2 / 3)


@slow_in_jax
@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "centre"), [("exp", 1), ("sin", 0)])
def test_near_a_jordan_block_the_gradient_is_right_or_nan(framework, rng, kind, name, centre):
    gaps = np.geomspace(3 * np.finfo(kind).eps ** (2 / 3), 1, 16)
    a = np.array([[[centre - gap, 1], [0, centre + gap]] for gap in gaps], kind)
    weights = gaussian(rng, (2, 2), kind)
    found = _gradient(framework, a, weights, getattr(framework.xp, name))
    expected = references.of_function(a, weights, getattr(mpmath, name), hermitian=False)
    errors = relative_error(found, expected)
    assert not (errors > 0.01).any()
    assert np.isfinite(errors[-4:]).all()


@slow_in_jax
@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "cos"])
def test_gradient_near_a_zero_matrix(framework, rng, kind, name):
    eps = np.finfo(kind).eps
    a = gaussian(rng, (8, 3, 3), kind) * np.geomspace(eps, 0.01, 8, dtype=kind)[:, None, None]
    weights = gaussian(rng, (3, 3), kind)
    found = _gradient(framework, a, weights, getattr(framework.xp, name))
    expected = references.of_function(a, weights, getattr(mpmath, name), hermitian=False)
    # The slope of cos vanishes there, which makes more of the same absolute error.
    assert relative_error(found, expected).max() < 2 * eps**0.5


@slow_in_jax
@pytest.mark.parametrize("func", [abs, lambda w: w.conj(), lambda w: w / w.sum()])
def test_a_function_without_a_complex_slope_gets_nan(framework, rng, func):
    a, weights = gaussian(rng, (2, 3, 3), complex)
    assert np.isnan(_gradient(framework, a, weights, func)).all()


def test_a_symmetric_grating_gets_its_finite_differences():
    """The notebook's solver, up to its descent."""
    pytest.importorskip("torch")
    pytest.importorskip("matplotlib")
    notebook = Path(__file__).parents[2] / "docs" / "notebooks" / "grating.ipynb"
    cells, found = iter(json.loads(notebook.read_text(encoding="utf-8"))["cells"]), {}
    while "through_funm" not in found:
        if (cell := next(cells))["cell_type"] == "code":
            exec("".join(cell["source"]), found)
    assert found["through_funm"].item() == pytest.approx(found["expected"], rel=1e-6)


def _loss(x):
    return losses.weighted_sum(xlinalg.funm(x, losses.namespace(x).exp))


def test_second_derivatives_and_transforms(in_torch, rng):
    torch = in_torch.torch
    x = in_torch.put(rng.standard_normal((2, 3, 3)))

    def own(x):
        return losses.weighted_sum(torch.matrix_exp(x))

    twice = torch.func.hessian, lambda f: torch.func.jacrev(torch.func.grad(f))
    for transform in (*twice, lambda f: torch.vmap(torch.func.grad(f))):
        torch.testing.assert_close(transform(_loss)(x), transform(own)(x))
    assert torch.func.hessian(_loss)(in_torch.put(np.eye(2))).isnan().any()
    with pytest.raises(xlinalg.LinAlgError, match=r"dependent.*index 1"):
        torch.vmap(_loss)(in_torch.put(np.stack([np.eye(2), JORDAN])))


def test_a_compiled_or_exported_call_still_raises(in_torch, rng):
    torch = in_torch.torch

    class Model(torch.nn.Module):
        def forward(self, a):
            return xlinalg.funm(a, torch.exp).real.sin().sum()

    a = in_torch.put(rng.standard_normal((2, 2))).requires_grad_()
    compiled = torch.compile(Model(), fullgraph=True, backend="aot_eager")
    exported = torch.export.export(Model(), (a,)).module()
    torch.testing.assert_close(*(torch.autograd.grad(f(a), a) for f in (compiled, Model())))
    torch.testing.assert_close(exported(a), Model()(a))
    with pytest.raises(NotImplementedError, match="funm has no derivative in an exported"):
        exported(a).backward()
    for program in (compiled, exported):
        with pytest.raises(xlinalg.LinAlgError, match="dependent"):
            program(in_torch.put(JORDAN).requires_grad_())
