"""Types for settings. The command and the Python API check values against them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Lt

Count = Annotated[int, Ge(1)]
Seed = Annotated[int, Ge(0), Lt(2**31)]
Rate = Annotated[float, Ge(0), Lt(1)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
ReportSetting = bool | Literal["auto", "quick"]

USUAL_OPTIMIZER = {"_target_": "hetlab.models.optimizer.LazyAdam", "lr": None, "weight_decay": None}
OF_OPTIMIZER_TOO = ("lr", "weight_decay")
"""Under `optimizer`, these stand for the model's, if it has them."""
LOWER_IS_BETTER = ("mae", "rmse", "calibration_error")
BESIDE_TRAINING = ("seed", "runs", "workers", "resume", "check_memory", "logger", "report")
"""The settings that have no part in how a given seed is trained."""
SHORTHANDS = {"aggregator": ("name", "aggregator"), "depth": ("layers", "layers")}
"""Groups that stand for a model's setting: the group's key, and the model's."""
OUTPUT_DIR = "${hydra:runtime.output_dir}"
"""It stays in a job's settings, since the job's folder depends on them."""
DATA_PATHS = ("path", "labels")
"""The settings of a data set that name the user's files."""


def training_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in BESIDE_TRAINING}


def deciding_settings(settings: dict[str, Any], data_checksum: str | None) -> dict[str, Any]:
    """What makes two runs the same, by key. Data with a checksum are the same in any place."""
    places = [f"dataset.{key}" for key in DATA_PATHS if data_checksum]
    named = flattened(training_settings(settings))
    return {key: value for key, value in named if not (key in places and isinstance(value, str))}


def in_folder(settings: Any, folder: Path) -> Any:
    """The settings with this folder for `OUTPUT_DIR`."""
    if isinstance(settings, dict):
        return {key: in_folder(value, folder) for key, value in settings.items()}
    if isinstance(settings, list):
        return [in_folder(each, folder) for each in settings]
    if isinstance(settings, str):
        return settings.replace(OUTPUT_DIR, str(folder.absolute()))
    return settings


def flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under its key on the command line."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
