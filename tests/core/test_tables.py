"""The rules that hold the layout together."""

import re
from pathlib import Path

import numpy as np
import pytest

import xlinalg
from xlinalg._backends.gpu import source
from xlinalg._core.call import DECOMPOSITIONS
from xlinalg._core.status import Status

PACKAGE = Path(xlinalg.__file__).parent


def test_kernel_files_have_distinct_names():
    assert len(source.kernel_paths()) == len(list(PACKAGE.rglob("*.cuh")))


def test_the_kernels_statuses_are_pythons():
    text = (PACKAGE / source.kernel_paths()["status"]).read_text()
    found = {name.upper(): int(value) for name, value in re.findall(r"k(\w+) = (\d+)", text)}
    assert found == {status.name.replace("_", ""): status.value for status in Status}


def test_only_a_program_launches():
    launching = [p.name for p in PACKAGE.rglob("*.py") if "device.kernel(" in p.read_text()]
    assert launching == ["schedule.py"]


@pytest.mark.parametrize(
    "name", [m.name for m in DECOMPOSITIONS["eigh"].methods if m.route == "lapack"]
)
def test_a_method_of_lapack_can_be_forced(name):
    report = xlinalg.explain(xlinalg.eigh, np.eye(3), route=name)
    assert (report.route, report.method) == ("lapack", name)
