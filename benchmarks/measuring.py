"""What the benchmarks share. Every measurement has a process of its own."""

import multiprocessing
import os
import resource
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

MEMORY_LIMIT_GIB, TIME_LIMIT_SECONDS = 12, 120
PAST_LIMITS = f"over {MEMORY_LIMIT_GIB} GiB or {TIME_LIMIT_SECONDS} s"
# Linux counts peak memory in KiB, macOS in bytes.
_UNITS_IN_MIB = 2**20 if sys.platform == "darwin" else 2**10
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["hetlab.train", "torch_geometric.nn", "torch._dynamo"])


class Stopwatch:
    """Times epochs until there are enough. The first, which prepares things, is kept apart."""

    def __init__(self, seconds=1.5, epochs=30):
        self.seconds, self.epochs, self.marks = seconds, epochs, [time.perf_counter()]

    def lap(self):
        """Note the end of an epoch, and say whether to go on."""
        self.marks.append(time.perf_counter())
        counted = len(self.marks) - 2
        return counted < 2 or (
            counted < self.epochs and self.marks[-1] - self.marks[1] < self.seconds
        )

    def milliseconds(self):
        """The first epoch, and the median of the others."""
        first, *others = (1000 * (b - a) for a, b in zip(self.marks, self.marks[1:], strict=False))
        return first, statistics.median(others)


def measured(function, *arguments):
    """A call's value, or None if it passes a limit, and the MiB that it adds at its peak."""
    with ProcessPoolExecutor(1, _CONTEXT) as pool:
        try:
            return pool.submit(_with_peak, function, *arguments).result()
        except BrokenProcessPool:
            return None, 0


def _with_peak(function, *arguments):
    signal.alarm(TIME_LIMIT_SECONDS)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_GIB << 30,) * 2)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    try:
        value = function(*arguments)
    except RuntimeError as error:
        if "allocate memory" not in str(error):
            raise
        value = None
    return value, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / _UNITS_IN_MIB


def command_cost(*arguments, succeeds=True, **options):
    """The seconds and peak MiB of Python with these arguments, start-up included."""
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    errors = None if succeeds else subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if (status == 0) != succeeds:
        sys.exit(f"Unexpected exit status from {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / _UNITS_IN_MIB


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print("|---" * len(names) + "|")
