"""`show_config`: what is installed, and what can solve."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import sys
from collections.abc import Iterator
from typing import Any

import threadpoolctl

from xlinalg._backends.cpu.simd.builds import BUILDS, load
from xlinalg._backends.gpu.cupy_device import CupyGpu, find_gpus
from xlinalg._backends.gpu.device import Gpu
from xlinalg._backends.gpu.recording import launcher
from xlinalg._backends.gpu.vendor import describe_library
from xlinalg._core.call import DECOMPOSITIONS, Call, describe
from xlinalg._engine import plans, routing
from xlinalg._reports.tables import Report, Table, format_bytes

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
        Table("Routes", list(_routes(gpus))),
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
    for build in BUILDS:
        module = load(build.name)
        yield f"{build.name} CPU kernels", module if isinstance(module, str) else "loaded"
    if gpus:
        yield from _gpu_libraries(gpus[0])


def _gpu_libraries(gpu: Gpu) -> Iterator[tuple[str, str]]:
    if isinstance(gpu, CupyGpu):
        runtime = gpu.xp.cuda.runtime
        versions = [runtime.runtimeGetVersion(), runtime.driverGetVersion()]
        if gpu.facts.platform == "cuda":
            versions = [f"{number // 1000}.{number % 1000 // 10}" for number in versions]
        yield gpu.facts.platform, "runtime {}, driver {}".format(*versions)
        if gpu.facts.platform == "cuda":
            yield "GPU launcher", module if isinstance(module := launcher(), str) else "loaded"
    yield "GPU solver", describe_library(gpu)


def _routes(gpus: list[Any]) -> Iterator[tuple[str, str]]:
    """Each is probed with a plain call of the first decomposition that has it."""
    probes: dict[str, Call] = {}
    on_gpu = {}
    for row in DECOMPOSITIONS.values():
        options = row.options(
            *[True] * (len(row.options._fields) - len(row.options._field_defaults))
        )
        for method in row.methods if row.functions else ():
            needed = options._replace(**dict.fromkeys(method.needed_options, True))
            probes.setdefault(method.route, Call(row.name, needed, route=method.route))
            on_gpu[method.route] = method.on_gpu
    for route in sorted(probes, key=lambda route: not on_gpu[route]):
        devices = {gpu.label: gpu for gpu in gpus} if on_gpu[route] else {"cpu": None}
        yield route, _availability(probes[route], devices)


def _availability(call: Call, devices: dict[str, Any]) -> str:
    if not devices:
        return "unavailable: needs a GPU"
    refusals = {label: _refusal_of_all(call, device) for label, device in devices.items()}
    able = [label for label, refusal in refusals.items() if refusal is None]
    if able:
        return f"available on {', '.join(able)}"
    return f"unavailable: {next(iter(refusals.values()))}"


def _refusal_of_all(call: Call, device: Gpu | None) -> str | None:
    """None if some method of the call's route takes it at some order."""
    tasks = [
        describe(call._replace(route=None), ((n, n),), ("float64",)).task for n in _PROBED_ORDERS
    ]
    refusals = [routing.refusal(m, device, t) for m in routing.candidates(call) for t in tasks]
    return None if None in refusals else refusals[1]
