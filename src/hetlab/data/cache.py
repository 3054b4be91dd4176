"""Prepared graphs, and tensors derived from them, kept on disk and shared between processes."""

import hashlib
import inspect
import json
import logging
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import platformdirs
import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from hetlab.data.storage import graph_from, save_graph, save_tensors
from hetlab.graph import LabelledGraph
from hetlab.host import log_level

log = logging.getLogger(__name__)

_origins = WeakTensorKeyDictionary()
"""For each tensor of a cached graph, its file and its name there."""
_WORTH_KEEPING = 1 << 20
"""From fewer bytes than this, building again is as quick as opening a file."""


def cache_folder() -> Path:
    return Path(
        os.environ.get("HETLAB_CACHE") or platformdirs.user_cache_dir("hetlab")
    ).expanduser()


def digest(value: object) -> str:
    """A checksum of JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached_graph(checksum: str, build: Callable[[], LabelledGraph]) -> LabelledGraph:
    """The graph whose inputs have this checksum, mapped from its file even if it was just built.

    The warnings of the build, such as those of dropped rows, are given again on each use.
    """

    def write() -> None:
        graph, warnings = _with_warnings(build)
        save_graph(graph, path, {"warnings": json.dumps(warnings)})

    path = cache_folder() / "graphs" / f"{digest([checksum, _code_digest()])[:32]}.safetensors"
    tensors, metadata = _mapped(path, write)
    for warning in json.loads(metadata["warnings"]):
        log.warning(warning)
    for name, tensor in tensors.items():
        _origins[tensor] = path, name
    return graph_from(tensors)


def persisted(build: Callable[..., dict[str, Tensor]], *arguments: Any) -> dict[str, Tensor]:
    """`build(*arguments)`, kept beside a cached graph and mapped from there.

    Arguments are tensors and JSON values. The result is kept only if every tensor is one that
    `cached_graph` returned. So a view of a graph shares what depends on the tensors that
    it kept, and can neither find nor store what depends on those that it replaced.
    """
    if "<" in build.__qualname__:
        raise ValueError(f"{build.__qualname__} could depend on more than its arguments.")
    tensors = [each for each in arguments if isinstance(each, Tensor)]
    cached = all(each in _origins for each in tensors)
    paths = {_origins[each][0] for each in tensors} if cached else set()
    large = sum(each.nbytes for each in tensors) >= _WORTH_KEEPING
    if not (large and len(paths) == 1 and (graph := paths.pop()).exists()):
        return build(*arguments)

    def write() -> None:
        # Mapped anew, so that a write to this process's copy never reaches the cache.
        stored = load_file(graph)
        clean = (stored[_origins[x][1]] if isinstance(x, Tensor) else x for x in arguments)
        save_tensors(build(*clean), path)

    recipe = [build.__module__, build.__qualname__, file_digest(Path(inspect.getfile(build)))]
    named = [{"tensor": _origins[x][1]} if isinstance(x, Tensor) else x for x in arguments]
    path = graph.with_suffix(f".{digest([recipe, named])[:32]}.safetensors")
    return _mapped(path, write)[0]


def _mapped(path: Path, write: Callable[[], None]) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A file's tensors and metadata. If it is missing or damaged, the first to ask writes it."""

    # Tensors made in inference mode could not be trained on.
    @torch.inference_mode(False)
    def read() -> tuple[dict[str, Tensor], dict[str, str]]:
        with safe_open(path, "pt") as file:
            return file.get_tensors(), file.metadata()

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        with suppress(FileNotFoundError, SafetensorError):
            return read()
        write()
        return read()


def _with_warnings(build: Callable[[], LabelledGraph]) -> tuple[LabelledGraph, list[str]]:
    """The graph, and what the readers log. That is held back, unless the build fails."""
    readers, records = logging.getLogger("hetlab.data"), BufferingHandler(sys.maxsize)
    try:
        with log_level(logging.WARNING, readers), ExitStack() as stack:
            stack.callback(readers.removeHandler, records)
            stack.callback(setattr, readers, "propagate", readers.propagate)
            readers.addHandler(records)
            readers.propagate = False
            return build(), [record.getMessage() for record in records.buffer]
    except BaseException:
        for record in records.buffer:
            log.warning(record.getMessage())
        raise


@cache
def _code_digest() -> str:
    """The code that prepares a graph is one of its inputs."""
    package, parts = Path(__file__).parents[1], ("data", "graph", "tasks")
    sources = [path for part in parts for path in (package / part).rglob("*.py")]
    return digest([file_digest(path) for path in sorted(sources)])
