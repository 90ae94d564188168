"""A call as text, which is how an exported program stores it."""

from __future__ import annotations

import functools
import json
from typing import Any

from xlinalg._core.arguments import COMMON
from xlinalg._core.call import DECOMPOSITIONS, Call


@functools.lru_cache(maxsize=256)
def encode(call: Call) -> str:
    """By name and without defaults, so that an exported program outlives new options."""
    return json.dumps(_changed_fields(call) | {"options": _changed_fields(call.options)})


@functools.lru_cache(maxsize=256)
def decode(text: str) -> Call:
    fields = json.loads(text)
    if "hermitian" in fields:
        fields = _from_version_1(fields)
    options = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.pop("options").items()}
    return Call(options=DECOMPOSITIONS[fields["name"]].options(**options), **fields)


def _changed_fields(record: Any) -> dict[str, Any]:
    defaults = record._field_defaults
    return {k: v for k, v in record._asdict().items() if k not in defaults or v != defaults[k]}


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """That version had one flat record, and a flag to choose between two decompositions."""
    name = "eigh" if fields.pop("hermitian") else "eig"
    if name == "eigh":
        fields["vectors"] = fields.pop("right")
    common = {key: fields.pop(key) for key in COMMON if key in fields}
    return {"name": name, "options": fields, **common}
