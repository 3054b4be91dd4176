"""What the kernel says of this process's memory."""

import ctypes
import re
import sys
from pathlib import Path

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")


def _bytes(field, text):
    return 1024 * int(re.search(rf"^{field}:\s+(\d+) kB", text, re.MULTILINE)[1])


def peak_growth(call):
    """How far resident memory rises during the call."""
    status = Path("/proc/self/status")
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _bytes("VmHWM", status.read_text())
    call()
    return _bytes("VmHWM", status.read_text()) - before


def pages_of(tensor):
    """Bytes of the tensor's mapping: those that are resident, and those that no one else maps."""
    for entry in re.split(r"\n(?=[0-9a-f]+-)", Path("/proc/self/smaps").read_text()):
        start, end = (int(each, 16) for each in entry.split()[0].split("-"))
        if start <= tensor.data_ptr() < end:
            private = _bytes("Private_Clean", entry) + _bytes("Private_Dirty", entry)
            return _bytes("Rss", entry), private
    raise LookupError("The tensor is in no mapping.")
