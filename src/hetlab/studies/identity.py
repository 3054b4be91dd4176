"""When two runs are the same run: equal settings, data and training code."""

import inspect
import platform
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

import hetlab
from hetlab.data.cache import digest, file_digest
from hetlab.data.module import GraphData
from hetlab.data.storage import save_graph
from hetlab.models.base import NodeModel
from hetlab.settings import deciding_settings
from hetlab.training.run import Run

_PACKAGE = Path(hetlab.__file__).parent
_TRAINING_CODE = ("ops", "graph", "data", "layers", "models", "training")
_ONLY_WATCHING = ("training/progress.py", "training/tracking.py")


def run_key(run: Run, data_checksum: str, *more: Any) -> str:
    settings = {
        key: float(value) if type(value) is int else value  # dropout=0 is dropout=0.0
        for key, value in deciding_settings(run.config, run.data.checksum).items()
    }
    own = [*_own_code(run.model.model_class(), NodeModel), *_own_code(type(run.data), GraphData)]
    return digest([settings, data_checksum, code_digest(), own, *more])


def machine() -> list[Any]:
    """What a time depends on, besides the run."""
    return [platform.node(), torch.get_num_threads()]


def content_checksum(data: GraphData) -> str:
    """For a data set that cannot name its inputs."""
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "graph.safetensors")
        save_graph(data.graph, path)
        return file_digest(path)


@cache
def code_digest() -> str:
    files = (path for part in _TRAINING_CODE for path in (_PACKAGE / part).rglob("*.py"))
    named = {path.relative_to(_PACKAGE).as_posix(): path for path in files}
    return digest({name: file_digest(named[name]) for name in named.keys() - _ONLY_WATCHING})


def _own_code(cls: type, base: type) -> list[str]:
    """The files that define a user's class and its parents."""
    paths = (Path(inspect.getfile(each)) for each in cls.__mro__ if issubclass(each, base))
    return [file_digest(path) for path in paths if not path.is_relative_to(_PACKAGE)]
