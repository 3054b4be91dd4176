import pytest
import torch

from benchmarks.mag import MagLike
from hetlab.config import build
from hetlab.config.compose import compose
from hetlab.data.prepare import prepare
from hetlab.errors import HetlabError
from hetlab.graph import Split
from hetlab.train import train
from hetlab.training import footprint
from hetlab.training.footprint import TensorMeter, estimate, free_memory
from hetlab.training.scale_down import scaled_down
from tests.support.graphs import AWKWARD, awkward
from tests.support.memory import linux_only, peak_growth

MIB = 2**20


class Run:
    def __init__(self, *overrides, scale=0.003):
        self.config = compose(["trainer=cpu", "trainer.max_epochs=2", *overrides])
        self.data = MagLike(scale)

    def train(self, path):
        return train(self.config, path, self.data)

    def estimate(self, data=None):
        data = data or self.data.labelled_graph
        return estimate(build.model(self.config, data.graph.schema), data)


@pytest.fixture
def set_free(monkeypatch):
    return lambda size: monkeypatch.setattr(footprint, "free_memory", lambda device: size)


def test_the_meter_counts_a_storage_once_and_while_it_lives():
    outside = torch.ones(1000)
    with TensorMeter() as meter:
        kept = outside[:100] + 1
        kept.view(10, 10).add_(1)
        (kept * 2).sum()
    assert (meter.live, meter.peak) == (400, 804)


def test_a_scaled_down_graph_keeps_the_proportions():
    data = MagLike(0.01).labelled_graph
    graph, small = data.graph, scaled_down(data, 10).graph
    assert [small.count(k) for k in range(4)] == [737, 1135, 9, 60]
    for relation, *both in zip(graph.schema.relations, graph.edges, small.edges, strict=True):
        large, few = (edges[1].unique().numel() for edges in both)
        assert both[1].shape[1] == pytest.approx(both[0].shape[1] / 10, abs=1)
        assert few == pytest.approx(large / 10, rel=0.01, abs=2), relation


@pytest.mark.parametrize("name", AWKWARD)
def test_any_graph_has_a_scaled_down_graph_to_train_on(name):
    data = prepare(awkward(name))
    assert len(scaled_down(data, 1000).examples.part(Split.TRAIN)) == 1
    assert Run().estimate(data) > 0


@linux_only
@pytest.mark.parametrize("model", ["hetgtan", "rgcn", "han"])
def test_the_estimate_is_most_of_the_real_peak_and_no_more(model, tmp_path):
    Run(f"model={model}", scale=0.001).train(tmp_path)  # Loads the libraries.
    run = Run(f"model={model}", scale=0.01)
    expected = run.estimate()
    assert 0.4 < expected / peak_growth(lambda: run.train(tmp_path)) < 1.1


@pytest.mark.parametrize(
    ("overrides", "share", "advice"),
    [
        (["model=hetgtan"], 0.5, r"Use loader=sampled, or a lower model\.hidden"),
        (["model=han"], 0.5, r"Use a lower model\.hidden or model\.layers, or a model that takes"),
        (["workers=4", "runs=4"], 2.5, r"with workers=4, .* Use workers=2, or loader=sampled"),
    ],
)
def test_a_run_that_will_not_fit_is_refused_unwritten(tmp_path, set_free, overrides, share, advice):
    run = Run(*overrides)
    set_free(share * run.estimate())
    with pytest.raises(HetlabError, match=rf"needs about [\d.]+ GiB.*{advice}.*check_memory=false"):
        run.train(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_run_that_just_fits_or_is_insisted_on_gives_the_same_numbers(tmp_path, set_free):
    run = Run("workers=4")
    set_free(run.estimate())
    run.train(tmp_path / "fits")
    set_free(MIB)
    Run("workers=4", "check_memory=false").train(tmp_path / "insists")
    first, second = (path.read_bytes() for path in tmp_path.glob("*/predictions.csv"))
    assert first == second


def test_what_an_earlier_run_left_is_not_counted_twice(tmp_path, set_free):
    run = Run()
    run.train(tmp_path / "first")
    set_free(0.8 * run.estimate())
    assert run.train(tmp_path / "second").runs


def test_a_small_graph_is_not_estimated(tmp_path, set_free, monkeypatch):
    set_free(512 * MIB)
    monkeypatch.setattr(footprint, "estimate", lambda *_: pytest.fail("It was estimated."))
    train(compose(["trainer.max_epochs=1"]), tmp_path)


@pytest.mark.parametrize(
    ("membership", "files", "limits"),
    [
        ("0::/", {"memory.max": "4096\n"}, [4096]),
        ("0::/job/step", {"job/step/memory.max": "max\n", "job/memory.max": "512\n"}, [512]),
        ("5:cpu:/x\n4:memory:/host/path", {"memory/memory.limit_in_bytes": "77\n"}, [77]),
        ("0::/", {}, []),
    ],
)
def test_limits_of_control_groups_are_found(tmp_path, membership, files, limits):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(footprint._cgroup_limits(tmp_path)) == limits


@linux_only
def test_a_limit_bounds_the_free_memory(monkeypatch):
    limit = footprint._own_memory() + 100 * MIB
    monkeypatch.setattr(footprint, "_cgroup_limits", lambda root: [2 * limit, limit])
    assert free_memory(torch.device("cpu")) == pytest.approx(100 * MIB, rel=0.1)


def test_sampled_training_is_not_refused(tmp_path, set_free):
    set_free(MIB)
    assert Run("loader=sampled", scale=0.001).train(tmp_path).runs
