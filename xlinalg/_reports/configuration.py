"""`show_config`: what is installed, and what can solve."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import threadpoolctl

from xlinalg import _routes
from xlinalg._gpu.cupy_device import CupyGpu, find_gpus
from xlinalg._gpu.device import Gpu
from xlinalg._gpu.vendor import describe_library
from xlinalg._problem import Problem, Task
from xlinalg._reports.tables import Report, Table, format_bytes
from xlinalg._routes import Route
from xlinalg._solve import plans

_PACKAGES = ("numpy", "scipy", "array-api-compat", "threadpoolctl", "torch", "jax", "dask")
_PROBED_ORDERS = (2, 64, 1024)


def show_config() -> None:
    """Show the versions, the devices, the libraries found and missing, and the routes available.

    Prints text, or displays HTML tables in a notebook. Paste the output into a bug report.

    Examples
    --------
    >>> import xlinalg
    >>> xlinalg.show_config()
    Versions
      xlinalg ...
    """
    report = configuration()
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        importlib.import_module("IPython.display").display(report)
    else:
        print(report)


def configuration() -> Report:
    gpus, why_none = find_gpus()
    return Report(
        Table("Versions", list(_versions())),
        Table("Devices", list(_devices(gpus, why_none))),
        Table("Libraries", list(_libraries(gpus))),
        Table("Routes", [(route.name, _availability(route, gpus)) for route in _routes.ROUTES]),
    )


def _versions() -> Iterator[tuple[str, str]]:
    yield "xlinalg", sys.modules["xlinalg"].__version__
    yield "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    for package in _PACKAGES:
        try:
            yield package, importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            yield package, "not installed"
    # CuPy's distribution has a name for each toolkit. Looking for GPUs has imported it.
    yield "cupy", getattr(sys.modules.get("cupy"), "__version__", "not installed")


def _devices(gpus: list[Any], why_none: str | None) -> Iterator[tuple[str, str]]:
    yield "cpu", f"{plans.usable_cores()} cores"
    for gpu in gpus:
        facts = gpu.facts
        yield gpu.label, f"{facts.name}, {facts.architecture}, {format_bytes(facts.total_bytes)}"
    if why_none:
        yield "cuda", f"none: {' '.join(why_none.split())}"
    if os.environ.get("XLINALG_STRICT") == "1":
        yield "fallback", "forbidden by XLINALG_STRICT=1"


def _libraries(gpus: list[Any]) -> Iterator[tuple[str, str]]:
    importlib.import_module("scipy.linalg")  # threadpoolctl sees only what is loaded.
    for library in threadpoolctl.threadpool_info():
        if library["user_api"] == "blas":
            version = library["version"] or "of unknown version"
            yield "BLAS", f"{library['internal_api']} {version}, {library['num_threads']} threads"
    if gpus:
        yield from _gpu_libraries(gpus[0])


def _gpu_libraries(gpu: Gpu) -> Iterator[tuple[str, str]]:
    if isinstance(gpu, CupyGpu):
        runtime = gpu.xp.cuda.runtime
        versions = [runtime.runtimeGetVersion(), runtime.driverGetVersion()]
        if gpu.facts.platform == "cuda":
            versions = [f"{number // 1000}.{number % 1000 // 10}" for number in versions]
        yield gpu.facts.platform, "runtime {}, driver {}".format(*versions)
    yield "GPU solver", describe_library(gpu)


def _availability(route: Route, gpus: list[Any]) -> str:
    if not route.on_gpu:
        return "available on cpu"
    if not gpus:
        return "unavailable: needs a GPU"
    refusals = {gpu.label: _refusal_of_all(route, gpu) for gpu in gpus}
    able = [label for label, refusal in refusals.items() if refusal is None]
    return f"available on {', '.join(able)}" if able else f"unavailable: {refusals[gpus[0].label]}"


def _refusal_of_all(route: Route, gpu: Gpu) -> str | None:
    """None if the route takes a plain problem of some order."""
    problem = Problem(hermitian=route.matrices != "general", right=True)
    refusals = [route.refusal(gpu, Task(problem, np.dtype(float), n, 1)) for n in _PROBED_ORDERS]
    return None if None in refusals else refusals[1]
