import json

import numpy as np
import pytest

from benchmarks import cells
from benchmarks.__main__ import main
from benchmarks.harness import gaussian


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
    assert cells.check(call, a, result) < 20
    (result[0] if isinstance(result, tuple) else result)[37, 2] += 1e-9
    with pytest.raises(ArithmeticError):
        cells.check(call, a, result)
