"""torch's views, modes and transforms."""

import numpy as np
import pytest

import xlinalg
from tests.support import losses, pencils
from tests.support.libraries import library_fixture
from tests.support.matrices import gaussian

torch = pytest.importorskip("torch")
library = library_fixture("torch")
assert_close = torch.testing.assert_close


def through_eigh(x, linalg=xlinalg):
    return losses.of_projectors(*linalg.eigh(x + x.mH))


def through_eig(x, linalg=xlinalg):
    return losses.of_projectors(*linalg.eig(x))


def through_values(x, linalg=xlinalg):
    return losses.of_values(linalg.eigvalsh(x + x.mH)) + losses.of_values(linalg.eigvals(x))


def through_funmh(x, linalg=xlinalg):
    h = x + x.mH
    return losses.weighted_sum(xlinalg.funmh(h, torch.exp) if linalg is xlinalg else h.matrix_exp())


def through_pencil(x, linalg=xlinalg):
    a, b = x + x.mH, x @ x.mH + torch.eye(x.shape[-1], device=x.device)
    if linalg is xlinalg:
        return losses.of_projectors(*xlinalg.eigh(a, b, subset_by_index=(1, 2)))
    inverse = linalg.inv(linalg.cholesky(b))
    w, v = linalg.eigh(inverse @ a @ inverse.mH)
    return losses.of_projectors(w[..., 1:3], inverse.mH @ v[..., 1:3])


every_loss = pytest.mark.parametrize(
    "loss", [through_eigh, through_eig, through_values, through_funmh, through_pencil]
)


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda z: z.conj(), id="conj"),
        pytest.param(lambda z: z.mH, id="mH"),
        pytest.param(lambda z: z.mH.imag, id="mH.imag"),
        pytest.param(torch._neg_view, id="negated"),
        pytest.param(lambda z: torch._neg_view(z.real.bfloat16()), id="negated bfloat16"),
        pytest.param(lambda z: torch.nn.Parameter(z).conj(), id="parameter"),
    ],
)
def test_lazy_views_give_the_answer_of_a_plain_copy(library, rng, view):
    lazy = view(library.put(gaussian(rng, (2, 3, 3), np.complex64)))
    assert lazy.is_conj() or lazy.is_neg()
    plain = lazy.detach().resolve_conj().resolve_neg().contiguous()
    for function in (xlinalg.eig, xlinalg.eigh):
        assert_close(function(lazy), function(plain), rtol=0, atol=0)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_precision_weights_get_a_gradient_of_their_dtype(library, half):
    weights = library.put([[2, 1], [1, 3]]).to(half).requires_grad_()
    w = xlinalg.eigvalsh(weights)
    assert w.dtype == torch.float32
    (w * w).sum().backward()
    assert_close(weights.grad, 2 * weights.detach())


def test_other_tensors_are_refused_with_the_way_out():
    with pytest.raises(TypeError, match="to_dense"):
        xlinalg.eigh(torch.eye(2).to_sparse())
    with pytest.raises(TypeError, match="unbind"):
        xlinalg.eigh(torch.nested.as_nested_tensor([torch.eye(2)], layout=torch.jagged))
    with pytest.raises(TypeError, match="dtype float8_e5m2"):
        xlinalg.eigh(torch.eye(2).to(torch.float8_e5m2))
    with pytest.raises(ValueError, match="one device, got cpu and meta"):
        xlinalg.eigh(torch.eye(2), torch.eye(2, device="meta"))


def test_meta_tensors_get_shapes_and_dtypes():
    w, v = xlinalg.eig(torch.empty(7, 3, 3, device="meta"))
    assert (w.shape, v.shape, v.dtype, v.is_meta) == ((7, 3), (7, 3, 3), torch.complex64, True)


def test_the_default_device_and_dtype_have_no_say(library):
    a = library.put([[2, 1], [1, 2]]).half()
    with torch.device("meta"):
        w = xlinalg.eigvalsh(a)
    assert_close(w, library.put(np.float32([1, 3])))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_nothing_is_recorded_when_gradients_are_off(library, mode):
    a = library.put(np.eye(2)).requires_grad_()
    with mode():
        results = (
            *xlinalg.eigh(a),
            xlinalg.funmh(a, torch.exp),
            torch.vmap(xlinalg.eigvals)(a[None]),
        )
    assert not any(result.requires_grad for result in results)


def test_a_plain_call_spares_the_operator(library):
    a = library.put(np.eye(2))

    def operators(call):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            call()
        return {event.name for event in profile.events()}

    assert "xlinalg::solve" not in operators(lambda: xlinalg.eigh(a))
    assert "xlinalg::solve" in operators(lambda: torch.func.functionalize(xlinalg.eigvalsh)(a))


@every_loss
@pytest.mark.parametrize("kind", [float, complex])
def test_gradcheck_to_second_order(library, rng, loss, kind):
    x = library.put(gaussian(rng, (2, 3, 3), kind) / 2).requires_grad_()
    torch.manual_seed(0)
    checks = {"fast_mode": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(loss, x, check_forward_ad=True, **checks)
    assert torch.autograd.gradgradcheck(loss, x, check_fwd_over_rev=True, **checks)


def _mapped_jvp(f):
    return torch.vmap(lambda x: torch.func.jvp(f, (x,), (x.cos(),))[1], in_dims=-1)


def _backward_of_vmap(f):
    def run(x):
        x = x.clone().requires_grad_()
        return torch.autograd.grad(torch.vmap(f, in_dims=1)(x).sin().sum(), x)

    return run


TRANSFORMS = {
    "vmap": lambda f: torch.vmap(f, in_dims=1),
    "vmap of grad": lambda f: torch.vmap(torch.func.grad(f), in_dims=2),
    "grad of vmap": lambda f: torch.func.grad(lambda x: torch.vmap(f)(x).sin().sum()),
    "backward of vmap": _backward_of_vmap,
    "vmap of jvp": _mapped_jvp,
    "hessian": torch.func.hessian,
    "jacfwd twice": lambda f: torch.func.jacfwd(torch.func.jacfwd(f)),
    "jacrev twice": lambda f: torch.func.jacrev(torch.func.jacrev(f)),
    "jacrev of jacfwd": lambda f: torch.func.jacrev(torch.func.jacfwd(f)),
}


@every_loss
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_torchs_own_solver(library, rng, loss, name):
    x = library.put(rng.standard_normal((3, 3, 3) if "vmap" in name else (3, 3)) / 2)
    # For its own eigenvectors, torch gives NaN in reverse mode over forward mode.
    own = TRANSFORMS["hessian" if name == "jacrev of jacfwd" else name]
    assert_close(TRANSFORMS[name](loss)(x), own(lambda x: loss(x, torch.linalg))(x))


@pytest.mark.parametrize("in_dims", [(0, None), (None, 1), (2, 0)])
def test_vmap_over_either_operand_of_a_pencil(library, rng, in_dims):
    a = library.put(pencils.hermitian(rng, (4, 3, 3), float))
    b = library.put(pencils.definite(rng, (4, 2, 3, 3), float))
    pairs = list(zip((a, b), in_dims, strict=True))
    mapped = [x[0] if dim is None else x.movedim(0, dim) for x, dim in pairs]
    expected = [
        xlinalg.eigvalsh(*(x[0 if dim is None else k] for x, dim in pairs)) for k in range(4)
    ]
    assert_close(torch.vmap(xlinalg.eigvalsh, in_dims)(*mapped), torch.stack(expected))


def test_vmap_does_not_take_its_own_axis_for_rows(library):
    with pytest.raises(ValueError, match="square"):
        torch.vmap(xlinalg.eigvalsh)(library.put(np.eye(3)))


def test_subset_by_value_is_differentiated(library, rng):
    a = library.put(losses.with_spectrum(rng, [1, 2, 2, 4], float, batch=(2,))).requires_grad_()
    w, v = xlinalg.eigh(a, subset_by_value=(1.5, 3))
    assert_close(torch.autograd.grad(w.sum(), a)[0], v @ v.mT)


@every_loss
def test_checkpointing(library, rng, loss):
    x = library.put(rng.standard_normal((3, 3))).requires_grad_()
    saved = torch.utils.checkpoint.checkpoint(loss, x, use_reentrant=False)
    assert_close(torch.autograd.grad(saved, x), torch.autograd.grad(loss(x), x))


def test_second_derivative_of_funmh_for_its_parameters_and_at_a_repeated_eigenvalue(library, rng):
    x = library.put(rng.standard_normal((3, 3)) / 2).requires_grad_()
    rate = library.put(0.7).requires_grad_()
    assert torch.autograd.gradgradcheck(
        lambda x, rate: xlinalg.funmh(x + x.mT, lambda w: (rate * w).exp()),
        (x, rate),
        fast_mode=True,
    )
    hessian = torch.autograd.functional.hessian(through_funmh, library.put(np.eye(2)))
    assert hessian.isnan().all()


def test_funmh_may_be_changed_in_place(library):
    a = library.put(np.eye(2)[None]).requires_grad_()
    xlinalg.funmh(a, torch.log).mul_(3).sum().backward()
    assert_close(a.grad, torch.full_like(a, 3))


@pytest.fixture(params=["autocast", "medium"])
def rounded_products(request, library):
    """Settings under which torch's products lose precision."""
    if request.param == "autocast":
        with torch.autocast(library.device, torch.bfloat16):
            yield
    else:
        torch.set_float32_matmul_precision("medium")
        yield
        torch.set_float32_matmul_precision("highest")


@pytest.mark.usefixtures("rounded_products")
def test_settings_for_fast_products_cost_no_accuracy(library, rng):
    a, weights = pencils.definite(rng, (2, 8, 32, 32), np.float32)

    def loss(a, weights):
        return (xlinalg.funmh(a, torch.log) * weights).sum()

    expected = library.gradient(loss, a.astype(float), weights.astype(float))
    for pair in zip(library.gradient(loss, a, weights), expected, strict=True):
        assert losses.relative_error(*pair).max() < 2e-5
