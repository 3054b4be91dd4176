"""Real processes that meet on 127.0.0.1."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

LOOPBACK = "127.0.0.1"
ROOT = Path(__file__).parents[2]


@contextmanager
def meeting():
    """A port that no other test is given meanwhile, and on which a server may still listen."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind((LOOPBACK, 0))
        port = held.getsockname()[1]
        if sys.platform != "linux":  # Only there can two sockets share it.
            held.close()
        yield {"MASTER_ADDR": LOOPBACK, "MASTER_PORT": port}


@contextmanager
def python(*arguments, cwd, **variables):
    """A process that does not outlive the block."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "WANDB"))}
    # torch asks for the name of each peer's address, which must not reach a name server.
    own = {"RES_OPTIONS": "attempts:0", "PYTHONPATH": ROOT} | variables
    cwd.mkdir(exist_ok=True)
    with subprocess.Popen(
        [sys.executable, *arguments],
        cwd=cwd,
        env=inherited | {name: str(value) for name, value in own.items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def ending(process):
    """Its exit status, output and errors, but for torch's note that a peer has no name."""
    output, errors = process.communicate(timeout=240)
    return process.returncode, output, re.sub(r".*hostname of the client socket.*\n", "", errors)
