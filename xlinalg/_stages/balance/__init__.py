"""Screens, scales and balances general matrices above order 32."""

from __future__ import annotations

import enum

from xlinalg._backends.gpu.device import blocks_for
from xlinalg._backends.gpu.schedule import Argument, Module, Schedule
from xlinalg._stages.general import RECORD_BYTES, TEAM_BYTES, General
from xlinalg._stages.general.tuning import TILE

_SURVEY_THREADS = 512
_SURVEY_BYTES = TEAM_BYTES + 16 * _SURVEY_THREADS


class Balancing(enum.IntEnum):
    """strip_report.cuh holds the same values."""

    NONE = 0
    PERMUTE = 1
    PERMUTE_AND_EQUALIZE = 2


def balance(
    schedule: Schedule[General], balancing: Balancing, *, only_harmed: bool = False
) -> None:
    job, threads = schedule.job, schedule.job.tuning.panels.threads
    strips = _survey(schedule, balancing) if job.tuning.is_surveyed and not only_harmed else 0
    defines = {
        "THREADS": threads,
        "RECORD_BYTES": RECORD_BYTES,
        "IS_SURVEYED": job.tuning.is_surveyed,
    }
    schedule.launch(
        Module("general_balance", job.dtype, defines),
        job.batch,
        threads,
        *(*job.head, job.z, job.matrices, job.orders, int(balancing), int(only_harmed), job.status),
        *(job.scratch, job.scratch_stride, strips),
        entry="balance_input",
        shared_bytes=TEAM_BYTES,
    )


def _survey(schedule: Schedule[General], balancing: Balancing) -> int:
    """Returns the number of strips."""
    job, strips = schedule.job, blocks_for(schedule.job.n, TILE)
    defines = {"THREADS": _SURVEY_THREADS, "SHARED_BYTES": _SURVEY_BYTES}
    entries: dict[str, tuple[Argument, ...]] = {
        "find_peaks": (),
        "survey_strips": (job.tuning.padded, job.h, job.z, int(balancing)),
    }
    for entry, more in entries.items():
        schedule.launch(
            Module("general_survey", job.dtype, defines),
            (job.batch, strips),
            _SURVEY_THREADS,
            *(job.matrices, job.n, job.scratch, job.scratch_stride, *more),
            entry=entry,
            shared_bytes=_SURVEY_BYTES,
        )
    return strips
