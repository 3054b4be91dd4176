import os
import signal
import sys

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--simulated-gpu", action="store_true", help="show every test a card")


def pytest_configure(config):
    """Only the tests of tests/devices see a real card. The others compare exact results."""
    os.environ.setdefault("REAL_CARDS", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
    if "SHOW_CARDS" not in os.environ:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if config.getoption("simulated_gpu"):
        from tests.support import simulated_gpu

        simulated_gpu.install()
        sys.modules["__main__"] = simulated_gpu  # A new worker runs it, and so has the card too.


@pytest.fixture(scope="session", autouse=True)
def isolated_session(tmp_path_factory):
    """A cache of its own, and one thread, since tests run side by side."""
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's `&` has it ignored.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HETLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("OMP_NUM_THREADS", "1")
        if os.path.isdir(mirror := os.environ.get("HETLAB_MIRROR", "")):  # noqa: PTH112
            patch.setenv("HETLAB_MIRROR", os.path.abspath(mirror))  # noqa: PTH100
        yield


@pytest.fixture
def real_data():
    if not os.environ.get("HETLAB_MIRROR"):
        pytest.skip("needs the public data sets: set HETLAB_MIRROR")


@pytest.fixture
def hetlab_command(tmp_path, monkeypatch, capsys):
    """Runs the command in this process and in tmp_path, and returns what it printed.

    A failure raises SystemExit, whose text is the message that the user sees.
    """
    from hetlab.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["hetlab"])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")

    def run(*arguments):
        capsys.readouterr()
        main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run
