"""`schur` and `hessenberg` on a GPU, beside LAPACK on all the host's cores."""

import functools
import itertools
from collections.abc import Iterator

import xlinalg
from benchmarks import cores
from benchmarks.harness import DTYPES, Row, Selection, gaussian, measure
from tests.support import forms
from xlinalg._backends.gpu.cupy_device import find_gpus

SHAPES = {(8192, 32): 90, (512, 128): 90, (64, 512): 40}
CALLS = {"schur": {}, "schur, sorted": {"sort": "lhp"}, "hessenberg": {"calc_q": True}}
# The host takes seconds, so it gets a part of a long stack, and its time is scaled up.
_HOST_SHARE = 4


def run(selection: Selection) -> Iterator[Row]:
    if not (gpus := find_gpus()[0]):
        return
    xp = gpus[0].xp
    for (call, options), (batch, n), dtype in itertools.product(CALLS.items(), SHAPES, DTYPES):
        if not selection.wants(call, batch, n, dtype):
            continue
        name, a = call.partition(",")[0], gaussian(xp, batch, n, dtype, hermitian=False)
        solve = functools.partial(getattr(xlinalg, name), a, **options)
        ours, (form, basis, *_) = measure(solve, xp.cuda.Device().synchronize, seconds=0.04)
        error = float(forms.factor_error(a, form, basis).max())
        has_form = forms.is_schur if name == "schur" else forms.is_hessenberg
        if not (error <= 20 and has_form(form).all()):
            raise ArithmeticError(f"{call} of {a.shape} {dtype} is wrong: error {error}")
        on_host = cores.prepare(name, a[: batch // _HOST_SHARE].get(), **options)
        host = _HOST_SHARE * min(measure(on_host, seconds=0, warm=True)[0] for _ in range(2))
        target = SHAPES[batch, n] if call == "schur" else None
        yield Row(
            call, batch, n, dtype, ours, {"LAPACK on all cores": host}, target, {"error": error}
        )
