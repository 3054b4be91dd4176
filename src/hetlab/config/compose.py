"""Composing a config from overrides, with short messages for mistakes. Imports no torch."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import hydra
from hydra import version
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, ListConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from hetlab.errors import HetlabError, NoSuchCombination, unknown
from hetlab.settings import OF_OPTIMIZER_TOO, OUTPUT_DIR, SHORTHANDS, flattened

_PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ inside the package; a checkout holds it at the top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def compose(overrides: Sequence[str]) -> dict[str, Any]:
    """The settings that `hetlab train` would use with these overrides."""
    overrides = with_shorthands(overrides)
    with explaining_mistakes(overrides), ExitStack() as stack:
        config, current = compose_config(overrides, with_hydra=True), HydraConfig.instance()
        config.hydra.runtime.output_dir = f"\\{OUTPUT_DIR}"
        stack.callback(setattr, current, "cfg", current.cfg)
        current.set_config(config)
        with open_dict(config):
            del config["hydra"]
        return resolve(config, overrides)


def compose_config(overrides: Sequence[str], with_hydra: bool = False) -> DictConfig:
    with own_hydra():
        return hydra.compose("train", list(overrides), return_hydra_config=with_hydra)


@contextmanager
def own_hydra() -> Iterator[None]:
    """Hydra is a singleton, so that of a caller's `@hydra.main` is set aside and put back."""
    with ExitStack() as stack:
        current, job, base = GlobalHydra.instance(), JobRuntime(), version.VersionBase.instance()
        stack.callback(setattr, base, "version_base", base.getbase())
        stack.callback(setattr, job, "conf", job.conf.copy())
        stack.callback(setattr, current, "hydra", current.hydra)
        current.clear()
        hydra.initialize_config_dir(str(CONF), version_base="1.3")
        yield


def search_path(folder: Path | None) -> list[str]:
    """The overrides with which Hydra finds the options in a user's folder."""
    return [f"hydra.searchpath={spelled([f'file://{folder.absolute()}'])}"] if folder else []


def named_depths() -> dict[str, int]:
    return {path.stem: OmegaConf.load(path).layers for path in CONF.glob("depth/*.yaml")}


def with_shorthands(overrides: Sequence[str]) -> list[str]:
    """Read `depth=7` as `depth.layers=7`, and `logger=null` as `logger=none`.

    Hydra takes only a name as the option of a group.
    """
    named = {name: str(layers) for name, layers in named_depths().items()}

    def expand(override: str) -> str:
        key, _, value = override.partition("=")
        if key in ("logger", "scheduler", "callbacks") and value.lower() in ("null", "false"):
            return f"{key}=none"
        if key != "depth" or not re.search(r"\d", value):
            return override
        return "depth.layers=" + ",".join(named.get(part, part) for part in value.split(","))

    return [expand(override) for override in overrides]


def resolve(config: DictConfig, overrides: Sequence[str]) -> dict[str, Any]:
    """Plain values, with all that stands for one of the model's settings moved there."""
    given = {override.partition("=")[0].lstrip("+") for override in overrides}
    shared = _share_with_optimizer(config, given)
    settings: Any = OmegaConf.to_container(config, resolve=True)
    if missing := [key for key, value in flattened(settings) if value == "???"]:
        raise HetlabError(f"{missing[0]} is required: add {missing[0]}=... to the command.")
    model = settings["model"]
    if for_sweeps := sorted(key for key in given if key.startswith("study.")):
        raise HetlabError(f"{for_sweeps[0]} is a setting of sweeps. Add -m.")
    del settings["study"]
    settings.setdefault("logger", {"name": "none"})
    settings |= {key: settings.get(key) or {} for key in ("optimizer", "scheduler", "callbacks")}
    settings["optimizer"] |= dict.fromkeys(shared)
    _check_added_keys(config, overrides)
    for group, (key, setting) in SHORTHANDS.items():
        if (value := settings.pop(group)[key]) is None:
            continue
        if setting not in model:
            raise NoSuchCombination(f"The model {model['name']} has no {group} to set.")
        if f"model.{setting}" in given and model[setting] != value:
            raise HetlabError(f"{group} and model.{setting} disagree. Give only one of them.")
        model[setting] = value
    return settings


def _share_with_optimizer(config: DictConfig, given: set[str]) -> list[str]:
    """The keys that both had, and now agree on. The command line beats the optimizer's file."""
    model, optimizer = config.model, config.get("optimizer") or DictConfig({})
    if not isinstance(optimizer, DictConfig):
        return []
    shared = [key for key in OF_OPTIMIZER_TOO if key in model and optimizer.get(key) is not None]
    for key in shared:
        if f"model.{key}" not in given:
            model[key] = optimizer[key]
        elif f"optimizer.{key}" in given and model[key] != optimizer[key]:
            raise HetlabError(f"optimizer.{key} and model.{key} disagree. Give only one of them.")
        optimizer[key] = model[key]
    scheduler = config.get("scheduler")
    if isinstance(scheduler, DictConfig) and "max_lr" in scheduler:
        for key in sorted(given & {"model.lr", "optimizer.lr"}):
            if ".lr}" not in OmegaConf.to_yaml(scheduler):
                raise HetlabError(f"The scheduler overwrites {key}. Set scheduler.max_lr instead.")
    return shared


def _check_added_keys(config: DictConfig, overrides: Sequence[str]) -> None:
    """A key of the user's own serves interpolation. One that nothing refers to is a mistake."""
    text, known = " ".join([OmegaConf.to_yaml(config), *overrides]), command_keys()
    for key in (re.split("[.=]", each.lstrip("+"))[0] for each in overrides if each[:1] == "+"):
        referred = re.search(rf"\$\{{[^}}]*\b{re.escape(key)}\b", text)
        if key in config and key not in known and not referred:
            raise unknown("setting", key, sorted(known))


def command_keys() -> set[str]:
    groups = {path.name for path in CONF.iterdir() if path.is_dir()}
    return groups | set(map(str, OmegaConf.load(CONF / "train.yaml"))) - {"defaults"}


@contextmanager
def explaining_mistakes(overrides: Sequence[str]) -> Iterator[None]:
    """Turn Hydra's errors into messages that name the valid choices."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        if not error.options:
            raise HetlabError(str(error).splitlines()[0]) from error
        raise unknown(group, name, error.options) from error
    except OverrideParseException as error:
        raise HetlabError(
            f"Cannot read {error.override!r}. Write key=value, and put a value with spaces, "
            "commas or brackets in quotes that reach hetlab: \"key='a value'\"."
        ) from error
    except (HydraException, OmegaConfBaseException) as error:
        if found := re.match(r"Could not override '(.+?)'", str(error)):
            raise _unknown_key(found[1], overrides) from error
        if found := re.match(r"Ambiguous value for argument '(.+?)'", str(error)):
            message = f"{found[1]} lists several values. `hetlab train -m` runs each."
            raise HetlabError(message) from error
        raise HetlabError(str(error).strip()) from error


def _unknown_key(key: str, overrides: Sequence[str]) -> HetlabError:
    section = key.rpartition(".")[0]
    choice = [each.split(",")[0] for each in overrides if each.startswith(f"{section}=")]
    try:
        settings: Any = OmegaConf.to_container(compose_config(choice))
    except HydraException:
        return HetlabError(f"Unknown setting {key!r}.")
    if key.startswith("hydra.launcher."):
        return HetlabError(f"{key} needs a launcher that has it, such as hydra/launcher=joblib.")
    if not isinstance(settings.get(section), dict):
        inner = [name for name, _ in flattened(settings) if "." in name and name.endswith(key)]
        if inner:
            return HetlabError(f"Unknown setting {key!r}. Did you mean {inner[0]!r}?")
        return unknown("setting", key, [*settings, "experiment"])
    # Another model, data set or loader may well have it.
    if key == "dataset.path":
        return NoSuchCombination(f"{key} needs the kind of data beside it, such as dataset=tables.")
    if section in ("optimizer", "scheduler", "callbacks"):
        return HetlabError(
            f"{section} has no {key} yet. Choose an option that has, or write +{key}."
        )
    own = [f"{section}.{name}" for name in settings[section] if name not in ("_target_", "name")]
    if not own:
        hint = " Add loader=sampled." if section == "loader" else ""
        return NoSuchCombination(f"{section}={settings[section]['name']} takes no {key}.{hint}")
    return NoSuchCombination(*unknown("setting", key, own).args)


def spelled(value: Any) -> str:
    """A value in Hydra's override grammar."""
    if isinstance(value, str | PathLike):
        return QuotedString(str(value).replace("${", r"\${"), Quote.single).with_quotes()
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{key}:{spelled(each)}' for key, each in value.items())}}}"
    if isinstance(value, list | tuple | ListConfig):
        return f"[{','.join(map(spelled, value))}]"
    if not isinstance(value, Number | None) and not hasattr(value, "item"):
        raise HetlabError(
            f"A setting must be a plain value, or a dict with a _target_, not {value!r}."
        )
    return "null" if value is None else str(value)
