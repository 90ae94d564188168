"""`tox -e spills`: the check of emulator/spills.py on the modules that an H100 can be given."""

import pytest

from tests import emulator
from tests.emulator import nvrtc, spills
from tests.support.instantiations import covering_calls


@pytest.mark.parametrize(
    "spec",
    [
        spec
        for dtype in "fdFD"
        for specs in covering_calls(emulator.H100, dtype).values()
        for spec in specs
    ],
    ids=lambda spec: f"{spec.file}-{spec.dtype}",
)
def test_no_spill_is_reloaded_before_it_is_stored(spec):
    assert not spills.unstored_in_module(*nvrtc.compile_module(spec))
