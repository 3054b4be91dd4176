"""The processes of `trainer=ddp`. Lightning finds or starts them; they meet once for all seeds."""

import os
import signal
import socket
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import psutil
import torch
import torch.distributed as dist
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from hetlab.errors import HetlabError, require
from hetlab.host import quiet_lightning

_TO_MEET, _TO_ANSWER = timedelta(minutes=10), timedelta(hours=1)
_LOOPBACK = "127.0.0.1"

Value = TypeVar("Value")
environment: ClusterEnvironment | None = None
"""While the processes are together. A caller's own process group is none of hetlab's."""


class LostProcess(HetlabError):
    """Another process of the run has ended, and has given its own reason if it could."""


def is_distributed() -> bool:
    return environment is not None


def is_first() -> bool:
    return not is_distributed() or dist.get_rank() == 0


def from_first(compute: Callable[..., Value], *arguments: Any) -> Value:
    """The value that the first process computes."""
    box: list[Any] = [compute(*arguments) if is_first() else None]
    if is_distributed():
        dist.broadcast_object_list(box, src=0)
    return box[0]


def gathered(value: Value) -> list[Value]:
    """Each process's value, by rank."""
    values = [value] * (dist.get_world_size() if is_distributed() else 1)
    if is_distributed():
        dist.all_gather_object(values, value)
    return values


def stop_on_sigterm() -> None:
    """As on Ctrl-C. It is how torchrun and Slurm end a run."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def launcher_of(trainer: dict[str, Any], gpus: int) -> tuple[ClusterEnvironment, dict[str, Any]]:
    """What started this process, and the trainer's settings with numbers for `auto`."""
    found: ClusterEnvironment
    if TorchElasticEnvironment.detect():
        found, here = TorchElasticEnvironment(), int(os.environ["LOCAL_WORLD_SIZE"])
    elif SLURMEnvironment.detect() and (tasks := int(os.environ["SLURM_NTASKS"])) > 1:
        per_node = str(tasks // int(os.environ.get("SLURM_NNODES", 1)))
        here = int(os.environ.setdefault("SLURM_NTASKS_PER_NODE", per_node))
        found = SLURMEnvironment(auto_requeue=False)
    else:
        found, here = LightningEnvironment(), gpus
    usual = {"devices": here, "num_nodes": max(found.world_size() // max(here, 1), 1)}
    trainer = trainer | {key: usual[key] for key in usual if trainer.get(key, "auto") == "auto"}
    if not trainer["devices"]:
        raise HetlabError("On the CPU, trainer=ddp needs trainer.devices=N, its processes.")
    if found.world_size() > 1 and found.world_size() % here:
        raise HetlabError("The launcher must start equally many processes on each machine.")
    if isinstance(found, LightningEnvironment) and (nodes := trainer["num_nodes"]) > 1:
        for name in sorted({"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"} - os.environ.keys()):
            raise HetlabError(f"trainer=ddp needs the environment variable {name} here.")
        rank = os.environ["NODE_RANK"]
        require(rank in map(str, range(nodes)), "NODE_RANK", f"a number below {nodes}", rank)
    return found, trainer


@contextmanager
def together(found: ClusterEnvironment, **trainer: Any) -> Iterator[None]:
    """Be one of the run's processes. Each learns of another's end from their closed connection."""
    global environment
    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stop_on_sigterm()
        strategy: Any = DDPStrategy(cluster_environment=found)
        try:
            with quiet_lightning():
                Trainer(strategy=strategy, logger=False, **trainer)
                strategy.launcher.launch(strategy.set_world_ranks)
        except (MisconfigurationException, TypeError, ValueError) as error:
            raise HetlabError(f"trainer.devices or trainer.num_nodes: {error}") from error
        stack.callback(
            strategy.launcher.kill, signal.SIGTERM if os.name == "nt" else signal.SIGKILL
        )
        try:
            _meet(found, strategy.root_device)
            environment = found
            yield
            gathered(None)  # None leaves while another still reads from it.
        except RuntimeError as error:
            if not (isinstance(error, dist.DistError) or "gloo" in str(error)):
                raise
            traceback.clear_frames(error.__traceback__)  # They would keep the group alive.
            raise LostProcess("Another process of this run has stopped, or is cut off.") from error
        finally:
            environment = None
            # A thread of gloo's that is still at work when Python ends aborts the process.
            if dist.is_initialized():
                dist.destroy_process_group()
        for process in strategy.launcher.procs:
            process.wait()


def _meet(found: ClusterEnvironment, device: torch.device) -> None:
    """Lightning would listen on every address, even for a run on one machine."""
    address, port = found.main_address, found.main_port
    rank, size, listener = found.global_rank(), found.world_size(), None
    hosts = rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    try:
        if address in (_LOOPBACK, "localhost"):
            interfaces = psutil.net_if_addrs().items()
            name = next(k for k, own in interfaces if any(x.address == _LOOPBACK for x in own))
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            listener = socket.create_server((_LOOPBACK, port)).detach() if hosts else None
        store = dist.TCPStore(address, port, size, hosts, _TO_MEET, master_listen_fd=listener)
    except (dist.DistError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise HetlabError(
            f"The {size} processes did not meet at {address}:{port}: {cause}"
        ) from error
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Objects and small counts go through gloo on GPUs too: NCCL does not notice a closed peer.
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=_TO_ANSWER)
