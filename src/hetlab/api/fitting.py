"""`hetlab.fit`: keywords become the overrides of `hetlab train`."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import yaml
from pytorch_lightning import Callback
from pytorch_lightning.loggers import Logger

from hetlab.analysis.report import report_after_training
from hetlab.api.trained import TrainedRun
from hetlab.config import build
from hetlab.config.checking import arguments_of, parameters_of
from hetlab.config.compose import CONF, command_keys, compose, search_path, spelled
from hetlab.data.module import GraphData
from hetlab.data.storage import load_graph
from hetlab.errors import HetlabError, require, unknown
from hetlab.host import torch_defaults
from hetlab.models.base import NodeModel
from hetlab.settings import SHORTHANDS
from hetlab.targets import dotted_path, locate
from hetlab.train import train
from hetlab.training.folder import RunFolder

_ALIASES = {"max_epochs": "trainer.max_epochs"}
_OPEN = ("trainer.", "optimizer.", "scheduler.", "callbacks.", "logger.", "model.arguments.")
"""Sections that take any argument of their class, which checks its name."""
_FACTORIES = {"optimizer", "scheduler"}
_PLAIN = (bool, int, float, str, type(None))


@torch_defaults()
def fit(
    data: Any, model: Any = "hetgtan", *, out: str | PathLike[str] | None = None, **settings: Any
) -> TrainedRun:
    """Train a model, as `hetlab train` does.

    Args:
        data: A PyG `HeteroData`, `Data` or `Dataset`, a `GraphData`, the name of a data set, or
            the path of a graph.yaml.
        model: A name, a `NodeModel` class, a torch module class of PyG layers, a YAML file, or a
            dict with a class's `_target_` and settings.
        out: The run's folder. Without it, the run lives in a temporary one until it is saved.
        settings: The command's keys (`runs=5`, `depth=3`, `max_epochs=200`), the model's own
            (`hidden=128`), or a dict for a section (`dataset={"split": "random"}`). `callbacks`
            and `logger` also take Lightning's objects, and `optimizer` and `scheduler` a class or
            a `functools.partial` of one.

    >>> run = hetlab.fit("demo", "hetgtcn", runs=3, hidden=32)
    >>> run.scores["macro_f1"]
    """
    name, source = _data_set(data)
    if not isinstance(settings.get("dataset", {}), Mapping):
        raise HetlabError("Give the data as the first argument; `dataset` is a dict of settings.")
    callbacks, loggers = _taken(settings, "callbacks", Callback), _taken(settings, "logger", Logger)
    settings |= {key: _section(settings[key]) for key in settings.keys() & _FACTORIES}
    with TemporaryDirectory() as conf:
        # The source goes in after composing, since neither an object nor every path is an override.
        chosen = [f"dataset={name}", *(f"dataset.{key}=given" for key in source)]
        chosen += _model_overrides(model, settings, Path(conf))
        config = compose([*chosen, *_overrides(settings, command_keys())])
    given = build.data(config["dataset"] | source)
    config["dataset"] |= {key: _for_the_record(value) for key, value in source.items()}
    if isinstance(data, GraphData):
        rule = "left out for a GraphData, which has its own"
        require("dataset" not in settings, "dataset", rule, settings.get("dataset"))
        given = copy.copy(data)
        given.in_memory, config["dataset"]["name"] = True, type(data).__name__

    scratch = None
    if out is None:
        scratch = TemporaryDirectory(prefix="hetlab-")
        out = scratch.name
    folder = RunFolder(Path(out).expanduser().absolute())
    # A callback with a state, such as EarlyStopping, must meet each seed as it was given.
    fresh = partial(copy.deepcopy if config["runs"] > 1 else list, callbacks)
    train(config, folder.path, given, callbacks=fresh, loggers=loggers)
    if not scratch:
        report_after_training(folder, given.labelled_graph, config["report"])
    # A graph in memory shares its tensors with the caller, who may go on to change them.
    kept = load_graph(folder.graph) if given.in_memory else given.labelled_graph
    return TrainedRun(folder.path, data=kept, scratch=scratch)


def _taken(settings: dict[str, Any], key: str, kind: type) -> list[Any]:
    """The objects under a key, which no config can hold."""
    given = settings[key] if isinstance(settings.get(key), list | tuple) else [settings.get(key)]
    if not all(isinstance(each, kind) for each in given):
        return []
    del settings[key]
    return list(given)


def _section(given: Any) -> Any:
    """A class, or the partial that Hydra's `instantiate` gives, as settings that a run records."""
    made = partial(given) if isinstance(given, type) else given
    if isinstance(made, partial) and isinstance(made.func, type) and not made.args:
        return {"_target_": dotted_path(made.func), **made.keywords}
    return given


def _data_set(data: Any) -> tuple[str, dict[str, Any]]:
    """The data set's name in conf/dataset, and the setting that says where its data are."""
    if not isinstance(data, str | PathLike):
        return "pyg", {"source": data}
    names = sorted(path.stem for path in CONF.glob("dataset/*.yaml"))
    if data in names:
        return str(data), {}
    path = Path(data).expanduser()
    if isinstance(data, str) and data.isidentifier() and not path.exists():
        raise unknown("data set", data, names)
    return "tables", {"path": str(path)}


def _for_the_record(source: Any) -> str:
    return source if isinstance(source, str) else f"{type(source).__name__} in memory"


def _model_overrides(model: Any, settings: dict[str, Any], conf: Path) -> list[str]:
    """A model that is no option of Hydra's becomes one, in the folder `conf`."""
    if isinstance(model, Mapping) and "_target_" in model:
        given, model = arguments_of(dict(model)), locate(model["_target_"], torch.nn.Module)
        prefix = "++model." if issubclass(model, NodeModel) else ""
        beaten = {*settings, *(SHORTHANDS[x][1] for x in SHORTHANDS if x in settings), "_partial_"}
        settings |= {prefix + key: given[key] for key in given if key not in beaten}
    if isinstance(model, str) and not model.lower().endswith((".yaml", ".yml")):
        return [f"model={model}"]
    options = {path.stem: _read(path) for path in sorted(CONF.glob("model/*.yaml"))}
    if isinstance(model, str | PathLike):
        path = Path(model).expanduser().absolute()
        if path.parent.name == "model" and path.stem not in options and _read(path):
            return [*search_path(path.parents[1]), f"model={path.stem}"]
        own = {"name": path.stem} | _read(path)
    elif isinstance(model, type) and issubclass(model, NodeModel):
        names = {each["_target_"]: name for name, each in options.items()}
        if dotted_path(model) in names:
            return [f"model={names[dotted_path(model)]}"]
        parents = (names[path] for path in map(dotted_path, model.__mro__) if path in names)
        own = _settings_of(model, options.get(next(parents, ""), {}))
    elif isinstance(model, type) and issubclass(model, torch.nn.Module):
        own = options["pyg"] | {"name": model.__name__, "module": dotted_path(model)}
        # What sets up the training still does so if the module takes it too.
        shared = {"lr", "weight_decay", "class_balance", *command_keys()} - {*SHORTHANDS}
        for key in sorted(settings.keys() & parameters_of(model).keys() - {"hidden", "arguments"}):
            value = settings[key] if key in shared else settings.pop(key)
            settings[f"model.arguments.{key}"] = value
    else:
        rule = "a name, a class, a YAML file or a dict with a _target_"
        raise HetlabError(f"model must be {rule}, not {model!r:.100}.")
    (conf / "model").mkdir()
    (conf / "model" / "given.yaml").write_text(yaml.safe_dump(own, sort_keys=False), "utf-8")
    keys = [] if "defaults" in own else [key for key in settings if key not in own]
    taken = {*command_keys(), *_ALIASES}
    for key in (key for key in keys if key.lstrip("+").partition(".")[0] not in taken):
        settings[f"+model.{key}"] = settings.pop(key)
    return [*search_path(conf), "model=given"]


def _settings_of(model: type, parents: dict[str, Any]) -> dict[str, Any]:
    """Those of the built-in model that it extends, under the defaults of its own constructors."""
    takes, own = parameters_of(model), dict[str, Any]()
    for base in reversed(model.__mro__[:-1]):
        if not parents or not base.__module__.startswith("hetlab."):
            parameters = inspect.signature(vars(base).get("__init__", print)).parameters.values()
            own |= {x.name: x.default for x in parameters if isinstance(x.default, _PLAIN)}
    defaults = {key: value for key, value in (parents | own).items() if key in takes}
    return {"_target_": dotted_path(model), "name": model.__name__} | defaults


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load(path.read_text("utf-8")))
    except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise HetlabError(f"Cannot read the model's settings in {path}: {error}") from error


def _overrides(settings: Mapping[str, Any], top_level: set[str]) -> Iterator[str]:
    for key, value in settings.items():
        key = _ALIASES.get(key, key)
        if key.lstrip("+").partition(".")[0] not in top_level:
            key = f"model.{key}"
        if key in top_level and isinstance(value, Mapping):
            section = dict(value)
            if "name" in section and "_target_" not in section:
                yield f"{key}={section.pop('name')}"
            yield from _overrides({f"{key}.{k}": each for k, each in section.items()}, top_level)
        elif isinstance(value, str) and "." not in key and value.isidentifier():
            yield f"{key}={value}"  # Hydra takes no quotes around the option of a group.
        elif key.startswith("model.") and isinstance(value, Mapping):
            yield f"++{key}={spelled(value)}"
        else:
            yield f"{'++' * key.startswith(_OPEN)}{key}={spelled(value)}"
