import mpmath
import numpy as np
import pytest
import scipy.linalg

import xlinalg
from tests.support import losses, pencils
from tests.support.libraries import library_fixture, slow_in_jax
from tests.support.losses import assert_derivatives, relative_error, with_spectrum
from tests.support.matrices import gaussian, hermitian_part

library = library_fixture()
framework = library_fixture("torch", "jax")


def test_equals_scipys_exponential(library, rng, dtype):
    a = pencils.hermitian(rng, (2, 4, 4), dtype)
    upper = library.put(pencils.spoil_unread(a, lower=False))
    found = xlinalg.funmh(upper, library.xp.exp, lower=False)
    assert type(found) is type(upper)
    assert found.dtype == upper.dtype
    expected = scipy.linalg.expm(a.astype(complex))
    assert relative_error(library.get(found), expected).max() < 100 * np.finfo(dtype).eps


def test_complex_function_of_a_real_matrix(library, rng):
    xp, a = library.xp, pencils.hermitian(rng, (4, 4), np.float32)
    found = xlinalg.funmh(library.put(a), lambda w: xp.exp(1j * xp.astype(w, xp.complex128)))
    assert found.dtype == xp.complex64
    np.testing.assert_allclose(library.get(found), scipy.linalg.expm(1j * a), atol=1e-5)


def test_a_predicate_gives_a_projector(library):
    found = xlinalg.funmh(library.put(np.array([[0, 1], [1, 0]])), lambda w: w > 0)
    np.testing.assert_allclose(library.get(found), np.full((2, 2), 0.5))


def test_a_failed_matrix_raises_or_is_nan(library):
    a = library.put(np.stack([np.eye(2), np.full((2, 2), np.inf)]))
    with pytest.raises(xlinalg.LinAlgError, match="index 1"):
        xlinalg.funmh(a, library.xp.exp, errors="raise")
    found = library.get(xlinalg.funmh(a, lambda w: w > 0, errors="nan"))
    np.testing.assert_array_equal(found, [np.eye(2), np.full((2, 2), np.nan)])


@pytest.mark.parametrize(
    ("func", "error", "message"),
    [
        ("log", TypeError, "elementwise function, got str"),
        (np.sum, ValueError, r"shape \(2,\) it returned shape \(\)"),
        (lambda w: None, ValueError, "returned NoneType"),
    ],
)
def test_an_unfit_function_is_refused(func, error, message):
    with pytest.raises(error, match=message):
        xlinalg.funmh(np.eye(2), func)


def test_a_function_of_another_library_is_refused(framework):
    with pytest.raises(TypeError, match="library of a"):
        xlinalg.funmh(framework.put(np.eye(2)), lambda w: np.exp(framework.get(w)))


def _adjoint_derivative(a, weights, func):
    """The gradient of Re <weights, func(a)>, from divided differences in 60 digits."""
    w, v = np.linalg.eigh(a.astype(np.complex128))
    with mpmath.workdps(60):
        nudge = 1 + mpmath.mpf("1e-25")

        def quotient(x, y):
            x, y = mpmath.mpf(x), mpmath.mpf(y) * nudge
            return float((func(x) - func(y)) / (x - y))

        quotients = np.vectorize(quotient)(w[..., :, None], w[..., None, :])
    return v @ (v.conj().mT @ hermitian_part(weights) @ v * quotients) @ v.conj().mT


def _gradient(framework, a, weights, func):
    def loss(a, weights):
        return (xlinalg.funmh(a, func) * weights.conj()).sum().real

    return framework.gradient(loss, a, weights)[0]


def test_logarithm_at_a_double_eigenvalue_equals_finite_differences(framework, rng):
    a, weights = with_spectrum(rng, [1, 2, 2, 3], float, batch=(200,)), gaussian(rng, (4, 4), float)
    direction = pencils.hermitian(rng, a.shape, float)
    change = losses.finite_difference(lambda x: xlinalg.funmh(x, np.log), [a], [direction])
    found = _gradient(framework, a, weights, framework.xp.log)
    np.testing.assert_allclose(
        (found * direction).sum((1, 2)), (change * weights).sum((1, 2)), rtol=0, atol=1e-9
    )


@pytest.mark.parametrize("name", ["log", "sqrt"])
@pytest.mark.parametrize("kind", [np.float32, np.complex128])
def test_gradient_at_every_gap_and_scale(framework, rng, name, kind):
    extreme, eps = (1e30 if kind is np.float32 else 1e290), np.finfo(kind).eps
    a = np.stack(
        [
            with_spectrum(rng, scale * np.array([1, 2, 2 + gap, 3]), kind)
            for gap in [0, *np.geomspace(eps, 0.5, 30)]
            for scale in (1 / extreme, 1, extreme)
        ]
    )
    weights = gaussian(rng, (4, 4), kind)
    found = _gradient(framework, a, weights, getattr(framework.xp, name))
    errors = relative_error(found, _adjoint_derivative(a, weights, getattr(mpmath, name)))
    assert errors.max() < 10 * eps ** (2 / 3)


@pytest.mark.parametrize(
    ("centre", "func"),
    [
        pytest.param(1, lambda xp, w: xp.tanh(100 * (w - 1.002)), id="steep"),
        pytest.param(1e-3, lambda xp, w: xp.exp(w) - 1, id="cancelling"),
        pytest.param(1, lambda xp, w: w + 100, id="offset"),
    ],
)
@slow_in_jax
def test_gradient_for_functions_with_a_scale_of_their_own(framework, rng, centre, func):
    eps = np.finfo(float).eps
    gaps = [0, *np.geomspace(eps, 0.5, 40)]
    a = np.stack([with_spectrum(rng, [-1, centre, centre + gap, 2], float) for gap in gaps])
    weights = gaussian(rng, (4, 4), float)
    found = _gradient(framework, a, weights, lambda w: func(framework.xp, w))
    expected = _adjoint_derivative(a, weights, lambda w: func(mpmath, w))
    assert relative_error(found, expected).max() < 100 * eps ** (2 / 3)


@pytest.mark.parametrize("kind", [float, complex])
def test_parameters_of_a_complex_function_get_gradients_too(framework, rng, kind):
    def loss(a, time):
        xp = losses.namespace(a)
        return losses.weighted_sum(xlinalg.funmh(a, lambda w: xp.exp(-1j * time[0] * w)))

    a = with_spectrum(rng, [1, 1, 1, 3], kind, batch=(2,))
    assert_derivatives(framework, rng, loss, a, np.array([[0.7]]), hermitian=True)


@pytest.mark.parametrize("kind", [float, complex])
@slow_in_jax
def test_gradient_of_a_complex_function(framework, rng, kind):
    def loss(a):
        return losses.weighted_sum(xlinalg.funmh(a, lambda w: losses.namespace(w).exp(1j * w)))

    assert_derivatives(framework, rng, loss, with_spectrum(rng, [1, 1, 3], kind), hermitian=True)


def test_parameters_alone_get_gradients(framework, rng):
    a = with_spectrum(rng, [1, 1, 3], float)

    def loss(power, put=framework.put):
        return losses.weighted_sum(xlinalg.funmh(put(a), lambda w: w**power))

    assert_derivatives(
        framework,
        rng,
        loss,
        np.array([0.3]),
        hermitian=False,
        reference=lambda p: loss(p, np.array),
    )


@slow_in_jax
def test_piecewise_functions_of_a_singular_matrix(framework, rng):
    def loss(a):
        clipped = xlinalg.funmh(a, lambda w: losses.namespace(w).clip(w, min=0.5))
        return losses.weighted_sum(clipped) + losses.weighted_sum(xlinalg.funmh(a, lambda w: w > 1))

    a = with_spectrum(rng, [0, 0, 0, 2, 2], float, batch=(10,))
    assert_derivatives(framework, rng, loss, a, hermitian=True)


@slow_in_jax
@pytest.mark.parametrize(
    ("spectrum", "func"),
    [
        pytest.param([-1, 0.3, 1], lambda xp, w: xp.cos(w), id="even"),
        pytest.param([-2, 0.3, 2], lambda xp, w: xp.abs(w), id="kinked"),
        pytest.param([-1, 0.3, 1], lambda xp, w: (w * w - 1) ** 2, id="double well"),
        pytest.param([-1e-4, 0.3, 1e-4], lambda xp, w: xp.cos(w), id="close"),
        pytest.param([1e-9, 2e-9, 4e-9], lambda xp, w: xp.exp(w), id="tiny"),
    ],
)
def test_second_derivative_where_the_mean_slope_equals_the_quotient(framework, rng, spectrum, func):
    def loss(a):
        xp = losses.namespace(a)
        return losses.weighted_sum(xlinalg.funmh((a + a.mT) / 2, lambda w: func(xp, w)))

    def slope(x):
        return losses.finite_difference(loss, [x], [u], 1e-3)

    a, (u, v) = with_spectrum(rng, spectrum, float), rng.standard_normal((2, 3, 3))
    found = np.einsum("ijkl,ij,kl", framework.hessian(loss, a), u, v)
    assert found == pytest.approx(losses.finite_difference(slope, [a], [v], 1e-3), rel=1e-5)


@pytest.mark.parametrize(
    ("top", "kind", "name", "expected"),
    [
        (200, np.float32, "cube", 0.5),
        (1e12, np.float32, "cube", 0.5),
        (35, np.float64, "sinh", np.sinh(1) / 2),
        (1e9, np.float32, "tanh", np.tanh(1) / 2),
    ],
)
@slow_in_jax
def test_an_inflection_between_a_pair_beside_a_large_value(framework, top, kind, name, expected):
    func = getattr(framework.xp, name, lambda w: w**3)
    a = np.diag(np.array([-1, 1, top], kind))
    (found,) = framework.gradient(lambda a: xlinalg.funmh(a, func)[0, 1], a)
    assert found[0, 1] == pytest.approx(expected, rel=10 * float(np.finfo(kind).eps))


def _softmax(w):
    xp = losses.namespace(w)
    return w.softmax(-1) if hasattr(w, "softmax") else xp.exp(w) / xp.exp(w).sum(-1)[..., None]


COUPLING = {
    "softmax": _softmax,
    "normalised": lambda w: w / w.sum(-1)[..., None],
    "centred": lambda w: losses.namespace(w).exp(1j * (w - w.mean(-1)[..., None])),
    "floor": lambda w: losses.namespace(w).maximum(w, 0.5 * w[..., -1:]) ** 0.5,
}


def test_a_thermal_density_matrix(framework):
    """At distinct eigenvalues, and at a repeated one."""
    a = np.stack([np.diag([0.0, 1]), np.eye(2)])
    (found,) = framework.gradient(lambda a: xlinalg.funmh(a, _softmax)[:, 0].sum(), a)
    expected = [[[0.196612, 0.231059], [0.231059, -0.196612]], [[0.25, 0.25], [0.25, -0.25]]]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@slow_in_jax
@pytest.mark.parametrize("name", COUPLING)
def test_a_function_that_couples_the_values_at_every_gap(framework, rng, name):
    def loss(a):
        return losses.weighted_sum(xlinalg.funmh(a, COUPLING[name]))

    spectra = [[1, 1 + x, 2, 2 + x, 2 + 3 * x, 3] for x in [0, *np.geomspace(1e-16, 0.1, 16)]]
    a = with_spectrum(rng, spectra, complex, batch=(len(spectra),))
    assert_derivatives(framework, rng, loss, a, hermitian=True)


@slow_in_jax
@pytest.mark.parametrize(
    ("spectrum", "func", "is_known"),
    [
        pytest.param([0, 2 * np.pi], lambda xp, w: xp.cos(w), True, id="a period"),
        pytest.param([0, 2 * np.pi], lambda xp, w: w + xp.cos(w), True, id="with a slope"),
        pytest.param([-1, 1], lambda xp, w: (w * w - 1) ** 2 + 1, True, id="raised wells"),
        pytest.param([1, 2], lambda xp, w: xp.clip(w, min=0.5), True, id="straight"),
        pytest.param([0, 1], lambda xp, w: _softmax(w), True, id="coupled"),
        pytest.param([1, 1 + 1e-12], lambda xp, w: _softmax(w), False, id="coupled and close"),
        pytest.param([0, 2e-9 * np.pi], lambda xp, w: xp.cos(1e9 * w), False, id="a tiny period"),
    ],
)
def test_second_derivative_where_slopes_mislead(framework, rng, spectrum, func, is_known):
    def loss(a):
        xp = losses.namespace(a)
        return losses.weighted_sum(xlinalg.funmh((a + a.mT) / 2, lambda w: func(xp, w)))

    def slope(x):
        return losses.finite_difference(loss, [x], [u], 1e-3)

    a, (u, v) = np.diag(np.array(spectrum, float)), rng.standard_normal((2, 2, 2))
    found = np.einsum("ijkl,ij,kl", framework.hessian(loss, a), u, v)
    expected = losses.finite_difference(slope, [a], [v], 1e-3) if is_known else np.nan
    assert found == pytest.approx(expected, rel=1e-5, abs=1e-8, nan_ok=True)
