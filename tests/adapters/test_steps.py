"""The work around a solve, under the frameworks' transforms and in Dask."""

import io

import numpy as np
import pytest

import xlinalg
from tests.support import losses, pencils
from tests.support.libraries import library_fixture

torch_library = library_fixture("torch")
jax_library = library_fixture("jax")
B = (4 * np.eye(4) - 1).tolist()


def sorted_and_fixed(a):
    w, v = xlinalg.eig(a + 0.3 * a @ a[..., :1, :].mT, order="-abs")
    top = xlinalg.eigh(a, fix_phase=True, subset_by_index=(-2, -1)).eigenvectors
    return abs(w[..., :1]) * abs(v[..., 0]) + top.sum(-1).real


def semidefinite(a, b):
    w, v = xlinalg.eigh(a, b, b_rtol=0.1, fix_phase=True)
    return (w[..., None, :3] * v[..., :3]).sum(-1).real


def listed(a, **options):
    items = [a, a[..., 1:, 1:], 2 * a, a[..., :3, :3]]
    return sum(w[..., :3] ** 2 for w in xlinalg.foreach(xlinalg.eigvalsh, items, **options))


def everything(a, b):
    return sorted_and_fixed(a)[..., :3] + semidefinite(a, b)[..., :3] + listed(a, errors="nan")


@pytest.fixture
def operands(rng):
    return pencils.hermitian(rng, (3, 4, 4), complex), np.array(B, complex)


def value_and_gradients(function, *operands):
    leaves = [x.clone().requires_grad_() for x in operands]
    value = function(*leaves)
    value.sin().sum().backward()
    return value, [x.grad for x in leaves]


def test_jit_vmap_and_grad_in_jax(jax_library, rng, operands):
    jax = jax_library.jax

    def loss(a, b):
        if isinstance(a, np.ndarray):
            return everything(a, b).sum()
        with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
            xlinalg.eigh(a, b, b_rtol=0.1, fix_phase=True)
        return jax.vmap(everything, (0, None))(a, b).sum()

    directions = [pencils.hermitian(rng, x.shape, complex) for x in operands]
    pairs = zip(jax_library.gradient(loss, *operands), directions, strict=True)
    expected = losses.finite_difference(loss, operands, directions)
    np.testing.assert_allclose(sum(np.vdot(g, dx).real for g, dx in pairs), expected, rtol=1e-7)


def test_vmap_and_compile_in_torch(torch_library, operands):
    torch, (a, b) = torch_library.torch, map(torch_library.put, operands)
    expected = value_and_gradients(everything, a, b)
    np.testing.assert_allclose(torch_library.get(expected[0]), everything(*operands))
    torch.testing.assert_close(
        value_and_gradients(torch.vmap(everything, (0, None)), a, b), expected
    )
    torch.compiler.reset()
    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(value_and_gradients(compiled, a, b), expected)


def test_failures_under_torchs_transforms(torch_library, operands):
    torch, (a, b) = torch_library.torch, map(torch_library.put, operands)
    a[1, 3, 3] = np.nan
    with pytest.raises(xlinalg.LinAlgError) as raised:
        torch.vmap(listed)(a)
    assert raised.value.indices == ((0, 1), (1, 1), (2, 1))
    torch.compiler.reset()
    with pytest.raises(xlinalg.LinAlgError, match=r"at batch index 1\."):
        torch.compile(listed, fullgraph=True, backend="eager")(a)
    with pytest.raises(xlinalg.LinAlgError, match=r"at batch index 1\."):
        torch.compile(semidefinite, fullgraph=True, backend="eager")(a, b)


def test_export_with_any_stack_length(torch_library, operands):
    torch, (a, b) = torch_library.torch, map(torch_library.put, operands)

    class Model(torch.nn.Module):
        def forward(self, a, b):
            return everything(a, b)

    lengths = ({0: torch.export.Dim("length")}, None)
    torch.export.save(
        torch.export.export(Model(), (a, b), dynamic_shapes=lengths), file := io.BytesIO()
    )
    program = torch.export.load(io.BytesIO(file.getvalue())).module()
    found, expected = (
        value_and_gradients(lambda a, f=f: f(a, b), a[:2]) for f in (program, everything)
    )
    torch.testing.assert_close(found, expected)
    with pytest.raises(NotImplementedError, match="exported program"):
        value_and_gradients(program, a, b)


def test_dask_stays_lazy_and_names_failures(operands):
    da = pytest.importorskip("dask.array")
    a, b = operands
    lazy = da.from_array(a, chunks=(2, 2, 4))
    calls = [
        lambda a: xlinalg.eig(a, order="real"),
        lambda a: xlinalg.eig(a, order="-real"),
        lambda a: xlinalg.eigh(a, b, b_rtol=0.1, fix_phase=True, subset_by_index=(-3, -1)),
        lambda a: xlinalg.eigh(a, b + np.eye(4), b_rtol=0.5, fix_phase=True),
        lambda a: xlinalg.foreach(xlinalg.eigvalsh, [a, a[:, 1:, 1:]]),
    ]
    results = [x for call in calls for x in call(lazy)]
    assert all(isinstance(x, da.Array) for x in results)
    for found, expected in zip(
        da.compute(*results), [x for call in calls for x in call(a)], strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-12)

    a[2, 0, 0] = np.nan
    lazy = da.from_array(a, chunks=(2, 4, 4))
    with pytest.raises(xlinalg.LinAlgError, match=r"^the input .* at batch index 2\."):
        xlinalg.eigvalsh(lazy, b, b_rtol=0.1).compute()
    results = xlinalg.foreach(xlinalg.eigvalsh, [lazy[:2], lazy])
    with pytest.raises(xlinalg.LinAlgError, match=r"^matrices\[1\]: .* at batch index 2\."):
        da.compute(*results)
