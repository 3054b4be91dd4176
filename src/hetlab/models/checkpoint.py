"""Checkpoints in Lightning's format, which hold only tensors and plain values."""

import io
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytorch_lightning
import torch
from torch import Tensor

from hetlab import __version__
from hetlab.errors import HetlabError
from hetlab.files import atomic_path
from hetlab.migration import upgraded_checkpoint
from hetlab.ops.transfer import on_host
from hetlab.targets import dotted_path

FORMAT_VERSION = 2
_UNREADABLE = pickle.UnpicklingError, RuntimeError, OSError, EOFError, LookupError, AttributeError


def description(model: Any) -> dict[str, Any]:
    """What hetlab adds to Lightning's keys, so that a checkpoint alone rebuilds its model."""
    return {
        "format_version": FORMAT_VERSION,
        "hetlab_version": __version__,
        "model": {"target": dotted_path(type(model)), "settings": model.settings},
        "hyper_parameters": {**model.hparams, **model.settings},
        "schema": model.schema.to_dict(),
        "metric": model.metric,
    }


def weights_checkpoint(model: Any, state: dict[str, Tensor], /, **facts: Any) -> dict[str, Any]:
    """As that of `Trainer.save_checkpoint(weights_only=True)`, before the model's hook."""
    stored = description(model) | {"hyper_parameters": model.settings, "state_dict": state}
    return stored | {"pytorch-lightning_version": pytorch_lightning.__version__} | facts


def save_weights(model: Any, state: dict[str, Tensor], path: Path, /, **facts: Any) -> None:
    """For a `state` of an earlier epoch."""
    with atomic_path(path) as scratch:
        torch.save(weights_checkpoint(model, on_host(dict(state)), **facts), scratch)


def check_plain(model: Any, stored: dict[str, Any]) -> None:
    torch.save(stored, file := io.BytesIO())
    if objects := _objects_in(file):
        raise HetlabError(
            f"{type(model).__name__} puts {objects} in its checkpoint, so the run could not be "
            "opened. Its on_save_checkpoint must save only tensors and plain values."
        )


def _objects_in(path: Any) -> str:
    """The names of what only a full unpickling would build. Nothing is run to find them."""
    with suppress(*_UNREADABLE, ValueError):
        if hasattr(path, "seek"):
            path.seek(0)
        return ", ".join(sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path)))
    return ""


def read_checkpoint(path: Any, weights_only: bool = True) -> dict[str, Any]:
    """In today's format, whichever release wrote it."""
    try:
        stored = upgraded_checkpoint(torch.load(path, "cpu", weights_only=weights_only))
    except FileNotFoundError as error:
        raise HetlabError(f"There is no checkpoint at {path}.") from error
    except _UNREADABLE as error:
        if weights_only is not False and (objects := _objects_in(path)):
            raise HetlabError(
                f"{path} holds more than tensors and plain values: {objects}. Opening it can run "
                "code. If you trust it, call load_from_checkpoint(path, weights_only=False)."
            ) from error
        raise HetlabError(f"{path} is damaged, or is not a hetlab checkpoint.") from error
    if (version := stored.get("format_version", 1)) > FORMAT_VERSION:
        raise HetlabError(
            f"{path} has format version {version}, and this hetlab reads up to "
            f"{FORMAT_VERSION}. Upgrade hetlab to open it."
        )
    return stored
