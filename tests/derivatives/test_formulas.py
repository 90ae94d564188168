"""The derivatives at distinct eigenvalues, against finite differences and the frameworks' own."""

import numpy as np
import pytest

import xlinalg
from tests.support import losses, pencils
from tests.support.libraries import library_fixture, slow_in_jax
from tests.support.losses import assert_derivatives
from tests.support.matrices import gaussian

framework = library_fixture("torch", "jax")
both_kinds = pytest.mark.parametrize("kind", [np.float64, np.complex128])


@both_kinds
def test_eigh(framework, rng, kind):
    def loss(a):
        return losses.of_projectors(*xlinalg.eigh(a))

    assert_derivatives(
        framework, rng, loss, pencils.hermitian(rng, (2, 4, 4), kind), hermitian=True
    )


@slow_in_jax
def test_eigvalsh_of_the_upper_triangle(framework, rng):
    def loss(a):
        return losses.weighted_sum(xlinalg.eigvalsh(a, lower=False))

    a = pencils.spoil_unread(pencils.hermitian(rng, (2, 4, 4), complex), lower=False)
    assert_derivatives(framework, rng, loss, a, hermitian=True)


@pytest.mark.parametrize(
    ("pencil_type", "kind"), [(1, float), (1, complex), (2, complex), (3, complex)]
)
def test_generalized_eigh(framework, rng, pencil_type, kind):
    def loss(a, b):
        return losses.of_projectors(*xlinalg.eigh(a, b, type=pencil_type))

    a, b = pencils.hermitian(rng, (2, 4, 4), kind), pencils.definite(rng, (2, 4, 4), kind)
    assert_derivatives(framework, rng, loss, a, b, hermitian=True)


def test_generalized_values_with_broadcast_and_promoted_operands(framework, rng):
    def loss(a, b):
        return losses.weighted_sum(xlinalg.eigvalsh(a, b))

    a, b = pencils.hermitian(rng, (2, 1, 3, 3), complex), pencils.definite(rng, (3, 3, 3), float)
    a, b = (pencils.spoil_unread(x, lower=True) for x in (a, b))
    assert_derivatives(framework, rng, loss, a, b, hermitian=True)


def test_b_alone_is_differentiated(framework, rng):
    a = pencils.hermitian(rng, (3, 3), float).tolist()

    def loss(b):
        return losses.of_projectors(*xlinalg.eigh(a, b))

    assert_derivatives(framework, rng, loss, pencils.definite(rng, (3, 3), float), hermitian=True)


@slow_in_jax
def test_subsets_by_index(framework, rng):
    def loss(a, b):
        pairs = xlinalg.eigh(a, b, subset_by_index=(1, 2))
        values = xlinalg.eigvalsh(a, subset_by_index=(3, 3))
        return losses.of_projectors(*pairs) + losses.of_values(values)

    a, b = pencils.hermitian(rng, (2, 4, 4), float), pencils.definite(rng, (4, 4), float)
    assert_derivatives(framework, rng, loss, a, b, hermitian=True)


@both_kinds
def test_eig_keeps_the_largest_component_real(framework, rng, kind):
    def loss(a):
        return losses.of_phased_vectors(*xlinalg.eig(a))

    assert_derivatives(framework, rng, loss, gaussian(rng, (2, 4, 4), kind), hermitian=False)


@both_kinds
@slow_in_jax
def test_eigvals(framework, rng, kind):
    def loss(a):
        return losses.of_values(xlinalg.eigvals(a, homogeneous_eigvals=True))

    assert_derivatives(framework, rng, loss, gaussian(rng, (2, 4, 4), kind), hermitian=False)


@pytest.mark.parametrize(("right", "kind"), [(True, float), (False, complex)])
@slow_in_jax
def test_left_vectors(framework, rng, right, kind):
    def loss(a):
        w, *sides = xlinalg.eig(a, left=True, right=right)
        return sum(losses.of_phased_vectors(w + k, v) for k, v in enumerate(sides))

    assert_derivatives(framework, rng, loss, gaussian(rng, (3, 3), kind), hermitian=False)


@pytest.mark.parametrize("name", ["eigh", "eigvalsh", "eigvals"])
@slow_in_jax
def test_single_precision_gradient_equals_the_frameworks_own(framework, rng, name):
    def loss_through(linalg):
        def loss(a):
            result = getattr(linalg, name)(a)
            return losses.of_projectors(*result) if name == "eigh" else losses.of_values(result)

        return loss

    a = losses.with_spectrum(
        rng, np.arange(5.0), np.complex64, batch=(3,), normal=name != "eigvals"
    )
    (own,) = framework.gradient(loss_through(framework.xp.linalg), a.astype(complex))
    (found,) = framework.gradient(loss_through(xlinalg), a)
    assert found.dtype == a.dtype
    assert losses.relative_error(found, own).max() < 1e-4


def _hermitian_loss(x):
    return losses.of_projectors(*xlinalg.eigh(x + x.mT))


def _pencil_loss(x):
    b = x @ x.mT + losses.namespace(x).eye(3, dtype=x.dtype, device=getattr(x, "device", None))
    return losses.of_projectors(*xlinalg.eigh(x + x.mT, b, type=3))


def _general_loss(x):
    return losses.of_phased_vectors(*xlinalg.eig(x))


def _function_loss(x):
    return losses.weighted_sum(xlinalg.funmh(x + x.mT, losses.namespace(x).tanh))


@pytest.mark.parametrize("loss", [_hermitian_loss, _pencil_loss, _general_loss, _function_loss])
def test_hessian(framework, rng, loss):
    x, u, v = rng.standard_normal((3, 3, 3)) / 2

    def slope(y):
        return losses.finite_difference(loss, [y], [u], 1e-3)

    found = np.einsum("ijkl,ij,kl", framework.hessian(loss, x), u, v)
    assert found == pytest.approx(losses.finite_difference(slope, [x], [v], 1e-3), rel=1e-5)


@slow_in_jax
def test_a_failed_matrix_leaves_its_neighbours_gradients_alone(framework, rng):
    def loss(a):
        w, v = xlinalg.eigh(a, errors="nan")
        return (w**2).sum() + (v**4).sum() + abs(xlinalg.eigvals(a, errors="nan")).sum()

    a = pencils.hermitian(rng, (3, 3, 3), float)
    (expected,) = framework.gradient(loss, a)
    a[1, 2, 0] = np.nan
    (found,) = framework.gradient(loss, a)
    assert np.isnan(found[1]).all()
    np.testing.assert_allclose(found[::2], expected[::2], rtol=1e-10)


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)])
def test_empty_operands_get_empty_gradients(framework, shape):
    def loss(a, b):
        results = *xlinalg.eigh(a, b), *xlinalg.eig(a), xlinalg.funmh(a, framework.xp.exp)
        return sum(abs(result).sum() for result in results)

    operands = np.zeros(shape), np.zeros(shape)
    assert [g.shape for g in framework.gradient(loss, *operands)] == [shape, shape]
    assert framework.slope(loss, operands, operands) == 0


def test_a_pencils_homogeneous_values_refuse_to_be_differentiated(framework, rng):
    def loss(a, b):
        return abs(xlinalg.eigvals(a, b, homogeneous_eigvals=True, device="cpu")).sum()

    operands = tuple(rng.standard_normal((2, 3, 3)))
    with pytest.raises(NotImplementedError, match="no derivative with b"):
        framework.gradient(loss, *operands)
    with pytest.raises(NotImplementedError, match="no derivative with b"):
        framework.slope(loss, operands, operands)


@pytest.mark.gpu
@pytest.mark.parametrize("n", [20, 48])
@pytest.mark.parametrize("hermitian", [True, False])
def test_larger_orders(framework, rng, n, hermitian):
    def loss(a):
        return losses.of_projectors(*(xlinalg.eigh if hermitian else xlinalg.eig)(a))

    a = losses.with_spectrum(rng, np.arange(float(n)), float, batch=(3,), normal=hermitian)
    assert_derivatives(framework, rng, loss, a, hermitian=hermitian)
