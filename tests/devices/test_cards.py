"""Each test starts a process that sees a card: a simulated one, and a real one if there is any."""

import json
import os
import shutil

import pytest

from hetlab.studies.record import Study
from tests.support.processes import ROOT, ending, python
from tests.support.studies import SMALL, write_text

NOTE_CARD = """
    import torch
    from pytorch_lightning import Callback

    class NoteCard(Callback):
        def on_train_start(self, trainer, model):
            with open("cards.txt", "a") as file:
                print(torch.cuda.current_device(), file=file)
"""


@pytest.fixture(params=["simulated", "real"])
def card(request):
    """The variables of a process that sees it."""
    if request.param == "simulated":
        return {"SIMULATED_CARDS": 2}
    if not shutil.which("nvidia-smi") or not os.environ["REAL_CARDS"]:
        pytest.skip("needs a real card")
    return {"CUDA_VISIBLE_DEVICES": os.environ["REAL_CARDS"], "SHOW_CARDS": 1}


def command(card, folder, *arguments):
    module = "tests.support.simulated_gpu" if "SIMULATED_CARDS" in card else "hetlab"
    with python("-m", module, *arguments, cwd=folder, **card) as process:
        status, output, errors = ending(process)
    assert status == 0, errors
    return output


@pytest.mark.parametrize("part", ["as_on_the_cpu", "not as_on_the_cpu"])
def test_on_a_card(card, part, tmp_path):
    arguments = [ROOT / "tests/devices/on_card.py", "-k", part, f"--basetemp={tmp_path / 'tests'}"]
    arguments += ["--simulated-gpu"] * ("SIMULATED_CARDS" in card)
    with python("-m", "pytest", *arguments, cwd=tmp_path, **card) as process:
        status, output, _ = ending(process)
    assert status == 0, output


@pytest.mark.parametrize("more", [["runs=2"], ["-m", "model=mlp,hetgtcn"]], ids=["seeds", "jobs"])
@pytest.mark.parametrize(("count", "devices", "used"), [(2, "1", "01"), (4, "[2,3]", "23")])
def test_workers_are_spread_over_the_cards(more, count, devices, used, tmp_path):
    write_text(tmp_path / "notes.py", NOTE_CARD)
    noted = "+callbacks.card._target_=notes.NoteCard"
    settings = *more, *SMALL, "workers=2", f"trainer.devices={devices}", noted
    command({"SIMULATED_CARDS": count}, tmp_path, "train", *settings)
    assert sorted((tmp_path / "cards.txt").read_text().split()) == list(used)


def test_the_workers_of_a_script_without_a_guard_have_its_torch_settings(tmp_path):
    script = """
        # There is no check for "__main__" here.
        from tests.support import simulated_gpu
        simulated_gpu.install()

        import hetlab, torch
        from pytorch_lightning import Callback

        class Note(Callback):
            def on_train_start(self, trainer, model):
                print(torch.get_float32_matmul_precision(), torch.get_deterministic_debug_mode())

        torch.set_float32_matmul_precision("high")
        torch.use_deterministic_algorithms(True, warn_only=True)
        hetlab.fit("demo", trainer="cpu", max_epochs=1, runs=2, workers=2, callbacks=[Note()])
    """
    write_text(tmp_path / "script.py", script)
    with python("script.py", cwd=tmp_path) as process:
        status, output, errors = ending(process)
    assert (status, output.count("high 1")) == (0, 2), errors


def test_a_study_records_its_devices_and_never_mixes_their_times(card, tmp_path):
    sweep = ["train", "-m", "model=mlp,hetgtcn", *SMALL, "workers=2", "hydra.sweep.dir=study"]
    command(card, tmp_path, *sweep, "trainer=cpu,auto")
    cells = Study.load(tmp_path / "study").cells
    assert len({cell.run for cell in cells}) == 4
    for cell in cells:
        (run,) = json.loads((tmp_path / "study" / cell.run / "result.json").read_text())["runs"]
        on_cpu = cell.axes["trainer"] == "cpu"
        assert run["device"] == cell.device and (cell.device == "cpu") == on_cpu
        assert (cell.peak_device_memory_mib is None) if on_cpu else cell.peak_device_memory_mib > 0

    command(card, tmp_path, "report", "study", "--device", "cuda")
    tables = [
        path.read_text() for path in sorted(tmp_path.glob("study/report/**/*efficiency*.csv"))
    ]
    assert sorted(("auto" in x, "cpu" in x) for x in tables) == [(False, True), (True, False)]


def test_a_run_on_the_cpu_does_not_stand_in_for_one_on_a_card(card, tmp_path):
    sweep = ["train", "-m", "model=mlp", *SMALL, "hydra.sweep.dir=study"]
    with python("-m", "hetlab", *sweep, cwd=tmp_path) as process:
        assert ending(process)[0] == 0
    (first,) = Study.load(tmp_path / "study").cells
    command(card, tmp_path, *sweep)
    (second,) = Study.load(tmp_path / "study").cells
    assert first.device == "cpu" != second.device
