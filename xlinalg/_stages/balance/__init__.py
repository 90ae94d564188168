"""Screens, scales and balances general matrices above order 32."""

from __future__ import annotations

import enum

from xlinalg._backends.gpu.schedule import Module, Schedule
from xlinalg._stages.general import RECORD_BYTES, TEAM_BYTES, General


class Balancing(enum.IntEnum):
    """general_balance.cuh holds the same values."""

    NONE = 0
    PERMUTE = 1
    PERMUTE_AND_EQUALIZE = 2


def balance(
    schedule: Schedule[General], balancing: Balancing, *, only_harmed: bool = False
) -> None:
    job, threads = schedule.job, schedule.job.tuning.panels.threads
    schedule.launch(
        Module("general_balance", job.dtype, {"THREADS": threads, "RECORD_BYTES": RECORD_BYTES}),
        job.batch,
        threads,
        *(*job.head, job.z, job.matrices, job.orders, int(balancing), int(only_harmed), job.status),
        entry="balance_input",
        shared_bytes=TEAM_BYTES,
    )
