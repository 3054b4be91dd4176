import pytest

from hetlab.config.compose import CONF
from hetlab.errors import HetlabError
from hetlab.studies.experiment import load_experiment
from hetlab.studies.grid import Command
from hetlab.studies.plan import Planner

NAMES = sorted(path.stem for path in CONF.glob("experiment/*.yaml"))


def jobs(arguments):
    """Planning reads no benchmark's files."""
    command = Command(arguments.split())
    planner = Planner(command)
    return [planner.job(cell, each) for each in command.requests() for cell in each.study.cells]


@pytest.mark.parametrize("name", NAMES)
def test_an_experiment_agrees_with_itself(name):
    experiment = load_experiment(name, [CONF])
    grid, study = experiment.grid, experiment.study(name, [])
    assert study.tables
    for figure in study.published:
        assert all(value in grid[axis] for axis, value in figure.axes.items())
    shown = {axis for table in study.tables for axis in (*table.rows, *table.columns)}
    assert {axis for axis in grid if len(grid[axis]) > 1} <= shown <= grid.keys()
    for axis in ("model", "dataset"):
        assert all((CONF / axis / f"{value}.yaml").exists() for value in grid[axis])
    corner = grid | {"dataset": grid["dataset"][:1]}
    (job,) = jobs(" ".join([f"experiment={name}", *(f"{k}={v[-1]}" for k, v in corner.items())]))
    assert job.seeds == list(range(experiment.settings["runs"]))


@pytest.mark.parametrize(
    ("common", "cells"),
    [
        ("model=hetgtan dataset=acm", ["comparison", "depth depth=medium"]),
        ("model=hetgtcn dataset=dblp", ["comparison", "ablation aggregator=semantic runs=3"]),
        (
            "model=emrgnn dataset=hgb_acm",
            [
                "emr_comparison,emr_embeddings",
                "emr_depth depth=8",
                "emr_few_labels dataset.label_fraction=1.0",
                "emr_coefficients dataset.relations=null",
            ],
        ),
    ],
)
def test_equal_settings_are_one_run(common, cells):
    assert len({job.folder for each in cells for job in jobs(f"{common} experiment={each}")}) == 1


@pytest.mark.parametrize(
    ("arguments", "depths"),
    [
        ("experiment=depth depth.layers=7", [7]),
        ("experiment=depth depth=shallow,deepest", [2, 20]),
        ("experiment=depth model.layers=3", [3]),
        ("experiment=ablation aggregator=mean depth=deep", [10]),
        ("experiment=efficiency,comparison depth.layers=range(3,5)", [3, 4, 3, 4]),
    ],
)
def test_a_depth_on_the_command_line_beats_the_experiment(arguments, depths):
    found = jobs(f"{arguments} model=hetgtan dataset=acm")
    assert [job.settings["model"]["layers"] for job in found] == depths


def test_a_cell_gets_the_settings_of_every_case_that_covers_it():
    found = jobs("experiment=depth model=han dataset=dblp depth=5,10")
    keys = "dropout", "weight_decay", "heads"
    settings = [[job.settings["model"][key] for key in keys] for job in found]
    assert settings == [[0.6, 0.001, 8], [0.4, 0.0001, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title: [", "not valid YAML"),
        ("{title: x, grids: {}}", "grid: Field required"),
        ("{title: x, grid: {model: []}}", "grid.model"),
        ("{title: x, grid: {}, tables: [{kind: scores, row: [a]}]}", "tables.0.row"),
        ("{title: x, grid: {model: [a]}, cases: [{where: {modle: [a]}}]}", "Did you mean 'model'"),
        ("{title: x, grid: {}, published: {source: y, values: {f1: {a: 1}}}}", "published.values"),
    ],
)
def test_a_mistake_in_an_experiment_is_named(tmp_path, text, message):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/own.yaml").write_text(text)
    with pytest.raises(HetlabError, match=message):
        load_experiment("own", [tmp_path])


@pytest.mark.parametrize(
    "shown", ["tables: [{kind: scores, columns: [hidden]}]", "figures: [{kind: curves, x: hidden}]"]
)
def test_a_table_or_figure_of_no_axis_is_refused_before_training(tmp_path, shown):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/own.yaml").write_text(f"title: x\ngrid: {{model.hidden: [8]}}\n{shown}")
    with pytest.raises(HetlabError, match=r"'hidden'\. Did you mean 'model\.hidden'"):
        Command(["experiment=own"], tmp_path).requests()
