"""Checkpoints in Lightning's format, which hold only tensors and plain values."""

import pickle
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


def save_weights(model: Any, state: dict[str, Tensor], path: Path, **facts: int) -> None:
    """As `Trainer.save_checkpoint(weights_only=True)`, for a `state` of an earlier epoch."""
    stored = description(model) | facts | {"state_dict": on_host(dict(state))}
    stored["hyper_parameters"] = model.settings
    stored["pytorch-lightning_version"] = pytorch_lightning.__version__
    with atomic_path(path) as scratch:
        torch.save(stored, scratch)


def read_checkpoint(path: Any, weights_only: bool = True) -> dict[str, Any]:
    """In today's format, whichever release wrote it."""
    try:
        stored = upgraded_checkpoint(torch.load(path, "cpu", weights_only=weights_only))
    except FileNotFoundError as error:
        raise HetlabError(f"There is no checkpoint at {path}.") from error
    except (
        pickle.UnpicklingError, RuntimeError, OSError, EOFError, LookupError, AttributeError
    ) as error:  # fmt: skip
        raise HetlabError(f"{path} is damaged, or is not a hetlab checkpoint.") from error
    if (version := stored.get("format_version", 1)) > FORMAT_VERSION:
        raise HetlabError(
            f"{path} has format version {version}, and this hetlab reads up to "
            f"{FORMAT_VERSION}. Upgrade hetlab to open it."
        )
    return stored
