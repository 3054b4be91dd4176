import gc
import subprocess
import sys

import numpy as np
import pytest
import torch

import hetlab
from hetlab import HetlabError
from tests.support.graphs import make_data
from tests.support.planted import read_csv, write_planted
from tests.support.tables import items, write


@pytest.fixture
def data():
    return make_data({"a": (30, 3), "b": (9, 8)}, {("b", "r", "a"): 40, ("a", "s", "a"): 20})


def test_importing_hetlab_and_asking_for_help_need_no_torch():
    script = """if True:
        import contextlib, sys, hetlab, hetlab.cli
        for command in ([], ["predict"], ["explain"]):
            with contextlib.suppress(SystemExit):
                hetlab.cli.main([*command, "--help"])
        assert "fit" in dir(hetlab) and "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_fit_is_the_command(hetlab_command, tmp_path):
    given = "model=hetgtcn depth=3 aggregator=mean seed=4 model.hidden=8 model.lr=1e-05"
    more = "trainer.max_epochs=3 dataset.nodes=200 report=false +trainer.gradient_clip_val=0.5"
    hetlab_command("train", *given.split(), *more.split(), "hydra.run.dir=run")
    settings = {"depth": 3, "aggregator": "mean", "seed": 4, "hidden": 8, "lr": 1e-5}
    sections = {"dataset": {"nodes": 200}, "trainer": {"name": "auto", "gradient_clip_val": 0.5}}
    run = hetlab.fit("demo", "hetgtcn", max_epochs=3, report=False, **settings, **sections)
    assert run.config == hetlab.load(tmp_path / "run").config
    assert read_csv(run.path / "predictions.csv") == read_csv(tmp_path / "run/predictions.csv")
    with pytest.raises(SystemExit, match="trained on dataset=demo, not on files of your own"):
        hetlab_command("predict", "run", "--data", "graph.yaml")


def test_a_graph_in_memory_is_saved_with_its_run(data, hetlab_command, tmp_path):
    run = hetlab.fit(data, max_epochs=2, report="quick")
    data["a"].x += 1
    scratch, scores, written = run.path, run.scores, read_csv(run.path / "predictions.csv")
    assert [str(p) for p in run.predictions["p_x"]] == [row["p_x"] for row in written]
    run.save(tmp_path / "kept")
    del run
    gc.collect()
    assert not scratch.exists()

    assert hetlab.load(tmp_path / "kept").scores == scores
    assert (tmp_path / "kept/report.html").exists()
    hetlab_command("predict", "kept")
    assert read_csv(tmp_path / "predictions.csv") == written


def test_runs_in_one_folder_never_mix(data, tmp_path):
    first = hetlab.fit(data, max_epochs=1, out=tmp_path / "run", report=False)
    second = hetlab.fit(data, "hetgcn", max_epochs=1, report=False)
    second.save(tmp_path / "run")
    for run, folder in ((first, "run/earlier_1"), (second, "run")):
        assert (hetlab.load(tmp_path / folder).predictions.array == run.predictions.array).all()
    with pytest.raises(HetlabError, match="Another run has taken this one's place"):
        first.save(tmp_path / "elsewhere")


def test_the_default_depth_hears_from_the_farthest_type():
    types = dict.fromkeys("abcde", (9, 3))
    chain = {(far, "r", near): 30 for near, far in ("ab", "bc", "cd", "de")}
    data = make_data(types, chain)
    run = hetlab.fit(data, max_epochs=1)
    data["e"].x += 5
    assert not np.allclose(run.predict(data).array, run.predictions.array)
    assert len(run.models[0].layers) == 4


def test_any_path_will_do(tmp_path):
    path = write_planted(tmp_path / "my data, 'é' ${x} [1]")
    run = hetlab.fit(str(path), max_epochs=1)
    assert hetlab.load(run.path).predictions["account"][:2] == ["a0", "a1"]


def test_new_graphs_are_matched_by_name_and_need_no_labels(data):
    run = hetlab.fit(data, max_epochs=2)
    new = type(data)()
    new["b"].x, new["a"].x = data["b"].x, torch.cat([data["a"].x, torch.ones(1, 3)])
    for relation in reversed(data.edge_types):
        new[relation].edge_index = data[relation].edge_index
    np.testing.assert_allclose(run.predict(new).array[:30], run.predictions.array, atol=1e-6)
    assert run.embed(new).array.shape == (31, 64)

    new["b"].x = new["b"].x[:, :5]
    with pytest.raises(HetlabError, match="number of features of 'b': 5 against 8"):
        run.predict(new)
    del new["a", "s", "a"]
    with pytest.raises(HetlabError, match=r"lack the relation 'a -\[rev_s\]-> a'"):
        run.predict(new)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("dbpl", {}, "Unknown data set 'dbpl'. Did you mean 'dblp'"),
        ("absent/graph.yaml", {}, "does not exist"),
        ([1, 2], {}, "must be a PyG Data.*not a list"),
        ("demo", {"model": "hetgatn"}, "Unknown model 'hetgatn'"),
        ("demo", {"hiden": 8}, "Did you mean 'model.hidden'"),
        ("demo", {"hidden": "8"}, "model.hidden must be a valid integer"),
        ("demo", {"runs": 0}, "runs must be"),
        ("demo", {"dataset": "acm"}, "first argument"),
    ],
)
def test_mistakes_name_their_cause(source, settings, message):
    with pytest.raises(HetlabError, match=message):
        hetlab.fit(source, **settings)


def test_another_table_of_the_same_length_has_new_nodes(tmp_path):
    graph = "nodes: {item: {file: items.csv, numeric: x}}\ntarget: {node: item, label: label}"
    old = write(tmp_path / "old", graph=graph, items=items(x=lambda i: i))
    new = write(tmp_path / "new", graph=graph, items=items(x=lambda i: i * i))
    run = hetlab.fit(old, max_epochs=1)
    assert list(run.predict(old).scores) == ["train", "val", "test"]
    assert list(run.predict(new).scores) == ["new"]


def test_saving_leaves_other_files_alone(data, tmp_path, caplog):
    run = hetlab.fit(data, max_epochs=1, report=False)
    for name in ("seed_1_notes.txt", "config.yaml"):
        (tmp_path / name).write_text("mine")
    run.save(tmp_path)
    assert (tmp_path / "seed_1_notes.txt").read_text() == "mine"
    assert f"Moved config.yaml into {tmp_path / 'earlier_1'}" in caplog.text
    for path in (tmp_path / "seed_1_notes.txt", run.path / "seed_0" / "copy"):
        with pytest.raises(HetlabError, match="a folder of its own"):
            run.save(path)
