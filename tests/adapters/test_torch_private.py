"""torch's private names stand in one file, and the lack of one is never silent."""

import importlib.util
import re
from pathlib import Path

import pytest

import xlinalg

torch = pytest.importorskip("torch")
from xlinalg._adapters.torch import private  # noqa: E402


def test_no_other_file_has_one():
    pattern = re.compile(r"\b(torch|forward_ad|tensor|node|compiler)\._\w|getattr\(torch\S* \"_")
    having = [
        p.name for p in Path(private.__file__).parent.glob("*.py") if pattern.search(p.read_text())
    ]
    assert having == ["private.py"]


def test_a_name_without_a_stand_in_is_asked_for(monkeypatch):
    monkeypatch.delattr(torch._C, "_len_torch_dispatch_stack")
    spec = importlib.util.find_spec(private.__name__)
    with pytest.raises(ImportError, match=r"needs torch._C._len_torch_dispatch_stack"):
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_without_the_flag_gives_no_zero_gradient(monkeypatch, strict):
    class Logarithm(torch.nn.Module):
        def forward(self, a):
            return xlinalg.funmh(a, torch.log)

    def export_and_differentiate():
        program = torch.export.export(Logarithm(), (torch.eye(2),), strict=strict).module()
        program(torch.eye(2, requires_grad=True)).sum().backward()

    monkeypatch.setattr(private, "_HAS_EXPORT_FLAG", False)
    # torch 2.11 refuses the strict export itself.
    with pytest.raises((NotImplementedError, AssertionError), match=r"no derivative|FakeTensor"):
        export_and_differentiate()
