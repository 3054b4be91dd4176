"""Starting a process for some work, safely and without importing torch again for each."""

import multiprocessing
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import torch

from hetlab import targets

_PRELOADED = ["hetlab.studies.job", "torch._dynamo"]
_OF_TORCH = ("num_threads", "deterministic_debug_mode", "float32_matmul_precision")
_MAIN_GUARD = re.compile(rb"^if .*__name__.*__main__", re.MULTILINE)


def context() -> Any:
    """Beside a second device, a fork breaks once CUDA has started or a backward pass has run.

    Processes are then forked from a server, which has imported the libraries and done no more.
    """
    if sys.platform == "linux" and not (
        torch.accelerator.device_count() or torch.cuda.device_count()
    ):
        return multiprocessing.get_context("fork")
    if sys.platform == "win32":
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload(_PRELOADED)
    return multiprocessing.get_context("forkserver")


class Work:
    """A call for another process. It takes along the classes of a script or a notebook."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call

    def __reduce__(self) -> tuple[Any, ...]:
        call = cloudpickle.dumps(self.call)
        # Only the classes that it names: one of an earlier fit may no longer be importable.
        named = {path: each for path, each in targets.given.items() if path.encode() in call}
        packed = cloudpickle.dumps(named), call
        of_torch = {}
        for name in _OF_TORCH:
            with suppress(RuntimeError):  # Precisions that were set by backend have no one value.
                of_torch[name] = getattr(torch, f"get_{name}")()
        return _arrived, (packed, dict(os.environ), of_torch)


def _arrived(
    packed: tuple[bytes, bytes], variables: dict[str, str], of_torch: dict[str, Any]
) -> Work:
    os.environ.clear()  # The server has those of its own start.
    os.environ.update(variables)
    for name, value in of_torch.items():
        getattr(torch, f"set_{name}")(value)
    classes, call = map(cloudpickle.loads, packed)
    for path, each in classes.items():  # cloudpickle drops the function that a class was made in.
        each.__qualname__ = path.removeprefix(f"{each.__module__}.")
        targets.given[path] = each
    return Work(call)


@contextmanager
def starting() -> Iterator[None]:
    """A new process imports the main script, so one with no guard against that is hidden."""
    script = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
    if script.is_file() and _MAIN_GUARD.search(script.read_bytes()):
        yield
        return
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def leave_with_parent() -> None:
    """End this process as soon as the one that started it has ended, even by a kill."""

    def watch() -> None:
        parent: Any = multiprocessing.parent_process()
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
