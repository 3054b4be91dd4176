"""`hetlab.fit`: keywords become the overrides of `hetlab train`."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from hetlab.analysis.report import report_after_training
from hetlab.api.trained import TrainedRun
from hetlab.config.build import build_run, instantiate
from hetlab.config.compose import CONF, compose, spelled
from hetlab.data.storage import load_graph
from hetlab.errors import HetlabError, unknown
from hetlab.training.folder import RunFolder

_ALIASES = {"max_epochs": "trainer.max_epochs"}


def fit(
    data: Any, model: str = "hetgtan", *, out: str | PathLike[str] | None = None, **settings: Any
) -> TrainedRun:
    """Train a model, as `hetlab train` does.

    `data` is a PyG `HeteroData`, `Data` or `Dataset`, the name of a data set, or the path of a
    graph.yaml. Keywords are the command's keys (`runs=5`, `depth=3`, `max_epochs=200`), the model's
    own settings (`hidden=128`), or a dict for a section (`dataset={"split": "random"}`). Without
    `out`, the run lives in a temporary folder until it is saved.

    >>> run = hetlab.fit("demo", "hetgtcn", runs=3, hidden=32)
    >>> run.scores["macro_f1"]
    """
    name, source = _data_set(data)
    if not isinstance(settings.get("dataset", {}), Mapping):
        raise HetlabError("Give the data as the first argument; `dataset` is a dict of settings.")
    # The source goes in after composing, since neither an object nor every path is an override.
    chosen = [f"dataset={name}", f"model={model}", *(f"dataset.{key}=given" for key in source)]
    config = compose([*chosen, *_overrides(settings, _command_keys())])
    given = instantiate("dataset", config["dataset"] | source)
    config["dataset"] |= {key: _for_the_record(value) for key, value in source.items()}
    run = build_run(config, given)

    scratch = None
    if out is None:
        scratch = TemporaryDirectory(prefix="hetlab-")
        out = scratch.name
    folder = RunFolder(Path(out).expanduser().absolute())
    run.train(folder)
    if not scratch:
        report_after_training(folder, given.graph, config["report"])
    # A graph in memory shares its tensors with the caller, who may go on to change them.
    graph = load_graph(folder.graph) if given.in_memory else given.graph
    return TrainedRun(folder.path, graph=graph, scratch=scratch)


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


def _command_keys() -> set[str]:
    groups = {path.name for path in CONF.iterdir() if path.is_dir()}
    return groups | set(yaml.safe_load((CONF / "train.yaml").read_text("utf-8")))


def _overrides(settings: Mapping[str, Any], top_level: set[str]) -> Iterator[str]:
    for key, value in settings.items():
        key = _ALIASES.get(key, key)
        if key.partition(".")[0] not in top_level:
            key = f"model.{key}"
        if key in top_level and isinstance(value, Mapping):
            section = dict(value)
            if "name" in section:
                yield f"{key}={section.pop('name')}"
            yield from _overrides({f"{key}.{k}": each for k, each in section.items()}, top_level)
        elif isinstance(value, str) and "." not in key and value.isidentifier():
            yield f"{key}={value}"  # Hydra takes no quotes around the option of a group.
        else:
            # Any argument of Lightning's Trainer may be added; `build_run` checks its name.
            yield f"{'++' * key.startswith('trainer.')}{key}={spelled(value)}"
