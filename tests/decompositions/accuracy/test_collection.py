"""Public test matrices and real workloads, from the folder that XLINALG_TEST_MATRICES names."""

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, forms, matrices, matrix_functions, targets

pytestmark = pytest.mark.slow
precisions = pytest.mark.parametrize("precision", ["single", "double"])


def fitting(name, route, precision):
    """The collection's matrices that the route serves in reasonable time, in that precision."""
    if not (route.serves(4) or route.serves(8) or route.serves(40)):
        pytest.skip("the route cannot run here")
    largest = 40 if route.is_emulated else 2100 if route.method.on_gpu else 500
    for key, a in matrices.collection(name).items():
        sizes = np.abs(a[a != 0])
        if len(a) > largest or not route.serves(len(a)):
            continue
        if precision == "double":
            yield key, a.astype(np.result_type(a, np.float64))
        elif ((sizes >= 1e-30) & (sizes <= 1e30)).all():
            yield key, a.astype(np.complex64 if a.dtype.kind == "c" else np.float32)


def check_all(named_matrices, check):
    failures, count = [], 0
    for key, a in named_matrices:
        count += 1
        try:
            check(a)
        except (AssertionError, xlinalg.LinAlgError) as error:
            failures.append(f"{key}: {error}")
    assert count
    assert not failures


@precisions
def test_hermitian(hermitian_route, precision):
    def check(a):
        accuracy.assert_eigh(a, *hermitian_route(xlinalg.eigh, a))
        accuracy.assert_eigvalsh(a, hermitian_route(xlinalg.eigvalsh, a))

    check_all(fitting("hermitian", hermitian_route, precision), check)


@precisions
@pytest.mark.parametrize("balance", [True, False])
def test_general(general_route, precision, balance):
    def check(a):
        accuracy.assert_eig(a, *general_route(xlinalg.eig, a, balance=balance), balance=balance)

    check_all(fitting("general", general_route, precision), check)


@precisions
def test_schur(schur_route, precision):
    check_all(
        fitting("general", schur_route, precision),
        lambda a: forms.assert_schur(a, *schur_route(xlinalg.schur, a)),
    )


def check_function(name, route, precision):
    def check(given):
        a = matrix_functions.tamed(name, given)
        matrix_functions.assert_accurate(name, a, route(getattr(xlinalg, name), a))

    check_all(fitting("general", route, precision), check)


@precisions
def test_sqrtm(sqrtm_route, precision):
    check_function("sqrtm", sqrtm_route, precision)


@precisions
def test_logm(logm_route, precision):
    check_function("logm", logm_route, precision)


@precisions
def test_expm(expm_route, precision):
    check_function("expm", expm_route, precision)


def silicon_hamiltonians(side):
    model = matrices.collection("wannier_silicon")
    k = np.indices((side,) * 3).reshape(3, -1).T / side
    phases = np.exp(2j * np.pi * k @ model["R"].T) / model["degeneracy"]
    return matrices.hermitian_part(np.tensordot(phases, model["H"], 1))


WORKLOADS = {
    "bunny": lambda whole: matrices.collection("bunny_covariances")["covariances"],
    "diffusion": lambda whole: matrices.collection("dti_tensors")["tensors"],
    "silicon": lambda whole: silicon_hamiltonians(100 if whole else 6),
}


@pytest.mark.parametrize("workload", WORKLOADS)
def test_workload(target, workload):
    a = WORKLOADS[workload](target.is_real_gpu)
    accuracy.assert_eigh(a, *target.call(xlinalg.eigh, a))


def solve_tensor_on_own_kernels(function, a):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this torch has no GPU support")
    tensor = torch.asarray(a, device=targets.real_gpu().device.label)
    assert xlinalg.explain(function, tensor).route.startswith("small_")
    return [result.cpu().numpy() for result in function(tensor)]


@pytest.mark.gpu
@pytest.mark.parametrize("workload", WORKLOADS)
def test_workload_in_torch(workload):
    a = WORKLOADS[workload](True)
    accuracy.assert_eigh(a, *solve_tensor_on_own_kernels(xlinalg.eigh, a))


@pytest.mark.gpu
def test_lapack_matrices_in_torch():
    collection = matrices.collection("general").items()
    check_all(
        ((key, a) for key, a in collection if key.startswith("lapack_") and len(a) <= 32),
        lambda a: accuracy.assert_eig(a, *solve_tensor_on_own_kernels(xlinalg.eig, a)),
    )
