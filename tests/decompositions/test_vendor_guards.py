"""The guards around the vendor's solvers, tried with a stand-in that shows each fault on demand."""

import functools

import numpy as np
import pytest

import xlinalg
from tests.support import accuracy, hipsolver, matrices

N = 40


def on_stand_in(function, a, **options):
    route = "vendor_hermitian" if function.__name__.endswith("h") else "vendor_general"
    return hipsolver.emulated_target().call(function, a, route=route, **options)


def watched(**hooks):
    return hipsolver.stand_in(True).watched(**hooks)


def solves(events):
    """How many matrices each call of a solver was given."""
    return [len(event.info) for event in events if event.a is not None]


def once(fault):
    faults = [fault]
    return lambda event: faults.pop()(event) if faults else None


def spoil_vectors(event):
    event.vectors[0, 3, 5] += 1e-9


def spoil_info(event):
    event.info[0] = 2


def spoil_values(event):
    event.values[0, 4] = np.nan


def inputs_to_library(function, a, after=lambda event: None, **options):
    seen = []

    def record(event):
        if event.a is not None:
            seen.extend(event.a.copy())

    with watched(before=record, after=after):
        on_stand_in(function, a, **options)
    return np.array(seen)


@pytest.fixture
def hermitian(rng):
    return matrices.hermitian_part(matrices.gaussian(rng, (3, N, N), "complex128"))


@pytest.mark.parametrize("error", [0.4, 6 * N * np.finfo(float).eps, np.nan])
def test_vectors_that_are_not_orthogonal_are_solved_again(hermitian, error):
    def lean(event):
        event.vectors[1, :, 7] += error * event.vectors[1, :, 30]

    with watched(after=once(lean)) as events:
        accuracy.assert_eigh(hermitian, *on_stand_in(xlinalg.eigh, hermitian))
    assert solves(events) == [3, 1]


def test_small_errors_that_add_up_in_one_vector_are_found(hermitian, rng):
    def blur(event):
        vectors = event.vectors[2]
        vectors[:, 0] += vectors @ rng.choice([-6, 6], N) * np.finfo(float).eps

    with watched(after=once(blur)) as events:
        accuracy.assert_eigh(hermitian, *on_stand_in(xlinalg.eigh, hermitian))
    assert solves(events) == [3, 1]


def test_values_out_of_order_are_sorted_with_their_vectors(hermitian, rng):
    def shuffle(event):
        order = rng.permutation(N)
        event.values[:], event.vectors[:] = event.values[:, order], event.vectors[:, :, order]

    hermitian[0] = np.diag(np.arange(N) // 4)
    with watched(after=shuffle) as events:
        accuracy.assert_eigh(hermitian, *on_stand_in(xlinalg.eigh, hermitian))
    assert solves(events) == [3]


def test_a_repeated_solve_gets_a_matrix_of_full_rank(dtype):
    ones = np.ones((N, N), dtype)
    seen = inputs_to_library(xlinalg.eigh, ones, after=once(spoil_info))
    ranks = [np.linalg.matrix_rank(a.astype(complex) - ones, hermitian=True) for a in seen]
    assert ranks == [0, N]


def test_the_library_is_kept_from_squares_that_underflow(dtype, rng):
    tiny, eps = np.finfo(dtype).tiny, np.finfo(dtype).eps
    a = matrices.hermitian_families(rng, N, dtype)["nearly_diagonal"]
    (seen,) = inputs_to_library(xlinalg.eigvalsh, a)
    assert (np.abs(np.tril(seen, -1)[:, :-1]).max(axis=0) ** 2 > tiny / eps).mean() > 0.9
    assert np.abs(seen - a).max() < 2 * eps**2


@pytest.mark.parametrize("n", [3, 5, 26, N])
def test_values_beside_tiny_columns(dtype, n, rng):
    """Columns that are tiny from the start, or that become so while a block of ones is reduced."""
    x = matrices.hermitian_part(matrices.gaussian(rng, (n, n), dtype))
    sizes = np.sqrt(np.finfo(dtype).tiny) * 4.0 ** np.arange(-6, 6)
    ones_among_identity = [np.where(np.outer(k, k), 1, np.eye(n)) for k in rng.random((8, n)) < 0.8]
    a = np.stack([*(np.eye(n) + size * x for size in sizes), *ones_among_identity]).astype(dtype)
    target = hipsolver.vendor_target()
    accuracy.assert_eigvalsh(a, target.call(xlinalg.eigvalsh, a, route="vendor_hermitian"))
    accuracy.assert_eigh(a, *target.call(xlinalg.eigh, a, route="vendor_hermitian"))


def test_sound_results_are_not_solved_again(dtype, rng):
    a = np.stack(list(matrices.hermitian_families(rng, N, dtype).values()))
    with watched() as events:
        on_stand_in(xlinalg.eigh, a)
        on_stand_in(xlinalg.eig, a[:4])
    assert solves(events) == [len(a), 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (xlinalg.eigh, spoil_vectors),
        (xlinalg.eig, spoil_vectors),
        (xlinalg.eigvalsh, spoil_info),
        (xlinalg.eigvals, spoil_info),
        (xlinalg.eigvalsh, spoil_values),
        (xlinalg.eigvals, spoil_values),
    ],
)
def test_a_fault_that_stays_is_a_failure(hermitian, function, fault):
    with watched(after=fault) as events:
        with pytest.raises(xlinalg.LinAlgError, match="converge"):
            on_stand_in(function, hermitian[0])
        assert solves(events) == [1, 1, 1]
        results = on_stand_in(function, hermitian[0], errors="nan")
    assert all(np.isnan(result).all() for result in results)


@pytest.mark.parametrize("fault", [spoil_vectors, spoil_info])
def test_a_general_matrix_is_solved_again_alone(fault, rng):
    a = matrices.gaussian(rng, (3, N, N), "float64")
    with watched(after=once(fault)) as events:
        accuracy.assert_eig(a, *on_stand_in(xlinalg.eig, a))
    assert solves(events) == [1, 1, 1, 1]


@pytest.mark.parametrize("function", [xlinalg.eigh, xlinalg.eig])
def test_the_library_sees_only_finite_entries_near_one(function, rng):
    a = matrices.hermitian_part(matrices.gaussian(rng, (4, 6, 6), "float32"))
    a[0] *= 1e30
    a[1] *= 1e-30
    a[2, 4, 1], a[3, 2, 2] = np.nan, np.inf
    peaks = np.sort(np.abs(inputs_to_library(function, a, errors="nan")).max(axis=(1, 2)))
    assert (peaks[:2] < 1e-13).all()
    assert ((peaks[2:] > 0.25) & (peaks[2:] < 8)).all()


@pytest.mark.parametrize("balance", [True, False])
def test_xgeev_never_sees_a_cyclic_permutation(dtype, balance):
    n = 259
    cyclic = np.roll(np.eye(n, dtype=dtype), 1, axis=0)
    (seen,) = inputs_to_library(xlinalg.eigvals, cyclic, balance=balance)
    assert np.count_nonzero(seen) == n * n
    # The Hessenberg form comes from the first axis's weights in the eigenvectors, all 1/n before.
    weights = n * np.abs(np.linalg.eig(seen).eigenvectors[0]) ** 2
    assert weights.std() > 0.5


@pytest.fixture
def solve_general():
    return functools.partial(hipsolver.vendor_target().call, route="vendor_general")


def test_isolated_eigenvalues_stay_exact(solve_general, dtype, rng):
    """Mixing them too would scatter a Jordan block's over a circle."""
    a = np.triu(matrices.gaussian(rng, (N, N), dtype), 1) + 3 * np.eye(N, dtype=dtype)
    a[10:20, 10:20] = np.roll(np.eye(10), 1, axis=0)
    order = rng.permutation(N)
    a = a[order][:, order]
    w, v = solve_general(xlinalg.eig, a)
    accuracy.assert_eig(a, w, v)
    assert (w == 3).sum() == N - 10


def test_balancing_comes_before_mixing(solve_general, rng):
    symmetric = matrices.hermitian_part(matrices.gaussian(rng, (N, N), "float64"))
    grades = 2.0 ** np.arange(0, 2 * N, 2)
    w = solve_general(xlinalg.eigvals, grades[:, None] * symmetric / grades)
    np.testing.assert_allclose(np.sort_complex(w), np.linalg.eigvalsh(symmetric), atol=1e-12)


def test_vectors_that_balancing_ruins_are_solved_without_it(solve_general):
    a = np.diag(np.arange(1.0, 5)) + np.eye(4, k=1)
    a[3, 0] = 1e-40
    accuracy.assert_eig(a, *solve_general(xlinalg.eig, a), balance=False)


def test_a_pair_whose_imaginary_part_underflows_stays_a_pair(solve_general, rng):
    a = (np.eye(N) + 1e-7 * rng.standard_normal((N, N))).astype("float32") * np.float32(1e-35)
    accuracy.assert_conjugate_pairs(*solve_general(xlinalg.eig, a))


@pytest.mark.parametrize("function", [xlinalg.eigh, xlinalg.eigvalsh])
def test_subset(hermitian, function):
    results = hipsolver.vendor_target().call(
        function, hermitian, subset_by_index=(5, 8), route="vendor_hermitian"
    )
    if function is xlinalg.eigh:
        accuracy.assert_eigh(hermitian, *results)
        results = results[0]
    accuracy.assert_eigvalsh(hermitian, results, slice(5, 9))


def test_left_vectors_are_refused(solve_general):
    with pytest.raises(ValueError, match="no left eigenvectors"):
        solve_general(xlinalg.eig, np.eye(N), left=True)
