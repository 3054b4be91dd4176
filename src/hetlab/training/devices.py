"""Which device a run or a prediction takes."""

import multiprocessing
import re
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from pytorch_lightning.accelerators import CUDAAccelerator

from hetlab.errors import HetlabError, require


def accelerator(wanted: str) -> str:
    """`auto` is CUDA if it starts. Lightning would pick Apple's MPS too, which lacks kernels."""
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return "cpu"
    if not torch.cuda.is_available():
        raise HetlabError("torch finds no CUDA device. Use the CPU.")
    try:
        # A card is listed even if its driver is too old. This starts CUDA, and occupies no card.
        with suppress(AssertionError):  # A build without CUDA, whose card is a simulated one.
            torch.cuda.init()
    except RuntimeError as error:
        cause = re.split(r"\.\s|\n", str(error))[0].rstrip(".")
        if wanted != "auto":
            raise HetlabError(f"CUDA does not start: {cause}. Use the CPU.") from error
        _say_once(f"Using the CPU, since CUDA does not start: {cause}.")
        return "cpu"
    return "cuda"


@cache
def _say_once(line: str) -> None:
    if multiprocessing.parent_process() is None:
        print(line, file=sys.stderr)


def cards(devices: Any) -> list[int]:
    """Those that workers are spread over: the ones that `trainer.devices` lists, or else all."""
    return devices if isinstance(devices, list) else list(range(torch.cuda.device_count()))


def named_device(name: Any) -> torch.device:
    """For "auto", "cpu", "cuda" or "cuda:N"."""
    found = re.fullmatch(r"(auto|cpu|cuda|gpu)(?::(\d+))?", str(name).lower())
    require(bool(found), "device", "auto, cpu, cuda, or a card as in cuda:1", name)
    assert found
    if accelerator(found[1]) == "cpu":
        return torch.device("cpu")
    index, count = int(found[2] or 0), torch.cuda.device_count()
    require(index < count, "device", f"one of the {count} cards here, from cuda:0", name)
    return CUDAAccelerator.get_parallel_devices([index])[0]


def usual_device(trainer: dict[str, Any]) -> torch.device:
    """For a run with these settings: a card if there is one, and one that it named if possible."""
    if trainer.get("accelerator") == "cpu":
        return torch.device("cpu")
    named = (k for k in cards(trainer.get("devices")) if k < torch.cuda.device_count())
    return named_device(f"auto:{next(named, 0)}")


def name_of(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def kind_of(trainer: dict[str, Any]) -> list[str]:
    """The names of the devices on which a run with these settings may train."""
    if accelerator(trainer["accelerator"]) == "cpu":
        return ["cpu"]
    return sorted({name_of(named_device(f"cuda:{k}")) for k in cards(trainer["devices"])})


def keeping_to(device: torch.device) -> AbstractContextManager[Any]:
    """Even for the CPU, Lightning and torch's optimizers start CUDA wherever it is available.

    Hiding the cards through the environment would hide them from the caller for good.
    """
    return patch("torch.cuda.is_available", bool) if device.type == "cpu" else nullcontext()
