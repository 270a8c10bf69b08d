"""The parts of `tests/hardware/check`.

`plan` lists the checks in stages, and `runner` runs them. Each check is a function of a `trial`
that returns what it saw, or raises `Wrong` or `Skipped`. Its `scope` holds it to a deadline, and
ends the `children` that it started. All that goes into the `folder` passes through `privacy`.
"""

from pathlib import Path
from typing import Any

Json = dict[str, Any]

TESTS = Path(__file__).resolve().parents[2]
MIB = 1 << 20


class Wrong(Exception):
    """What was seen differs from what is known to be true, or did not come in time."""


class Skipped(Exception):
    """The check cannot be made here. The message gives the reason."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Wrong(otherwise)
