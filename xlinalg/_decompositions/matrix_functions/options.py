"""What a call of `sqrtm`, `logm` or `expm` asks for."""

from __future__ import annotations

from typing import NamedTuple


class Options(NamedTuple):
    copies: int = 1
    """How often the caller's matrix stands on the diagonal: each derivative doubles that."""
