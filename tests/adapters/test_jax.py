"""JAX's transforms and conventions."""

import numpy as np
import pytest

import xlinalg
from tests.support import losses, pencils
from tests.support.accuracy import assert_eig, assert_eigh
from tests.support.libraries import library_fixture

jax = pytest.importorskip("jax")
jnp = jax.numpy
library = library_fixture("jax")


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11)


def test_jit_and_nested_vmap(library, rng):
    a = pencils.hermitian(rng, (2, 3, 4, 4), np.complex64)
    stacked_last = library.put(np.moveaxis(a, 0, -1))
    for solver, check in ((xlinalg.eigh, assert_eigh), (xlinalg.eig, assert_eig)):
        results = jax.jit(jax.vmap(jax.vmap(solver), in_axes=-1))(stacked_last)
        check(a, *map(library.get, results))


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0), (0, 0)])
def test_vmap_over_either_operand_of_a_pencil(library, rng, in_axes):
    a, b = pencils.hermitian(rng, (4, 3, 3), float), pencils.definite(rng, (4, 2, 3, 3), float)
    pairs = list(zip((a, b), in_axes, strict=True))
    expected = [
        xlinalg.eigvalsh(*(x[0 if axis is None else k] for x, axis in pairs)) for k in range(4)
    ]
    mapped = [library.put(x[0] if axis is None else x) for x, axis in pairs]
    assert_close(jax.vmap(xlinalg.eigvalsh, in_axes)(*mapped), expected)


def test_vmap_of_no_matrices(library):
    assert jax.vmap(xlinalg.eigvalsh)(library.put(np.zeros((0, 3, 3)))).shape == (0, 3)


def _scanned(f):
    return jax.grad(lambda x: jax.lax.map(jax.checkpoint(f), x).sum())


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda f: jax.vmap(jax.grad(f)), id="vmap of grad"),
        pytest.param(lambda f: jax.jacfwd(jax.jacfwd(f)), id="jacfwd twice"),
        pytest.param(lambda f: jax.jacrev(jax.jacrev(f)), id="jacrev twice"),
        pytest.param(_scanned, id="grad of a checkpointed loop"),
    ],
)
def test_transforms_agree_with_jaxs_own_solver(library, rng, transform):
    def ours(x):
        w, v = xlinalg.eigh(x + x.mT)
        return losses.of_projectors(w, v) + xlinalg.funmh(x + x.mT, jnp.cos)[..., 0, 1].sum()

    def own(x):
        w, v = jnp.linalg.eigh(x + x.mT)
        return losses.of_projectors(w, v) + (v[..., 0, :] * jnp.cos(w) * v[..., 1, :]).sum()

    x = library.put(rng.standard_normal((2, 3, 3)))
    assert_close(library.jit(transform(ours))(x), library.jit(transform(own))(x))


def test_eager_gradient_under_strict_promotion(library):
    def loss(a):
        return xlinalg.funmh(a, jnp.log).sum() + xlinalg.eigvals(a).real.sum()

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert_close(jax.grad(loss)(library.put(np.eye(2)[None])), [1 + np.eye(2)])


def test_input_buffers_are_not_written(library, rng):
    a = rng.standard_normal((3, 5, 5))
    _, after = jax.jit(lambda x: (xlinalg.eig(y := 2 * x), y))(library.put(a))
    np.testing.assert_array_equal(after, 2 * a)


def test_a_repeated_call_is_not_compiled_again(library, caplog):
    a = library.put(np.eye(7))
    with jax.log_compiles():
        xlinalg.funmh(a, jnp.exp)
        assert "Compiling" in caplog.text
        caplog.clear()
        xlinalg.funmh(a, jnp.exp)
    assert "Compiling" not in caplog.text


def test_without_x64_everything_is_single(library):
    with library.in_double(False):
        integers = library.put(np.int32([[2, 1], [1, 2]]))
        w = xlinalg.eigvalsh(integers, np.eye(2))
        assert (w.dtype, xlinalg.eigvals(integers).dtype) == (np.float32, np.complex64)
    np.testing.assert_allclose(w, [1, 3], rtol=1e-6)


def test_failures_are_nan_under_jit_and_can_raise_only_outside(library):
    def total(a):
        return xlinalg.eigvalsh(a, errors="raise").sum()

    a = library.put(np.stack([np.eye(2), np.full((2, 2), np.inf)]))
    np.testing.assert_array_equal(jax.jit(xlinalg.eigvalsh)(a), [[1, 1], [np.nan, np.nan]])
    assert_close(jax.grad(total)(a[0]), np.eye(2))
    with pytest.raises(xlinalg.LinAlgError, match="index 1"):
        jax.grad(total)(a)
    with pytest.raises(ValueError, match=r"cannot work under jax\.jit"):
        jax.jit(total)(a)


def test_mistakes_raise_while_tracing(library):
    def trace(function, shape):
        jax.eval_shape(function, jax.ShapeDtypeStruct(shape, np.float32))

    with pytest.raises(ValueError, match="square"):
        trace(jax.vmap(xlinalg.eigh), (3, 3))
    with pytest.raises(ValueError, match="unknown route"):
        trace(lambda a: xlinalg.eigh(a, route="fast"), (3, 3))
    with pytest.raises(TypeError, match="todense"):
        xlinalg.eigh(pytest.importorskip("jax.experimental.sparse").eye(2))


@pytest.mark.skipif(not hasattr(jax, "set_mesh"), reason="this JAX has no explicit meshes")
def test_explicit_sharding_is_kept(library):
    explicit = (jax.sharding.AxisType.Explicit,)
    with jax.set_mesh(jax.make_mesh((1,), ("stack",), explicit, devices=[library.device])):
        a = jax.device_put(np.tile(np.eye(2), (3, 1, 1)), jax.P("stack"))
        assert xlinalg.eigvalsh(a).sharding.spec == jax.P("stack", None)
        assert_close(library.jit(jax.grad(lambda x: xlinalg.eigvals(x).real.sum()))(a), a)


def test_shard_map(library, rng):
    a = pencils.hermitian(rng, (4, 3, 3), float)
    mesh, spec = jax.sharding.Mesh([library.device], ["stack"]), jax.sharding.PartitionSpec("stack")
    solve = jax.shard_map(
        lambda x: xlinalg.eigvals(x).real, mesh=mesh, in_specs=spec, out_specs=spec
    )
    assert_close(np.sort(jax.jit(solve)(library.put(a))), np.linalg.eigvalsh(a))
    if jax.__version__ == "0.6.1":
        pytest.skip("this JAX raises for the gradient, as the manual says")
    gradient = library.jit(jax.grad(lambda x: (solve(x) ** 2).sum()))(library.put(a))
    assert_close(gradient, 2 * a)
