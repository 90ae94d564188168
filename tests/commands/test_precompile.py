import itertools
import sys

import pytest

import xlinalg
from tests.support.calls import layout_of
from tests.support.mock_cupy import launch, mock_gpu
from xlinalg import __main__ as command
from xlinalg._backends.gpu import link


def precompile(monkeypatch, arguments):
    monkeypatch.setattr(sys, "argv", ["xlinalg", "precompile", *arguments.split()])
    return command.main()


def test_the_chosen_calls_then_compile_nothing(monkeypatch, capsys):
    sources = []
    gpu = mock_gpu(monkeypatch, sources.append)
    monkeypatch.setattr(link, "link_to", lambda index: gpu)
    assert precompile(monkeypatch, "--functions eigh eig --dtypes complex64 --orders 4-5 200") == 0
    count, shown = len(sources), capsys.readouterr()
    assert f"{count}/{count}" in shown.err
    assert f"{count} modules are ready for H100" in shown.out
    for function, n, batch in itertools.product(
        (xlinalg.eigh, xlinalg.eig), (4, 5, 200), (1, 7, 100, 133, 5000)
    ):
        launch(gpu.device, layout_of(function, "F", n, batch))
    assert len(sources) == count
    launch(gpu.device, layout_of(xlinalg.eigh, "d", 5, 1))
    assert len(sources) > count


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--orders 8-4", "such as 2-32"),
        ("--orders 0", "such as 2-32"),
        ("--functions qr", "invalid choice"),
        ("--gpu 99", "CuPy|does not exist"),
    ],
)
def test_a_wrong_command_says_why(monkeypatch, capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        precompile(monkeypatch, arguments)
    told = capsys.readouterr().err
    assert any(part in told for part in message.split("|"))


@pytest.mark.parametrize(
    "name", ["schur", "hessenberg", "svd", "svdvals", "polar", "pinv", "sqrtm", "logm", "expm"]
)
def test_every_other_function_is_covered(monkeypatch, name):
    sources = []
    gpu = mock_gpu(monkeypatch, sources.append)
    monkeypatch.setattr(link, "link_to", lambda index: gpu)
    precompile(monkeypatch, f"--functions {name} --dtypes float32 --orders 6 --stacks 50")
    count = len(sources)
    launch(gpu.device, layout_of(getattr(xlinalg, name), "f", 6, 50))
    assert len(sources) == count > 0
