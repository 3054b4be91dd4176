"""The layout of a run's folder."""

import logging
from dataclasses import dataclass
from itertools import count
from pathlib import Path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions.csv"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def graph(self) -> Path:
        """Only for a graph that was given in memory, and so has no other home."""
        return self.path / "graph.safetensors"

    def seed(self, seed: int) -> Path:
        return self.path / f"seed_{seed}"

    def checkpoint(self, seed: int) -> Path:
        return self.seed(seed) / "best.ckpt"

    def curves(self, seed: int) -> Path:
        return self.seed(seed) / "metrics.csv"

    def seen_nodes(self, seed: int) -> Path:
        return self.seed(seed) / "roster.safetensors"

    def state(self, seed: int) -> Path:
        """Only while the seed is unfinished."""
        return self.seed(seed) / "state.ckpt"

    def remove_state(self, seed: int) -> None:
        """With the scratch copy that a kill in the middle of writing leaves."""
        for path in self.seed(seed).glob(f"*{self.state(seed).name}"):
            path.unlink()

    def _seeds(self) -> list[int]:
        names = (path.name.removeprefix("seed_") for path in self.path.glob("seed_*"))
        return sorted({int(name) for name in names if name.isdecimal()})

    def seeds_with_checkpoints(self) -> list[int]:
        return [seed for seed in self._seeds() if self.checkpoint(seed).exists()]

    def contents(self) -> list[Path]:
        """What a run has written here."""
        files = [self.config, self.result, self.predictions, self.report, self.graph]
        return [path for path in [*files, *map(self.seed, self._seeds())] if path.exists()]

    def set_aside_earlier_run(self) -> None:
        """Move what an earlier run left here into earlier_N, so that runs never mix or vanish."""
        if left := self.contents():
            names = (self.path / f"earlier_{number}" for number in count(1))
            aside = next(name for name in names if not name.exists())
            aside.mkdir()
            for path in left:
                path.rename(aside / path.name)
            log.warning(f"Moved {', '.join(path.name for path in left)} into {aside}.")
