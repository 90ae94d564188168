import subprocess
import sys

import xlinalg
from xlinalg import __main__ as command


def test_public_names():
    assert xlinalg.__all__ == [
        "EigResult",
        "EighResult",
        "FallbackWarning",
        "LinAlgError",
        "SVDResult",
        "accelerate",
        "eig",
        "eigh",
        "eigvals",
        "eigvalsh",
        "explain",
        "expm",
        "foreach",
        "funm",
        "funmh",
        "hessenberg",
        "logm",
        "pinv",
        "polar",
        "schur",
        "show_config",
        "sqrtm",
        "svd",
        "svdvals",
    ]


def test_a_numpy_call_loads_no_other_array_library():
    script = (
        "import sys, xlinalg; xlinalg.eigh([[1.0]]);"
        "print(*{'cupy', 'torch', 'jax', 'dask'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == []


def test_the_command_solves_on_the_host(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["xlinalg"])
    assert command.main() == 0
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert ["cpu", "eigh"] in rows
    assert ["cpu", "eig"] in rows


def test_the_command_fails_on_a_wrong_answer(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["xlinalg"])
    monkeypatch.setattr(xlinalg, "eig", xlinalg.eigh)
    assert command.main() == 1
    assert "fault" in capsys.readouterr().err
