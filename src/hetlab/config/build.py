"""From resolved settings to a run."""

import pkgutil
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from annotated_types import Ge, MinLen
from pytorch_lightning import Trainer

from hetlab.config.checking import check_arguments, check_value
from hetlab.data.module import GraphData
from hetlab.data.subset import Subset
from hetlab.errors import HetlabError, require, unknown
from hetlab.settings import DATA_PATHS, Count, ReportSetting, Seed
from hetlab.training.checkpoint import ModelSpec
from hetlab.training.cluster import Place, find_place
from hetlab.training.run import FIXED_TRAINER_SETTINGS, Run

_TOP_LEVEL = {
    "seed": Seed,
    "runs": Count,
    "workers": Count,
    "patience": Count,
    "resume": bool,
    "check_memory": bool,
    "report": ReportSetting,
}
_SECTIONS = ("model", "dataset", "loader", "trainer", "logger")
_TRAINER = {"max_epochs": Count, "accelerator": Literal["auto", "cpu", "cuda"], "devices": Any}
_DDP = {
    "devices": Literal["auto"] | Count | Annotated[list[Annotated[int, Ge(0)]], MinLen(1)],
    "num_nodes": Literal["auto"] | Count,
}


def build_run(
    settings: dict[str, Any], data: GraphData | None = None, *, may_distribute: bool = False
) -> Run:
    """The run that the settings describe, on their data set unless `data` is given."""
    if extra := settings.keys() - {*_TOP_LEVEL, *_SECTIONS}:
        raise unknown("setting", min(extra), [*_SECTIONS, *_TOP_LEVEL])
    for key, annotation in _TOP_LEVEL.items():
        check_value(key, settings[key], annotation)
    spec = ModelSpec(settings["model"]["_target_"], _arguments(settings["model"]))
    check_arguments("model", spec.settings, spec.model_class())
    trainer, place = settings["trainer"], None
    if trainer.get("strategy") == "ddp":
        if not may_distribute:
            raise HetlabError(
                "trainer=ddp is for one `hetlab train` command, not for -m, tune or Python. "
                "Train each configuration by itself, or spread them with workers=N."
            )
        trainer, place = _distributed(settings)
        settings = settings | {"trainer": trainer}  # A run resumes on as many processes.
    return Run(
        spec,
        data or instantiate("dataset", settings["dataset"]),
        range(settings["seed"], settings["seed"] + settings["runs"]),
        settings["patience"],
        _checked_trainer(trainer, settings["workers"], place),
        settings | {"dataset": _with_absolute_paths(settings["dataset"])},
        instantiate("logger", settings["logger"]),
        loader=instantiate("loader", settings["loader"]),
        workers=settings["workers"],
        resume=settings["resume"],
        checks_memory=settings["check_memory"],
        place=place,
    )


def instantiate(section: str, settings: dict[str, Any]) -> Any:
    cls = pkgutil.resolve_name(settings["_target_"])
    arguments = _arguments(settings)
    shared = (each.name for each in fields(Subset) if section == "dataset")
    subset = {key: arguments.pop(key) for key in shared if key in arguments}
    check_arguments(section, subset, Subset)
    check_arguments(section, arguments, cls)
    made = cls(**arguments)
    if subset:
        made.subset = Subset(**subset)
    return made


def _arguments(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in ("_target_", "name")}


def _with_absolute_paths(dataset: dict[str, Any]) -> dict[str, Any]:
    """For the record, so that `hetlab predict` finds the data from any working folder."""
    paths = (key for key in DATA_PATHS if isinstance(dataset.get(key), str))
    return dataset | {key: str(Path(dataset[key]).expanduser().absolute()) for key in paths}


def _checked_trainer(trainer: dict[str, Any], workers: int, place: Place | None) -> dict[str, Any]:
    for key, annotation in _TRAINER.items():
        check_value(f"trainer.{key}", trainer[key], annotation)
    if fixed := trainer.keys() & {*FIXED_TRAINER_SETTINGS, "logger", "callbacks"}:
        raise HetlabError(f"hetlab sets trainer.{min(fixed)} itself.")
    check_arguments("trainer", trainer, Trainer)
    precision = trainer.get("precision")
    rule = "32, which the sparse kernels need"
    require(precision in (None, 32, "32", "32-true"), "trainer.precision", rule, precision)
    if not place:
        devices, nodes = trainer["devices"], trainer.get("num_nodes", 1)
        single = devices == 1 or (isinstance(devices, list) and len(devices) == 1)
        require(single, "trainer.devices", "1, or one GPU as in [2], unless trainer=ddp", devices)
        require(nodes == 1, "trainer.num_nodes", "1 unless trainer=ddp", nodes)
    accelerator = _accelerator(trainer)
    require(accelerator == "cpu" or workers == 1, "workers", "1 unless trainer=cpu", workers)
    return trainer | {"accelerator": accelerator}


def _accelerator(trainer: dict[str, Any]) -> str:
    accelerator = trainer["accelerator"]
    if accelerator == "auto":
        # Lightning would pick Apple's MPS too, which lacks the sparse kernels.
        return "cuda" if torch.cuda.is_available() else "cpu"
    if accelerator == "cuda" and not torch.cuda.is_available():
        raise HetlabError("torch finds no CUDA device. Use trainer=cpu.")
    return accelerator


def _distributed(settings: dict[str, Any]) -> tuple[dict[str, Any], Place]:
    """The trainer's settings with numbers for `auto`, and this process's place."""
    require(settings["workers"] == 1, "workers", "1 with trainer=ddp", settings["workers"])
    loader = settings["loader"]["name"]
    require(loader != "full", "loader", "sampled with trainer=ddp, which shares batches", loader)
    trainer = {"num_nodes": "auto"} | settings["trainer"]
    for key, annotation in _DDP.items():
        check_value(f"trainer.{key}", trainer[key], annotation)
    devices, nodes = (None if trainer[key] == "auto" else trainer[key] for key in _DDP)
    gpus = torch.cuda.device_count() if _accelerator(trainer) == "cuda" else 0
    listed = isinstance(devices, list)
    place = find_place(len(devices) if isinstance(devices, list) else devices, nodes, gpus)
    devices = devices or place.devices
    if gpus or listed:
        chosen = devices if isinstance(devices, list) else range(devices)
        exist = len(set(chosen) & set(range(gpus))) == len(chosen)
        require(exist, "trainer.devices", f"among the {gpus} GPUs in use here", devices)
    return trainer | {"devices": devices, "num_nodes": place.nodes}, place
