"""From a command line to a search, and from its winner to a config for `hetlab train`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from hetlab.config import build
from hetlab.config.checking import check_arguments, checked
from hetlab.config.compose import compose, search_path
from hetlab.errors import HetlabError, require
from hetlab.files import atomic_path
from hetlab.settings import OF_OPTIMIZER_TOO, SHORTHANDS
from hetlab.studies.identity import content_checksum, run_key
from hetlab.studies.tuning.search import Search
from hetlab.studies.tuning.space import Space, dimensions, parse_space, path_of
from hetlab.targets import locate

_SETTING_OF = {
    key: f"model.{setting}"
    for group, (own, setting) in SHORTHANDS.items()
    for key in (group, f"{group}.{own}")
}
_SEARCHABLE = ("model.", "optimizer.", "scheduler.")
_GROUPS = ("model", "dataset", "loader", "trainer", "logger", "optimizer", "scheduler", "callbacks")
"""The winner selects their options by name, so that its command line can select others."""


class Tuning:
    """`overrides` are those of `hetlab train`, and `space.KEY=...` for what is searched."""

    def __init__(
        self, overrides: Sequence[str], folder: Path | None = None, config_dir: Path | None = None
    ) -> None:
        self._config_dir = config_dir.absolute() if config_dir else None
        own = [each for each in overrides if _key(each).startswith("space.")]
        shared = [each for each in overrides if each not in own]
        settings = self._compose(shared)
        require(settings["workers"] == 1, "workers", "1 in a search", settings["workers"])
        self._of_both = [key for key in OF_OPTIMIZER_TOO if key in settings["model"]]
        given = {_SETTING_OF.get(key, key) for key in map(_key, shared)}
        if "max_lr" in settings["scheduler"]:
            given.add("optimizer.lr")  # Such a scheduler overwrites it.
        self.fixed = sorted({self._name(key) for key in given if key.startswith(_SEARCHABLE)})
        self._names = {section: settings[section]["name"] for section in ("model", "dataset")}
        self._groups = self._names | dict(
            each.split("=", 1) for each in shared if _key(each) in _GROUPS
        )
        space = self._space(own)
        config, data = checked(settings), build.data(settings["dataset"])
        for name in (name for name in space if name in config["model"]):
            for value in space[name].values:
                check_arguments("model", {name: value}, locate(config["model"]["_target_"]))
        checksum = data.checksum or content_checksum(data)
        key = run_key(config, data, checksum, [*build.seeds(config)], repr(space))
        name = "_".join([*self._names.values(), key[:10]])
        self.search = Search(config, data, space, folder or Path("outputs", "tuning", name), key)

    def _compose(self, overrides: Sequence[str]) -> dict[str, Any]:
        return compose([*overrides, *search_path(self._config_dir)])

    def _name(self, key: str) -> str:
        """A setting's one name in the space."""
        name = key.removeprefix("optimizer.")
        return name if name in self._of_both else key.removeprefix("model.")

    def _space(self, changes: list[str]) -> Space:
        option = self._groups["model"]
        try:
            self._compose([f"+space={option}"])
        except HetlabError as error:
            raise HetlabError(f"The model {option} has no space/{option}.yaml.") from error
        overrides = [f"+space={option}"]
        for change in changes:
            name = self._name(_key(change).removeprefix("space."))
            key = f"space.{name}"
            if name in self.fixed:
                raise HetlabError(
                    f"{'.'.join(path_of(name))} is fixed and {key} is searched. Give only one."
                )
            # Emptied first, since Hydra would merge a range into the old one, or into a list.
            overrides += [f"++{key}=null", f"++{key}={change.partition('=')[2] or 'null'}"]
        config = {self._name(key): x for key, x in dimensions(self._compose(overrides)["space"])}
        space = parse_space({name: config[name] for name in config if name not in self.fixed})
        if not space:
            raise HetlabError("Every setting of the space is fixed, so there is nothing to search.")
        return space

    def write_winner(self, settings: dict[str, Any]) -> str:
        """Write best.yaml, and return the command that trains it."""
        winner = self.search.config_of(settings)
        winner["resume"] = False  # A search always resumes, but `train` would need a folder for it.
        try:
            usual = self._compose([f"{group}={option}" for group, option in self._groups.items()])
        except HetlabError:  # The options need other overrides, as for ${paths.output_dir}.
            usual = {}
        model = {k: v for k, v in winner["model"].items() if k not in ("_target_", "name")}
        overridden = ({f"override {group}": option} for group, option in self._groups.items())
        config: dict[str, Any] = {"defaults": ["train", *overridden, "_self_"]}
        config |= _changes(winner, usual) | {"model": model}
        # Or a value in the optimizer's file would beat the model's.
        if unset := {key: None for key in self._of_both if key in winner["optimizer"]}:
            config["optimizer"] = config.get("optimizer", {}) | unset
        if self._config_dir:
            config["hydra"] = {"searchpath": [f"file://{self._config_dir}"]}
        with atomic_path(self.search.folder / "best.yaml") as scratch:
            scratch.write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), "utf-8")
        folder = shlex.quote(str(self.search.folder))
        return f"hetlab train --config-dir {folder} --config-name best"


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _changes(settings: dict[str, Any], usual: dict[str, Any]) -> dict[str, Any]:
    changed = {key: value for key, value in settings.items() if usual.get(key, ...) != value}
    return {
        key: _changes(value, usual[key])
        if isinstance(value, dict) and isinstance(usual.get(key), dict)
        else value
        for key, value in changed.items()
    }
