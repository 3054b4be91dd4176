"""When two runs are the same run: equal settings, data and training code."""

import inspect
import platform
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

import hetlab
from hetlab.data.cache import digest, file_digest
from hetlab.data.module import GraphData
from hetlab.data.storage import save_graph
from hetlab.settings import deciding_settings, training_settings
from hetlab.targets import locate, nested_targets

_PACKAGE = Path(hetlab.__file__).parent
_TRAINING_CODE = ("ops", "graph", "tasks", "data", "layers", "models", "training")
_LIBRARIES = {*sys.stdlib_module_names, "hetlab", "torch", "pytorch_lightning", "lightning_fabric"}
_ONLY_WATCHING = ("training/progress.py", "training/tracking.py", "training/wandb_runs.py")


def run_key(config: dict[str, Any], data: GraphData, data_checksum: str, *more: Any) -> str:
    settings = {
        key: float(value) if type(value) is int else value  # dropout=0 is dropout=0.0
        for key, value in deciding_settings(config, data.checksum).items()
    }
    named = [
        *nested_targets(training_settings(config)),
        *filter(None, [config["model"].get("module")]),
    ]
    own = [checksum for path in named for checksum in _own_code(locate(path))]
    return digest([settings, data_checksum, code_digest(), own, *more])


def machine() -> list[Any]:
    """What a time depends on, besides the run."""
    return [platform.node(), torch.get_num_threads()]


def content_checksum(data: GraphData) -> str:
    """For a data set that cannot name its inputs."""
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "graph.safetensors")
        save_graph(data.labelled_graph, path)
        return file_digest(path)


@cache
def code_digest() -> str:
    files = [path for part in _TRAINING_CODE for path in (_PACKAGE / part).rglob("*.py")]
    files += [_PACKAGE / "train.py", _PACKAGE / "config" / "build.py"]
    named = {path.relative_to(_PACKAGE).as_posix(): path for path in files}
    return digest({name: file_digest(named[name]) for name in named.keys() - _ONLY_WATCHING})


def _own_code(target: Any) -> list[str]:
    """The files that define a user's class and its parents."""
    parts = getattr(target, "__mro__", [target])
    own = (each for each in parts if each.__module__.partition(".")[0] not in _LIBRARIES)
    return [file_digest(Path(inspect.getfile(each))) for each in own]
