"""Checking settings against the annotations of the class that takes them."""

import inspect
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from annotated_types import Ge, MinLen
from pydantic import ConfigDict, TypeAdapter, ValidationError

from hetlab.errors import HetlabError, require, unknown
from hetlab.settings import DATA_PATHS, Count, ReportSetting, Seed
from hetlab.targets import locate, nested_targets

_STRICT = ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)
_TOP_LEVEL = {
    "seed": Seed,
    "runs": Count,
    "workers": Count,
    "patience": Count,
    "metric": str | None,
    "resume": bool,
    "check_memory": bool,
    "report": ReportSetting,
    **dict.fromkeys(("optimizer", "scheduler", "callbacks", "logger"), dict),
}
_TRAINER = {
    "max_epochs": Count,
    "accelerator": Literal["auto", "cpu", "cuda"],
    "devices": Literal["auto"] | Count | Annotated[list[Annotated[int, Ge(0)]], MinLen(1)],
    "num_nodes": Literal["auto"] | Count,
}


def checked(config: dict[str, Any], may_distribute: bool = False) -> dict[str, Any]:
    """The config as a run records it: with absolute paths, so that any folder finds the data."""
    from hetlab.models.base import NodeModel

    for key, annotation in _TOP_LEVEL.items():
        check_value(key, config[key], annotation)
    model, dataset = config["model"], config["dataset"]
    check_arguments("model", arguments_of(model), locate(model["_target_"], NodeModel))
    _check_trainer(config, may_distribute)
    paths = (key for key in DATA_PATHS if isinstance(dataset.get(key), str))
    absolute = {key: str(Path(dataset[key]).expanduser().absolute()) for key in paths}
    return config | {"dataset": dataset | absolute}


def _check_trainer(config: dict[str, Any], may_distribute: bool) -> None:
    from pytorch_lightning import Trainer

    trainer, workers = {"num_nodes": 1} | config["trainer"], config["workers"]
    for key, annotation in _TRAINER.items():
        check_value(f"trainer.{key}", trainer[key], annotation)
    check_arguments("trainer", {key: trainer[key] for key in trainer.keys() - _TRAINER}, Trainer)
    precision, rule = trainer.get("precision"), "32 or bf16-mixed"
    require(
        precision in (None, 32, "32", "32-true", "bf16", "bf16-mixed"),
        "trainer.precision",
        rule,
        precision,
    )
    if trainer.get("strategy") != "ddp":
        devices, nodes = trainer["devices"], trainer["num_nodes"]
        single = devices == 1 or (isinstance(devices, list) and len(devices) <= workers)
        rule = "1, or at most a GPU for each worker as in [2], unless trainer=ddp"
        require(single, "trainer.devices", rule, devices)
        require(nodes == 1, "trainer.num_nodes", "1 unless trainer=ddp", nodes)
        return
    if not may_distribute:
        raise HetlabError(
            "trainer=ddp is for one `hetlab train` command, not for -m, tune or Python. "
            "Train each configuration by itself, or spread them with workers=N."
        )
    require(workers == 1, "workers", "1 with trainer=ddp", workers)
    loader = config["loader"]["name"]
    require(loader != "full", "loader", "sampled with trainer=ddp, which shares batches", loader)


def arguments_of(section: dict[str, Any]) -> dict[str, Any]:
    own = ("_target_", "_convert_", "_recursive_", "name")
    return {key: value for key, value in section.items() if key not in own}


def check_value(key: str, value: Any, annotation: Any) -> None:
    try:
        TypeAdapter(annotation, config=_STRICT).validate_python(value)
    except ValidationError as error:
        rules = (
            "a list of " * any(isinstance(place, int) for place in each["loc"])
            + each["msg"].removeprefix("Input should be ")
            for each in error.errors()
        )
        rule = " or ".join(dict.fromkeys(rules))
        raise HetlabError(f"{key} must be {rule}, not {value!r}.") from error


def check_arguments(section: str, settings: dict[str, Any], cls: type) -> None:
    """Refuse a setting that `cls` does not take, and a value that its annotation rules out."""
    annotations = parameters_of(cls)
    for name, value in settings.items():
        if name not in annotations:
            raise unknown("setting", f"{section}.{name}", (f"{section}.{n}" for n in annotations))
        if not any(nested_targets(value)):
            check_value(f"{section}.{name}", value, annotations[name])


def parameters_of(cls: type) -> dict[str, Any]:
    """A constructor's parameters, with those that its `**keywords` pass on to a base class."""
    annotations: dict[str, Any] = {}
    for base in cls.__mro__[:-1]:
        if "__init__" not in vars(base):
            continue
        constructor = inspect.unwrap(vars(base)["__init__"])
        hints = get_type_hints(constructor, include_extras=True)
        _, *parameters = inspect.signature(constructor).parameters.values()
        named = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
        annotations = {name: hints.get(name, Any) for name in named} | annotations
        if len(named) == len(parameters):
            break
    return annotations
