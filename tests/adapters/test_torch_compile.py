"""torch.compile, torch.export and the operator that they see."""

import io

import numpy as np
import pytest

import xlinalg
from tests.support import pencils
from tests.support.libraries import library_fixture

torch = pytest.importorskip("torch")
library = library_fixture("torch")
forward_ad = torch.autograd.forward_ad
assert_close = torch.testing.assert_close


@pytest.fixture
def compile_whole(library):
    """Inductor's C++ for the CPU takes long to build, and the stages before it are what see us."""
    torch.compiler.reset()
    defaults = {"fullgraph": True, "backend": "inductor" if library.on_gpu else "aot_eager"}
    return lambda function, **options: torch.compile(function, **defaults | options)


def hermitian_loss(a):
    w, v = xlinalg.eigh(a, UPLO="U")
    return (w.sin()[..., None] * v**4).sum()


def general_loss(a):
    w, v = xlinalg.eig(a.tril(1))
    return (w.abs()[..., None] * v.abs() ** 4).sum()


def pencil_loss(a):
    return xlinalg.eigvalsh(a, a[0] @ a[0], subset_by_index=[0, 1], errors="nan").sin().sum()


def function_loss(a):
    return xlinalg.funmh(a, lambda w: torch.log(w + 1)).sin().sum()


def value_and_gradient(loss, a):
    a = a.clone().requires_grad_()
    value = loss(a)
    return value, torch.autograd.grad(value, a)


@pytest.mark.parametrize("loss", [hermitian_loss, general_loss, pencil_loss, function_loss])
def test_one_graph_gives_the_eager_value_and_gradient(library, compile_whole, rng, loss):
    a = library.put(pencils.definite(rng, (2, 3, 3), float))
    assert_close(value_and_gradient(compile_whole(loss), a), value_and_gradient(loss, a))


def test_one_graph_serves_every_stack_length(library, compile_whole, rng):
    compiled = compile_whole(lambda a: xlinalg.eigh(a), dynamic=True)
    stacks = library.put(pencils.hermitian(rng, (9, 3, 3), np.float32))
    compiled(stacks[:5].clone())
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(compiled(stacks), xlinalg.eigh(stacks))


def test_a_changed_order_or_subset_is_compiled_anew(library, compile_whole, rng):
    compiled = compile_whole(lambda a, k: xlinalg.eigvalsh(a, subset_by_index=(0, k)))
    for n in (3, 4, 2):
        a = library.put(pencils.hermitian(rng, (n, n), np.float32))
        assert_close(compiled(a, n - 2), xlinalg.eigvalsh(a)[: n - 1])


def test_a_compiled_call_still_raises(library, compile_whole):
    with pytest.raises(xlinalg.LinAlgError, match="NaN"):
        compile_whole(lambda a: xlinalg.eigvalsh(a))(library.put(np.full((2, 2), np.nan)))


def test_transforms_inside_a_compiled_function(library, compile_whole, rng):
    a = library.put(pencils.definite(rng, (2, 3, 3), float))
    gradients = torch.vmap(torch.func.grad(hermitian_loss))
    assert_close(compile_whole(gradients)(a), gradients(a))


@pytest.mark.gpu
@pytest.mark.parametrize("errors", ["nan", "raise"])
def test_inductors_cuda_graphs(library, compile_whole, rng, errors):
    if not library.on_gpu:
        pytest.skip("needs CUDA tensors")

    def values(a):
        return xlinalg.eigvalsh(a + a.mT, errors=errors) * 2

    compiled = compile_whole(values, mode="reduce-overhead")
    for a in library.put(rng.standard_normal((4, 50, 8, 8))):
        assert_close(compiled(a.clone()), values(a))


def test_an_exported_program_is_saved_loaded_and_differentiated(library, rng):
    class Model(torch.nn.Module):
        def forward(self, a):
            return hermitian_loss(a)

    a, file = library.put(pencils.definite(rng, (5, 3, 3), float)), io.BytesIO()
    shapes = [{0: torch.export.Dim("stack")}]
    torch.export.save(torch.export.export(Model(), (a[:2].clone(),), dynamic_shapes=shapes), file)
    loaded = torch.export.load(file).module()
    assert_close(value_and_gradient(loaded, a), value_and_gradient(hermitian_loss, a))
    with forward_ad.dual_level():
        slope = forward_ad.unpack_dual(loaded(forward_ad.make_dual(a, a.cos()))).tangent
    assert_close(slope, torch.func.jvp(hermitian_loss, (a,), (a.cos(),))[1])


def test_an_exported_funmh_runs_but_refuses_to_be_differentiated(library, rng):
    class Model(torch.nn.Module):
        def forward(self, a):
            return function_loss(a)

    a = library.put(pencils.definite(rng, (2, 3, 3), float))
    program = torch.export.export(Model(), (a,)).module()
    assert_close(program(2 * a), function_loss(2 * a))
    with pytest.raises(NotImplementedError, match="exported"):
        value_and_gradient(program, a)


@pytest.mark.parametrize(
    ("overload", "problem"),
    [
        ("default", '{"hermitian": false, "right": false}'),
        ("queued", '{"hermitian": true, "right": true, "generalized": true, "errors": "nan"}'),
    ],
)
def test_opcheck(library, rng, overload, problem):
    a, b = library.put(pencils.definite(rng, (2, 2, 3, 3), float))
    xlinalg.eigh(a)  # The first tensor makes xlinalg define its operator.
    operands = a.mT.requires_grad_(), b.requires_grad_() if "generalized" in problem else None
    report = torch.library.opcheck(getattr(torch.ops.xlinalg.solve, overload), (*operands, problem))
    assert set(report.values()) == {"SUCCESS"}
