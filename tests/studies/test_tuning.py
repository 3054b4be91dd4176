import json
import shlex
from pathlib import Path

import pytest
import yaml

from hetlab.config import build
from hetlab.config.compose import CONF
from hetlab.studies.tuning.command import Tuning
from hetlab.studies.tuning.search import Pruning
from hetlab.studies.tuning.space import parse_space
from hetlab.studies.tuning.trials import Trials
from hetlab.tasks import Task
from tests.support import tables
from tests.support.studies import write_text

SMALL = ["dataset.nodes=200", "trainer.max_epochs=8"]
MLP = ["model=mlp", *SMALL]
EXAMPLE = Path(__file__).parents[2] / "examples" / "own_model"


def trials(folder):
    (path,) = folder.rglob("trials.json")
    return json.loads(path.read_text())["trials"]


def validation_score_of_printed_command(hetlab_command, printed, score):
    _, *command = shlex.split(printed.splitlines()[-1])
    hetlab_command(*command, "hydra.run.dir=again", "report=false")
    return json.loads(Path("again/result.json").read_text())["val"][score]["mean"]


@pytest.mark.parametrize("model", sorted(path.stem for path in CONF.glob("model/*.yaml")))
def test_every_model_takes_every_value_of_its_space(model):
    search = Tuning([f"model={model}", *SMALL]).search
    schema = search.data.schema
    assert len(search.space) >= 3
    for name, dimension in search.space.items():
        for value in dimension.values:
            built = build.model(search.config_of({name: value}), schema)
            assert list(built.parameters())


def test_the_printed_command_gives_the_winners_score(hetlab_command, tmp_path):
    fixed = ["depth=2", "model.hidden=16", "aggregator=mean"]
    faster = "space.lr={low:0.03,high:0.06}"  # In so few epochs, these beat the current settings.
    search = [faster, "trials=5", "runs=2", "seed=3", "resume=true"]
    printed = hetlab_command("tune", *SMALL, *fixed, *search)
    found = trials(tmp_path)
    best = max(found, key=lambda trial: trial["score"])
    assert best["number"] > 0
    assert validation_score_of_printed_command(hetlab_command, printed, "macro_f1") == best["score"]

    current = yaml.safe_load((CONF / "model" / "hetgtan.yaml").read_text())
    assert found[0]["settings"]["dropout"] == current["dropout"]
    assert not best["settings"].keys() & {"layers", "hidden", "aggregator"}
    model = yaml.safe_load((tmp_path / "again" / "config.yaml").read_text())["model"]
    assert (model["layers"], model["hidden"], model["aggregator"]) == (2, 16, "mean")


@pytest.mark.parametrize("key", ["space.lr", "space.optimizer.lr"])
def test_a_search_beats_the_optimizers_file(hetlab_command, tmp_path, key):
    write_text(tmp_path / "conf/optimizer/own.yaml", "{_target_: torch.optim.Adam, lr: 1e-7}")
    others = ["~space.weight_decay", "~space.dropout", "~space.hidden", "~space.class_balance"]
    search = ["optimizer=own", f"{key}=[0.03]", *others, "trials=2"]
    printed = hetlab_command("tune", "--config-dir", "conf", *MLP, *search)
    first, second = trials(tmp_path)
    assert (first["settings"]["lr"], second["settings"]["lr"]) == (1e-7, 0.03)
    assert second["score"] > first["score"]
    again = validation_score_of_printed_command(hetlab_command, printed, "macro_f1")
    assert again == second["score"]


def test_a_modules_arguments_and_the_optimizers_settings_are_searched(hetlab_command, tmp_path):
    space = ["space.arguments.layers=[1]", "space.optimizer.momentum=[0.5]"]
    tuning = Tuning(["model=pyg", "optimizer=sgd", "optimizer.lr=0.1", *SMALL, *space])
    search, own = tuning.search, {"arguments.layers": 1, "optimizer.momentum": 0.5}
    assert "lr" not in search.space
    assert [search.current[name] for name in own] == [2, 0.9]
    validation_score_of_printed_command(hetlab_command, tuning.write_winner(own), "macro_f1")
    config = yaml.safe_load((tmp_path / "again/config.yaml").read_text())
    model = build.model(config, search.data.schema)
    group = model.make_optimizer().param_groups[0]
    assert (len(model.network.convs), group["momentum"], group["lr"]) == (1, 0.5, 0.1)
    for name in ("arguments.heads", "optimizer.momentum"):
        with pytest.raises(SystemExit, match=f"space.{name} is no setting"):
            hetlab_command("tune", "model=pyg", *SMALL, f"space.{name}=[1]")


def test_the_command_line_beats_the_winners_loader(hetlab_command, tmp_path):
    printed = hetlab_command("tune", *MLP, "trials=1", "loader=sampled")
    _, *command = shlex.split(printed.splitlines()[-1])
    for given, loader in [([], "sampled"), (["loader=full"], "full")]:
        hetlab_command(*command, *given, f"hydra.run.dir={loader}", "report=false")
        config = yaml.safe_load((tmp_path / loader / "config.yaml").read_text())
        assert config["loader"]["name"] == loader


def test_a_regression_on_tables_seeks_the_lowest_error(hetlab_command, tmp_path):
    rows = tables.items(60, x=lambda i: i % 7, label=lambda i: 3 * (i % 7) + 100)
    spec = tables.item_spec("numeric: [x]", "task: regression")
    folder = tables.write(tmp_path / "my données (1)", graph=spec, items=rows)
    data = ["dataset=tables", f"dataset.path={folder.name}/graph.yaml"]
    printed = hetlab_command("tune", "model=mlp", *data, "trials=4", "trainer.max_epochs=8")
    scores = [trial["score"] for trial in trials(tmp_path)]
    assert len(set(scores)) == 4
    assert validation_score_of_printed_command(hetlab_command, printed, "rmse") == min(scores)


def test_a_model_of_ones_own(hetlab_command, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    own = ["--config-dir", EXAMPLE / "conf", "model=sage", *SMALL]
    printed = hetlab_command("tune", *own, "trials=2", "space.lr=[0.02,0.05]")
    best = max(trial["score"] for trial in trials(tmp_path))
    assert validation_score_of_printed_command(hetlab_command, printed, "macro_f1") == best


def test_only_validation_labels_are_scored(hetlab_command, tmp_path, monkeypatch):
    scored, scores = [], Task.scores
    monkeypatch.setattr(Task, "scores", lambda *x: scored.append(x[2]) or scores(*x))
    hetlab_command("tune", *MLP, "trials=2")
    examples = Tuning(MLP).search.data.examples
    assert {tuple(each.tolist()) for each in scored} == {tuple(examples.part(2).labels.tolist())}
    kept = {path.name for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".log"}
    assert kept - {".lock"} == {"trials.json", "best.yaml"}


def test_a_resumed_search_ends_as_an_undisturbed_one(hetlab_command, tmp_path, monkeypatch):
    hetlab_command("tune", *MLP, "trials=12", "hydra.run.dir=whole")
    check = Pruning.on_validation_end

    def interrupted(self, trainer, model):
        check(self, trainer, model)
        if self.trial.number == 6 and trainer.current_epoch == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Pruning, "on_validation_end", interrupted)
        hetlab_command("tune", *MLP, "trials=12")
    printed = hetlab_command("tune", *MLP, "trials=12")
    assert printed.splitlines()[1].startswith("trial 7/12")
    found = trials(tmp_path / "outputs")
    assert found == trials(tmp_path / "whole")

    pruned = [trial for trial in found if trial["state"] == "pruned"]
    assert pruned and all(trial["number"] >= 5 and trial["score"] is None for trial in pruned)
    assert "trial 12/12" not in hetlab_command("tune", *MLP, "trials=12")


class Killed(BaseException):
    pass


def kill(*_):
    raise Killed


def test_a_trial_that_keeps_being_killed_is_given_up(hetlab_command, tmp_path, monkeypatch):
    hetlab_command("tune", *MLP, "trials=1", "hydra.run.dir=out")
    with monkeypatch.context() as patch:
        patch.setattr(Pruning, "on_validation_end", kill)
        for _ in range(2):
            with pytest.raises(Killed):
                hetlab_command("tune", *MLP, "trials=3", "hydra.run.dir=out")
    hetlab_command("tune", *MLP, "trials=3", "hydra.run.dir=out")
    assert [trial["state"] for trial in trials(tmp_path)] == ["complete", "failed", "complete"]


def test_a_failing_trial_does_not_end_the_search(hetlab_command, tmp_path):
    rest = ["weight_decay", "dropout", "hidden", "class_balance", "layers", "feature_dropout"]
    space = ["space.lr=[0.01,0.02,1e30]", *(f"~space.{name}" for name in rest)]
    printed = hetlab_command("tune", *MLP, *space, "trials=9")
    states = {trial["settings"]["lr"]: trial["state"] for trial in trials(tmp_path)}
    assert states == {0.005: "complete", 0.01: "complete", 0.02: "complete", 1e30: "failed"}
    assert "NaN" in printed and "no more than these 4 trials" in printed
    with pytest.raises(SystemExit, match=r"No trial finished.*NaN"):
        hetlab_command("tune", *MLP, "model.lr=1e30", "trials=2")


def test_searches_never_mix(hetlab_command):
    changes = [[], ["dataset.graph_seed=1"], ["patience=7"], ["seed=1"], ["space.hidden=[8,16]"]]
    folders = {Tuning([*MLP, *change]).search.folder for change in changes}
    assert len(folders) == len(changes)
    hetlab_command("tune", *MLP, "trials=1", "hydra.run.dir=out")
    with pytest.raises(SystemExit, match="holds a search with other data"):
        hetlab_command("tune", *MLP, "trials=2", "hydra.run.dir=out", "dataset.graph_seed=1")


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_proposals_close_in_on_the_optimum(higher_is_better, tmp_path):
    space = parse_space({"x": {"low": 0, "high": 1}})
    record, tried = Trials(tmp_path / "log", "key", space, higher_is_better), []
    for number in range(30):
        record.add(settings := record.propose())
        tried.append(error := abs(settings["x"] - 0.8))
        record.study.tell(number, -error if higher_is_better else error)
    assert sum(error < 0.15 for error in tried[20:]) >= 6
    assert record.best.user_attrs["settings"]["x"] == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (["trials=many"], "trials must be a whole number from 1, not 'many'"),
        (["space.heads=[1,2]"], "space.heads is no setting of the model mlp"),
        (["space.lr=0.1"], "space.lr must be a list of values, or a range"),
        (["space.lr={low:0,high:1,log:true}"], "space.lr.low must be above 0"),
        (["space.dropout=[0,2]"], "model.dropout must be less than 1"),
        (["space.lr=[1,2]", "model.lr=1"], "model.lr is fixed and space.lr is searched"),
        (["model.hiden=3"], "Did you mean 'model.hidden'"),
        (["workers=2"], "workers must be 1 in a search"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(hetlab_command, tmp_path, mistake, message):
    with pytest.raises(SystemExit, match=message):
        hetlab_command("tune", *MLP, *mistake)
    assert not list(tmp_path.iterdir())
