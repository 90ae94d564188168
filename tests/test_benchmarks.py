import json

import numpy as np
import pytest

import xlinalg
from benchmarks import checks, suite_functions, suite_funm, suite_pencils
from benchmarks.__main__ import main
from benchmarks.harness import Selection, gaussian


def test_a_chosen_cell_is_written_as_json_and_plotted(tmp_path, capsys):
    cell = ["--call", "eigh", "--shape", "500x32", "--dtype", "float32"]
    main(["cpu", *cell, "--output", str(tmp_path)])
    (row,) = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert (row["call"], row["batch"], row["n"], row["dtype"]) == ("eigh", 500, 32, "float32")
    assert row["ratio"] == min(row["peers"].values()) / row["ours"]
    assert "<svg" in (tmp_path / "results.svg").read_text()
    assert "500 x 32" in capsys.readouterr().out


@pytest.mark.parametrize("arguments", [["nonesuch"], ["cpu", "--shape", "7x7"]])
def test_an_empty_selection_is_an_error(arguments, tmp_path):
    with pytest.raises(SystemExit, match="2"):
        main([*arguments, "--output", str(tmp_path)])


@pytest.mark.parametrize("call", ["eigh", "eigvalsh", "eig", "eigvals"])
def test_one_wrong_eigenvalue_in_a_stack_is_caught(call):
    a = gaussian(np, 50, 8, "complex128", hermitian=call.endswith("h"))
    result = getattr(np.linalg, call)(a)
    assert checks.check(call, a, result) < 20
    (result[0] if isinstance(result, tuple) else result)[37, 2] += 1e-9
    with pytest.raises(ArithmeticError):
        checks.check(call, a, result)


@pytest.mark.parametrize("call", ["eigvalsh", "eigvals"])
def test_wrong_values_that_keep_the_trace_are_caught_in_single_precision(call):
    a = gaussian(np, 1, 300, "complex64", hermitian=call.endswith("h"))
    values = getattr(np.linalg, call)(a)
    assert checks.check(call, a, values) < 20
    values[0, 100:102] += [0.1, -0.1]
    with pytest.raises(ArithmeticError):
        checks.check(call, a, values)


def test_nan_in_the_last_piece_of_a_stack_is_caught(monkeypatch):
    monkeypatch.setattr(checks, "_PIECE_ENTRIES", 200)
    a = gaussian(np, 10, 8, "float64", hermitian=True)
    result = np.linalg.eigh(a)
    assert checks.check("eigh", a, result) < 20
    result.eigenvalues[-1, 0] = np.nan
    with pytest.raises(ArithmeticError):
        checks.check("eigh", a, result)


@pytest.mark.parametrize("name", suite_functions.NAMES)
def test_a_matrix_function_is_timed_only_if_it_is_right(name, monkeypatch):
    monkeypatch.setattr(suite_functions, "_SPIN_SECONDS", 0)
    selection = Selection((name,), ((1, 3),), ("float64",))
    (row,) = suite_functions.run(selection)
    assert row.notes["error"] < 100
    monkeypatch.setattr(suite_functions, "measure", lambda call, **_: (1, call() * (1 + 1e-11)))
    with pytest.raises(ArithmeticError):
        next(suite_functions.run(selection))


def test_one_wrong_entry_of_a_matrix_function_is_caught():
    a = gaussian(np, 10, 8, "float64", hermitian=False)
    v, square = np.linalg.eig(a).eigenvectors, a @ a
    assert suite_funm.check_square(a, v, square) < 20
    square[7, 2, 3] += 1e-9
    with pytest.raises(ArithmeticError):
        suite_funm.check_square(a, v, square)


def test_one_wrong_eigenvalue_of_a_pencil_is_caught():
    a, b = (gaussian(np, 50, 8, "float64", hermitian=False, seed=seed) for seed in (0, 1))
    b[3, 0] = 0
    values, vectors = xlinalg.eig(a, b)
    assert suite_pencils.check(a, b, values, vectors) < 20
    values[37, 2] += 1e-9
    with pytest.raises(ArithmeticError):
        suite_pencils.check(a, b, values, vectors)
