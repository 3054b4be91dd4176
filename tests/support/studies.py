"""A user's own small model and experiments, for tests of sweeps."""

import json
import textwrap

from hetlab.studies.record import Study

SMALL = ["dataset=synthetic", "dataset.nodes=200", "trainer.max_epochs=6", "report=false"]

PROBE = """
    import os, signal, time
    from pathlib import Path

    import torch

    from hetlab.models.mlp import MLP
    from hetlab.studies import job
    from hetlab.training import resuming


    class Probe(MLP):
        '''Notes each epoch, and misbehaves where PROBE says: ACTION WIDTH SEED EPOCH.'''

        def setup(self, stage):
            # A test's own patches reach a job only if that is a fork.
            exec(os.environ.get("PROBE_PATCH", ""))

        def on_train_epoch_start(self):
            place = f"{self.layers[0].weight.shape[1]} {torch.initial_seed()} {self.current_epoch}"
            with open("epochs.txt", "a") as file:
                print(place, file=file)
            action, _, where = os.environ.get("PROBE", "").partition(" ")
            if where == place and action == "hang":
                Path("hanging").write_text(f"{os.getpid()}\\n")
                time.sleep(60)
            if where == place and action == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if where == place and action == "raise":
                raise ZeroDivisionError("a bug")
"""


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))


def cells(folder, axis):
    return {cell.axes[axis]: cell for cell in Study.load(folder).cells}


def scores(folder):
    """By cell, all that its seeds gave but their times."""
    found = []
    for cell in Study.load(folder).cells:
        result = cell.run and (folder / cell.run / "result.json").read_text()
        runs = json.loads(result)["runs"] if result else []
        own = [run | {"fit_seconds": 0} for run in runs if run["seed"] in cell.seeds]
        found.append((cell.axes, cell.status, own))
    return found
