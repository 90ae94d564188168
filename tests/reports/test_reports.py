import html.parser
import re
import sys
import types

import numpy as np
import pytest

import xlinalg
from tests.support.calls import watch_chunks
from tests.support.general_pencils import too_large_for_the_gpu
from tests.support.link import EmulatedLink
from xlinalg._backends.gpu import link
from xlinalg._backends.gpu.vendor import describe_library
from xlinalg._core.call import DECOMPOSITIONS
from xlinalg._reports import configuration
from xlinalg._reports.tables import Report, Table, format_bytes


def cells(report):
    found, parser = [], html.parser.HTMLParser()
    parser.handle_data = found.append
    parser.feed(report._repr_html_())
    return [text for text in found if text.strip()]


def words(report):
    return " ".join(str(report).split())


def test_text_is_aligned_and_wrapped_and_html_is_escaped():
    report = Report(Table("T", [("a", "n <= 32"), ("long", "word " * 30)]), Table("Empty", []))
    title, first, second, wrapped = str(report).splitlines()
    assert (title, first) == ("T", "  a     n <= 32")
    assert len(second) <= 100
    assert wrapped.startswith("        word")
    assert "n &lt;= 32" in report._repr_html_()
    assert cells(report) == ["T", "a", "n <= 32", "long", "word " * 30]


@pytest.mark.parametrize(
    ("size", "text"), [(0, "0 B"), (999, "999 B"), (999_900, "1 MB"), (25e14, "2,500.0 TB")]
)
def test_sizes(size, text):
    assert format_bytes(size) == text


@pytest.mark.parametrize("function", [xlinalg.eig, xlinalg.eigvals, xlinalg.eigh, xlinalg.eigvalsh])
def test_explain_accounts_for_every_route_and_solves_nothing(target, function, monkeypatch):
    watch_chunks(monkeypatch, lambda task: pytest.fail("it solved"))
    report = xlinalg.explain(function, target.put(np.zeros((1000, 3, 3), np.float32)))
    kind = "hermitian" if function.__name__.endswith("h") else "general"
    assert report.route == ("simd" if target.device is None else f"small_{kind}")
    shown = cells(report)
    assert shown[0] == f"{function.__name__} of 1,000 matrices of 3 x 3 in float32"
    verdicts = shown[shown.index("Methods") + 1 :]
    assert verdicts[::2] == [
        m.name for m in DECOMPOSITIONS["eigh" if kind == "hermitian" else "eig"].methods
    ]
    chosen = [
        name for name, why in zip(verdicts[::2], verdicts[1::2], strict=True) if "CHOSEN" in why
    ]
    assert chosen == [report.method]
    assert all(text in words(report) for text in shown)


@pytest.fixture
def gpu(kernels, monkeypatch):
    if not kernels.is_real_gpu:
        monkeypatch.setattr(link, "link_to", lambda index: EmulatedLink(kernels.device))
    return kernels


def test_explain_follows_device(gpu):
    huge = np.broadcast_to(0.0, (10**9, 8, 8))
    streamed = xlinalg.explain(xlinalg.eigh, huge, device="cuda")
    assert streamed.route == "small_hermitian"
    assert "streamed from the host" in words(streamed)
    assert "under way at once" in words(streamed)
    assert "576 GB" in words(streamed)

    a = gpu.put(np.eye(3))
    assert "copied there and back" in words(xlinalg.explain(xlinalg.eigh, a, device="cpu"))
    with too_large_for_the_gpu():
        fallback = xlinalg.explain(xlinalg.eig, a, a)
    assert fallback.route == "lapack"
    assert "FallbackWarning" in words(fallback)


def test_explain_of_funmh_is_that_of_its_decomposition(gpu):
    report = xlinalg.explain(xlinalg.funmh, np.eye(3), np.exp, device="cuda")
    assert report.route == "small_hermitian"


def test_explain_refuses_what_the_call_would():
    with pytest.raises(ValueError, match="needs a GPU array"):
        xlinalg.explain(xlinalg.eigh, np.eye(3), route="small_hermitian")
    with pytest.raises(TypeError, match="expected xlinalg's"):
        xlinalg.explain(np.linalg.eigh, np.eye(3))
    assert "of 0 matrices" in str(xlinalg.explain(xlinalg.eigh, np.empty((0, 3, 3))))


def test_show_config_with_a_gpu(kernels, monkeypatch, capsys):
    monkeypatch.setattr(configuration, "find_gpus", lambda: ([kernels.device], None))
    xlinalg.show_config()
    text = words(capsys.readouterr().out)
    assert f"xlinalg {xlinalg.__version__} " in text
    assert f"numpy {np.__version__} " in text
    assert kernels.device.facts.name in text
    assert describe_library(kernels.device) in text
    assert f"small_general available on {kernels.device.label}" in text
    assert f"qz available on {kernels.device.label}" in text


def test_show_config_without_cupy_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    xlinalg.show_config()
    text = words(capsys.readouterr().out)
    assert "cupy not installed" in text
    assert re.search(r"pip install .?cupy-cuda13x", text)
    assert "small_general unavailable" in text
    assert "lapack available" in text
    assert "simd available" in text
    assert "baseline CPU kernels loaded" in text


def test_show_config_in_a_notebook_displays_html(monkeypatch, capsys):
    shown, shell = [], types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=shown.append))
    xlinalg.show_config()
    assert not capsys.readouterr().out
    assert {"Versions", "Devices", "Routes"} <= set(cells(shown[0]))
