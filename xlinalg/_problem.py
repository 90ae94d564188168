"""Pickled errors of version 1 name their statuses by this module."""

from xlinalg._core.status import Status

__all__ = ["Status"]
