"""Writing files so that a reader sees all of one or none of it, and runs none of it."""

import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

# A spreadsheet runs what starts with one of these signs, unless it is just a number.
_FORMULA = re.compile(r"(?![+-]\d+([.,]\d+)?([eE][+-]?\d+)?\Z)(\s*[=+\-@＝＋－＠]|[\t\r\n])")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has ended without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def inert(cells: Iterable[str]) -> Iterable[str]:
    """Text that a spreadsheet would run gets an apostrophe before it."""
    return (f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells)
