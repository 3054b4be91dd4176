"""A search's trials on disk, and Optuna's next proposal from them.

The sampler is seeded by the trial's number and rebuilt from this record for each trial, so a search
that was killed and resumed goes the way of an undisturbed one.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from hetlab.errors import HetlabError
from hetlab.files import atomic_path
from hetlab.studies.tuning.space import Space

FORMAT_VERSION = 1
_TRIALS_BEFORE_PRUNING = 5
_GUIDED_DRAWS, _RANDOM_DRAWS = 5, 500


@dataclass
class Trial:
    number: int
    settings: dict[str, Any]
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    score: float | None = None
    """On validation, as the mean over the seeds."""
    curve: list[tuple[int, float]] = field(default_factory=list)
    """The first seed's best validation score so far, by the number of epochs."""
    reason: str | None = None
    starts: int = 0


@dataclass
class Trials:
    key: str
    """A checksum of the data, the settings, the space and the training code."""
    score: str
    higher_is_better: bool
    trials: list[Trial] = field(default_factory=list)

    @property
    def best(self) -> Trial | None:
        """Of equal trials, the earliest: the current settings stay unless they are beaten."""
        complete = (each for each in self.trials if each.state == "complete")
        choose = max if self.higher_is_better else min
        return choose(complete, key=lambda each: each.score or 0, default=None)

    def save(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            stored = {"format_version": FORMAT_VERSION, **asdict(self)}
            scratch.write_text(json.dumps(stored, indent=1) + "\n", "utf-8")

    @classmethod
    def load(cls, path: Path) -> "Trials":
        try:
            stored = json.loads(path.read_text("utf-8"))
            if stored.pop("format_version") > FORMAT_VERSION:
                raise HetlabError(f"{path} was written by a later hetlab. Upgrade to open it.")
            return cls(**stored | {"trials": [Trial(**each) for each in stored["trials"]]})
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise HetlabError(f"{path} is damaged, or was not written by hetlab.") from error

    def propose(self, space: Space) -> dict[str, Any] | None:
        """Settings that no trial has had; None if the space seems to hold no more."""
        seed, tried = len(self.trials), [each.settings for each in self.trials]
        distributions = {name: dimension.distribution for name, dimension in space.items()}
        guided = TPESampler(seed=seed, multivariate=True, constant_liar=False)
        for sampler, draws in ((guided, _GUIDED_DRAWS), (RandomSampler(seed), _RANDOM_DRAWS)):
            study = self.study(space, sampler)
            for _ in range(draws):
                drawn = study.ask(distributions).params
                settings = {name: space[name].value(drawn[name]) for name in space}
                if settings not in tried:
                    return settings
        return None

    def study(self, space: Space, sampler: BaseSampler | None = None) -> optuna.Study:
        """The finished trials, as Optuna's."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            direction="maximize" if self.higher_is_better else "minimize",
            sampler=sampler,
            pruner=optuna.pruners.MedianPruner(n_startup_trials=_TRIALS_BEFORE_PRUNING),
        )
        study.add_trials(_frozen(each, space) for each in self.trials if each.state != "running")
        return study


def _frozen(trial: Trial, space: Space) -> FrozenTrial:
    """TPE ignores a failed trial, but steers away from one that was pruned before any score."""
    found = {name: space[name].parameter(value) for name, value in trial.settings.items()}
    parameters = {name: value for name, value in found.items() if value is not None}
    return optuna.trial.create_trial(
        state=TrialState.COMPLETE if trial.state == "complete" else TrialState.PRUNED,
        value=trial.score,
        params=parameters,
        distributions={name: space[name].distribution for name in parameters},
        intermediate_values={} if trial.state == "failed" else dict(trial.curve),
    )
