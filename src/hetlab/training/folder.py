"""The layout of a run's folder."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path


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

    def seed(self, seed: int) -> Path:
        return self.path / f"seed_{seed}"

    def checkpoint(self, seed: int) -> Path:
        return self.seed(seed) / "best.ckpt"

    def curves(self, seed: int) -> Path:
        return self.seed(seed) / "metrics.csv"

    def set_aside_earlier_run(self) -> None:
        """Move what an earlier run left here into earlier_N, so that runs never mix or vanish."""
        own = [self.config, self.result, self.predictions, *self.path.glob("seed_[0-9]*")]
        if left := [path for path in own if path.exists()]:
            names = (self.path / f"earlier_{number}" for number in count(1))
            aside = next(name for name in names if not name.exists())
            aside.mkdir()
            for path in left:
                path.rename(aside / path.name)
