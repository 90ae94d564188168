"""The second matrices of a stack of pencils."""

from __future__ import annotations

from typing import NamedTuple

from xlinalg._backends.gpu.schedule import Address


class Pencil(NamedTuple):
    b: Address
    count: int  # type: ignore[assignment]
    """One where the whole stack shares it."""
    type: int

    @property
    def shared(self) -> int:
        return int(self.count == 1)
