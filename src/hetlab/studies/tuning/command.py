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
from hetlab.settings import SHORTHANDS
from hetlab.studies.identity import content_checksum, run_key
from hetlab.studies.tuning.search import Search
from hetlab.studies.tuning.space import Space, parse_space
from hetlab.targets import locate

_SETTING_OF = {
    key: f"model.{setting}"
    for group, (own, setting) in SHORTHANDS.items()
    for key in (group, f"{group}.{own}")
}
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
        given = {_SETTING_OF.get(key, key) for key in map(_key, shared)}
        self.fixed = sorted(key.removeprefix("model.") for key in given if key.startswith("model."))
        self._names = {section: settings[section]["name"] for section in ("model", "dataset")}
        self._groups = self._names | dict(
            each.split("=", 1) for each in shared if _key(each) in _GROUPS
        )
        space = self._space(settings["model"], own)
        config, data = checked(settings), build.data(settings["dataset"])
        for name, dimension in space.items():
            for value in dimension.values:
                check_arguments("model", {name: value}, locate(config["model"]["_target_"]))
        checksum = data.checksum or content_checksum(data)
        key = run_key(config, data, checksum, [*build.seeds(config)], repr(space))
        name = "_".join([*self._names.values(), key[:10]])
        self.search = Search(config, data, space, folder or Path("outputs", "tuning", name), key)

    def _compose(self, overrides: Sequence[str]) -> dict[str, Any]:
        return compose([*overrides, *search_path(self._config_dir)])

    def _space(self, model: dict[str, Any], changes: list[str]) -> Space:
        option = self._groups["model"]
        try:
            self._compose([f"+space={option}"])
        except HetlabError as error:
            raise HetlabError(f"The model {option} has no space/{option}.yaml.") from error
        overrides = [f"+space={option}"]
        for change in changes:
            key, name = _key(change), _key(change).removeprefix("space.")
            if name in self.fixed:
                raise HetlabError(f"model.{name} is fixed and {key} is searched. Give only one.")
            # Emptied first, since Hydra would merge a range into the old one, or into a list.
            overrides += [f"++{key}=null", f"++{key}={change.partition('=')[2] or 'null'}"]
        config = self._compose(overrides)["space"]
        space = parse_space({name: config[name] for name in config if name not in self.fixed})
        if extra := space.keys() - model.keys():
            raise HetlabError(f"space.{min(extra)} is no setting of the model {option}.")
        if not space:
            raise HetlabError("Every setting of the space is fixed, so there is nothing to search.")
        return space

    def write_winner(self, settings: dict[str, Any]) -> str:
        """Write best.yaml, and return the command that trains it."""
        winner = self.search.config_of(settings)
        winner["resume"] = False  # A search always resumes, but `train` would need a folder for it.
        usual = self._compose([f"{group}={option}" for group, option in self._groups.items()])
        model = {k: v for k, v in winner["model"].items() if k not in ("_target_", "name")}
        overridden = ({f"override {group}": option} for group, option in self._groups.items())
        config: dict[str, Any] = {"defaults": ["train", *overridden, "_self_"]}
        config |= _changes(winner, usual) | {"model": model}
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
