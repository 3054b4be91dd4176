"""The processes of a distributed run: which one this is, and how they start, meet and part."""

import multiprocessing
import os
import signal
import socket
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import psutil
import torch
import torch.distributed as dist
from pytorch_lightning.plugins.environments import SLURMEnvironment

from hetlab.errors import HetlabError, require
from hetlab.training.workers import leave_with_parent

_TO_MEET = timedelta(minutes=10)
_TO_ANSWER = timedelta(hours=1)
_LOOPBACK = "127.0.0.1"

Value = TypeVar("Value")


class LostProcess(HetlabError):
    """Another process of the run has ended, and has given its own reason if it could."""


@dataclass(frozen=True)
class Place:
    """One of `devices` processes on one of `nodes` machines."""

    devices: int
    nodes: int = 1
    local_rank: int = 0
    node_rank: int = 0
    meeting: tuple[str, int] | Path | None = None
    """The first process's address and port, or a file. None until processes are started here."""
    starts_others: bool = False
    """Whether it is to start its machine's other processes, as torchrun or Slurm would."""
    starter: Connection | None = None
    """If so started, where it says that it has come as far as the meeting."""

    @property
    def rank(self) -> int:
        return self.node_rank * self.devices + self.local_rank

    @property
    def size(self) -> int:
        return self.nodes * self.devices


def find_place(devices: int | None, nodes: int | None, gpus: int) -> Place:
    """From what a launcher has put in the environment. A number that is given must agree."""
    if "LOCAL_WORLD_SIZE" in os.environ:
        launcher, size, here = "torchrun", _number("WORLD_SIZE"), _number("LOCAL_WORLD_SIZE")
        ranks, meeting = (_number("LOCAL_RANK"), _number("GROUP_RANK")), _given_meeting()
    elif SLURMEnvironment.detect() and _number("SLURM_NTASKS") > _number("SLURM_NNODES", 1):
        launcher, size = "Slurm", _number("SLURM_NTASKS")
        here = _number("SLURM_NTASKS_PER_NODE", size // _number("SLURM_NNODES", 1))
        ranks, meeting = (_number("SLURM_LOCALID"), _number("SLURM_NODEID")), _slurm_meeting()
    else:
        return _place_of_a_machine(devices or gpus, nodes)
    if size % here or ranks[0] >= here:
        raise HetlabError(f"{launcher} must start equally many processes on each machine.")
    require(devices in (None, here), "trainer.devices", f"{here}, as {launcher} has it", devices)
    rule = f"{size // here}, as {launcher} has it"
    require(nodes in (None, size // here), "trainer.num_nodes", rule, nodes)
    return Place(here, size // here, *ranks, meeting)


def _place_of_a_machine(devices: int, nodes: int | None) -> Place:
    """The command was given once on each machine, by hand or as Slurm's one task there."""
    if SLURMEnvironment.detect() and (tasks := _number("SLURM_NTASKS")) > 1:
        require(nodes in (None, tasks), "trainer.num_nodes", f"{tasks}, as Slurm has it", nodes)
        return Place(devices or 1, tasks, 0, _number("SLURM_NODEID"), _slurm_meeting(), True)
    if nodes in (None, 1):
        if not devices:
            raise HetlabError("On the CPU, trainer=ddp needs trainer.devices=N, its processes.")
        return Place(devices, starts_others=True)
    node = _number("NODE_RANK")
    require(node < nodes, "NODE_RANK", f"below trainer.num_nodes={nodes}", node)
    return Place(devices or 1, nodes, 0, node, _given_meeting(), True)


def _variable(name: str, default: int | None = None) -> str:
    if (value := os.environ.get(name, default)) is None:
        raise HetlabError(f"trainer=ddp needs the environment variable {name} here.")
    return str(value)


def _number(name: str, default: int | None = None) -> int:
    value = _variable(name, default)
    require(value.isdecimal(), name, "a whole number", value)
    return int(value)


def _given_meeting() -> tuple[str, int]:
    return _variable("MASTER_ADDR"), _number("MASTER_PORT")


def _slurm_meeting() -> tuple[str, int]:
    # The constructor would insist on --ntasks-per-node.
    slurm = object.__new__(SLURMEnvironment)
    return slurm.main_address, slurm.main_port


@contextmanager
def together(place: Place, gpu: int | None, work: Callable[[Place], None]) -> Iterator[None]:
    """Be one of the run's processes. Any that this one has to start call `work` with their place.

    Each learns of another's end at their next exchange, from the closed connection.
    """
    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stop_on_sigterm()
        if place.meeting is None:
            scratch = stack.enter_context(TemporaryDirectory(prefix="hetlab-"))
            place = replace(place, meeting=Path(scratch, "meeting"))
        others = _start_others(place, work, stack) if place.starts_others else []
        if place.starter:
            place.starter.send(True)
        try:
            _meet(place, gpu)
            yield
            gathered(None)  # None leaves while another still reads from it.
        except RuntimeError as error:
            if not (isinstance(error, dist.DistError) or "gloo" in str(error)):
                raise
            traceback.clear_frames(error.__traceback__)  # They would keep the group alive.
            raise LostProcess("Another process of this run has stopped, or is cut off.") from error
        finally:
            # A thread of gloo's that is still at work when Python ends aborts the process.
            if dist.is_initialized():
                dist.destroy_process_group()
        for process in others:
            process.join()


def stop_on_sigterm() -> None:
    """As on Ctrl-C. It is how torchrun and Slurm end a run."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def from_first(value: Value) -> Value:
    """The first process's value."""
    box = [value]
    if dist.is_initialized():
        dist.broadcast_object_list(box, src=0)
    return box[0]


def gathered(value: Value) -> list[Value]:
    """Each process's value, by rank."""
    if not dist.is_initialized():
        return [value]
    values = [value] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def _meet(place: Place, gpu: int | None) -> None:
    """Objects and small counts go through gloo on GPUs too: NCCL does not notice a closed peer."""
    if isinstance(place.meeting, Path) or _is_loopback(place.meeting):
        # Left alone, gloo listens on the address of the machine's name.
        interfaces = psutil.net_if_addrs().items()
        name = next(name for name, own in interfaces if any(a.address == _LOOPBACK for a in own))
        os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
    if gpu is not None:
        torch.cuda.set_device(gpu)
    dist.init_process_group(
        "gloo" if gpu is None else "cpu:gloo,cuda:nccl",
        store=_store(place),
        rank=place.rank,
        world_size=place.size,
        timeout=_TO_ANSWER,
    )


def _is_loopback(meeting: Any) -> bool:
    return meeting[0] in (_LOOPBACK, "localhost")


def _store(place: Place) -> dist.Store:
    if isinstance(place.meeting, Path):
        return dist.FileStore(str(place.meeting), place.size)
    assert place.meeting is not None
    address, port = place.meeting
    hosts = place.rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    try:
        listener = None
        if hosts and _is_loopback(place.meeting):  # torch would listen on every address.
            listener = socket.create_server((_LOOPBACK, port)).detach()
        return dist.TCPStore(address, port, place.size, hosts, _TO_MEET, master_listen_fd=listener)
    except (dist.DistError, OSError) as error:
        raise HetlabError(
            f"The run's {place.size} processes did not meet at {address}:{port}: "
            f"{str(error).splitlines()[0]}"
        ) from error


def _start_others(place: Place, work: Callable[[Place], None], stack: ExitStack) -> list[Any]:
    """Lightning's launcher would run the command line again, Hydra and its folder included."""
    context, processes, answers = multiprocessing.get_context("spawn"), [], []
    for local_rank in range(1, place.devices):
        answer, sender = context.Pipe(duplex=False)
        other = replace(place, local_rank=local_rank, starts_others=False, starter=sender)
        process = context.Process(target=_serve, args=(work, other))
        process.start()
        sender.close()
        stack.callback(process.join)
        stack.callback(process.kill)
        processes.append(process)
        answers.append(stack.enter_context(answer))
    try:
        for answer in answers:
            answer.recv()
    except EOFError as error:
        raise LostProcess("Another process of this run could not start.") from error
    return processes


def _serve(work: Callable[[Place], None], place: Place) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    leave_with_parent()
    work(place)
