"""Multishift QR, which takes Hessenberg matrices above order 32 to Schur form."""

from __future__ import annotations

from xlinalg._backends.gpu.schedule import Address, Module, Schedule, defines_of
from xlinalg._stages.general import General


def reduce_to_schur(schedule: Schedule[General], values: Address) -> None:
    """`values` gets the eigenvalues."""
    job = schedule.job
    dtype, chain = job.dtype, job.tuning.chain
    defines = defines_of(chain) | {
        "WINDOW_STRIDE": chain.window_stride(dtype),
        "HAS_HELPERS": job.tuning.crew > 1 and not chain.has_frame,
        "SHARED_BYTES": chain.shared_bytes(dtype),
        "JOB_BYTES": chain.job_bytes(dtype),
        "HAS_FRAME": chain.has_frame,
    }
    schedule.launch(
        Module("general_schur", dtype, defines),
        (job.batch, job.tuning.crew),
        chain.threads,
        *(*job.head, job.z, job.scratch, job.scratch_stride, job.scaled_values, values, job.status),
        *(job.tuning.postponed_rows, *job.tuning.deflation),
        entry="iterate_to_schur",
        shared_bytes=chain.shared_bytes(dtype),
    )
