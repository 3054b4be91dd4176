"""Machines on which CUDA is listed and does not start, or on which Slurm has several tasks."""

import pytest

from tests.support.processes import ending, python
from tests.support.studies import write_text

QUICK = ["train", "dataset=demo", "trainer.max_epochs=2", "hydra.run.dir=run"]
OLD_DRIVER = """
    import sys
    from pathlib import Path

    import torch

    def start():
        Path("started").touch()
        raise RuntimeError(
            "The NVIDIA driver on your system is too old (found version 11040). Please update it."
        )

    vars(torch.cuda).update(is_available=lambda: True, device_count=lambda: 1, _lazy_init=start)
    torch.cuda.random._lazy_init = torch.cuda.memory._lazy_init = start

    if __name__ == "__main__":
        from hetlab.cli import main

        main(sys.argv[1:])
"""


def with_old_driver(folder, *arguments):
    write_text(folder / "old_driver.py", OLD_DRIVER)
    with python("old_driver.py", *arguments, cwd=folder) as process:
        return ending(process)


@pytest.mark.parametrize("workers", [1, 2])
def test_with_an_old_driver_auto_takes_the_cpu_and_says_why_once(tmp_path, workers):
    status, _, errors = with_old_driver(tmp_path, *QUICK, "runs=2", f"workers={workers}")
    assert status == 0 and (tmp_path / "run/report.html").is_file()
    (line,) = errors.splitlines()
    assert "CPU" in line and "too old" in line


def test_the_cpu_never_starts_cuda(tmp_path):
    for arguments in ([*QUICK, "trainer=cpu"], ["predict", "run", "--out", "again.csv"]):
        status, _, errors = with_old_driver(tmp_path, *arguments)
        assert (status, errors) == (0, "")
    assert not (tmp_path / "started").exists()


def test_asking_for_a_card_with_an_old_driver_names_the_cause(tmp_path):
    status, _, errors = with_old_driver(tmp_path, *QUICK, "trainer=gpu")
    assert status and "too old" in errors and "Traceback" not in errors


@pytest.mark.parametrize("rank", [0, 3])
def test_a_plain_command_trains_alone_in_a_slurm_job_of_four_tasks(
    hetlab_command, tmp_path, monkeypatch, rank
):
    job = {
        "NTASKS": 4,
        "JOB_NAME": "job",
        "JOB_ID": 7,
        "PROCID": rank,
        "LOCALID": rank,
        "NODEID": 0,
    }
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    hetlab_command(*QUICK, "report=false")
    assert (tmp_path / "run/predictions.csv").is_file()
    assert (tmp_path / "run/seed_0/metrics.csv").is_file()
