"""Working inside a user's process, and leaving it as it was found."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_SET_BY_LIGHTNING = ("PL_GLOBAL_SEED", "PL_SEED_WORKERS", "CUBLAS_WORKSPACE_CONFIG")


@contextmanager
def log_level(level: int, *loggers: logging.Logger) -> Iterator[None]:
    with ExitStack() as stack:
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        yield


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's tips, and the notices that libraries address to each other."""
    names = "pytorch_lightning", "lightning_fabric"
    with log_level(logging.ERROR, *map(logging.getLogger, names)), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="|".join(names))
        yield


@contextmanager
def restoring_randomness() -> Iterator[None]:
    """Undo `seed_everything`, and what a `Trainer` sets for determinism."""
    import torch
    from pytorch_lightning.utilities.seed import isolate_rng

    variables = {name: os.environ[name] for name in _SET_BY_LIGHTNING if name in os.environ}
    deterministic = torch.are_deterministic_algorithms_enabled()
    only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
    benchmark = torch.backends.cudnn.benchmark
    try:
        with isolate_rng(include_cuda=torch.cuda.is_initialized()):
            yield
    finally:
        for name in _SET_BY_LIGHTNING:
            os.environ.pop(name, None)
        os.environ.update(variables)
        if deterministic != torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(deterministic, warn_only=only_warns)
        torch.backends.cudnn.benchmark = benchmark


@contextmanager
def torch_defaults() -> Iterator[None]:
    """float32 on the CPU with gradients, whatever the caller has set."""
    import torch

    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield
