"""A search's trials in Optuna's storage, and the next proposal from them.

The sampler is seeded by the trial's number, so a search that was killed and resumed goes the way of
an undisturbed one. A trial's `user_attrs` hold its settings, its starts, and why it ended early.
"""

import json
from pathlib import Path
from typing import Any

import optuna
from optuna.samplers import RandomSampler, TPESampler
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState

from hetlab.files import atomic_path
from hetlab.studies.tuning.space import Space

FORMAT_VERSION = 1
_TRIALS_BEFORE_PRUNING = 5
_GUIDED_DRAWS, _RANDOM_DRAWS = 5, 500


class Trials:
    """The study in a file, under a checksum of its data, settings, space and training code."""

    def __init__(self, path: Path, key: str, space: Space, higher_is_better: bool) -> None:
        self.space, self._storage = space, JournalStorage(JournalFileBackend(str(path)))
        self.study = optuna.create_study(
            storage=self._storage,
            study_name=key,
            direction="maximize" if higher_is_better else "minimize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=_TRIALS_BEFORE_PRUNING),
            load_if_exists=True,
        )

    @property
    def best(self) -> FrozenTrial | None:
        """Of equal trials, the earliest: the current settings stay unless they are beaten."""
        return (
            self.study.best_trial if self.study.get_trials(states=[TrialState.COMPLETE]) else None
        )

    def add(self, settings: dict[str, Any]) -> None:
        """A running trial. Optuna is told only the settings that lie in the space."""
        found = {name: self.space[name].parameter(value) for name, value in settings.items()}
        parameters = {name: value for name, value in found.items() if value is not None}
        distributions = {name: self.space[name].distribution for name in parameters}
        self.study.add_trial(
            optuna.create_trial(
                state=TrialState.RUNNING,
                params=parameters,
                distributions=distributions,
                user_attrs={"settings": settings, "starts": 0, "reason": None},
            )
        )

    def running(self, number: int) -> optuna.Trial:
        study = self._storage.get_study_id_from_name(self.study.study_name)
        trial = self._storage.get_trial_id_from_study_id_trial_number(study, number)
        return optuna.Trial(self.study, trial)

    def propose(self) -> dict[str, Any] | None:
        """Settings that no trial has had; None if the space seems to hold no more."""
        trials = self.study.trials
        tried = [each.user_attrs["settings"] for each in trials]
        for each in (each for each in trials if each.state == TrialState.FAIL):
            # TPE ignores a failed trial, but steers away from one that was pruned before any score.
            each.state, each.intermediate_values = TrialState.PRUNED, {}
        distributions = {name: dimension.distribution for name, dimension in self.space.items()}
        guided = TPESampler(seed=len(trials), multivariate=True, constant_liar=False)
        for sampler, draws in (
            (guided, _GUIDED_DRAWS),
            (RandomSampler(len(trials)), _RANDOM_DRAWS),
        ):
            scratch = optuna.create_study(direction=self.study.direction, sampler=sampler)
            scratch.add_trials(trials)
            for _ in range(draws):
                drawn = scratch.ask(distributions).params
                settings = {name: self.space[name].value(drawn[name]) for name in self.space}
                if settings not in tried:
                    return settings
        return None

    def export(self, path: Path, score: str) -> None:
        trials = [summary(each) for each in self.study.trials]
        stored = {"format_version": FORMAT_VERSION, "score": score, "trials": trials}
        with atomic_path(path) as scratch:
            scratch.write_text(json.dumps(stored, indent=1) + "\n", "utf-8")


def summary(trial: FrozenTrial) -> dict[str, Any]:
    """The curve is the first seed's best validation score so far, by the number of epochs."""
    state = "failed" if trial.state == TrialState.FAIL else trial.state.name.lower()
    score, curve = (
        trial.value if state == "complete" else None,
        [*trial.intermediate_values.items()],
    )
    return {
        "number": trial.number,
        "state": state,
        "score": score,
        "curve": curve,
    } | trial.user_attrs
