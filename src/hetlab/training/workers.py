"""Training seeds side by side, each on one core. Small graphs gain little from more threads."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.synchronize import Event
from typing import Any, TypeVar

import torch
from pytorch_lightning import Callback, Trainer

from hetlab.errors import HetlabError
from hetlab.training.progress import SeedProgress

Outcome = TypeVar("Outcome")


class _Worker(Callback):
    """A worker's state. It leaves Ctrl-C to its parent, and stops after the current epoch."""

    current: "_Worker"

    def __init__(self, train: Callable[[int, Callback], Any], stop: Event) -> None:
        self.train, self.stop = train, stop

    def start(self) -> None:
        _Worker.current = self
        torch.set_num_threads(1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    def check(self) -> None:
        parent = multiprocessing.parent_process()
        if self.stop.is_set() or not (parent and parent.is_alive()):
            raise KeyboardInterrupt

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        self.check()


def for_each_seed(
    train: Callable[[int, Callback], Outcome], seeds: Sequence[int], workers: int, shown: bool
) -> Generator[Outcome, None, None]:
    """`train(seed, callback)` for each seed, in the order in which they finish."""
    if workers > 1 and seeds:
        yield from _side_by_side(train, seeds, workers)
    else:
        for position, seed in enumerate(seeds, 1):
            yield train(seed, SeedProgress(seed, position, len(seeds), shown))


def _side_by_side(
    train: Callable[[int, Callback], Outcome], seeds: Sequence[int], workers: int
) -> Iterator[Outcome]:
    worker = _Worker(train, multiprocessing.Event())
    with ProcessPoolExecutor(min(workers, len(seeds)), initializer=worker.start) as pool:
        try:
            for future in as_completed([pool.submit(_train, seed) for seed in seeds]):
                yield future.result()
        except BrokenProcessPool as error:
            raise HetlabError("A worker was killed, likely for memory. Lower workers.") from error
        finally:
            worker.stop.set()


def _train(seed: int) -> Any:
    worker = _Worker.current
    worker.check()
    return worker.train(seed, worker)


def leave_with_parent() -> None:
    """End this process as soon as the one that started it has ended, even by a kill."""

    def watch() -> None:
        parent: Any = multiprocessing.parent_process()
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
