import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.datasets import KarateClub
from torch_geometric.transforms import ToUndirected

from hetlab import HetlabError
from hetlab.data.module import GraphData
from hetlab.data.pyg import PygData
from hetlab.graph import Split
from tests.support.graphs import make_data
from tests.support.planted import read_csv

NODES = torch.arange(100)
RING = torch.stack([NODES, NODES.roll(1)])


def ring(**attributes):
    return Data(torch.ones(100, 2), RING, **{"y": (NODES < 20).long()} | attributes)


def sizes(examples):
    return [len(examples.part(part)) for part in (Split.TRAIN, Split.VAL, Split.TEST)]


def relations(graph):
    return [relation.name for relation in graph.schema.relations]


def test_a_graph_without_masks_gets_one_stratified_split_and_is_left_unchanged():
    data = ring()
    examples = PygData(data).examples
    assert sizes(examples) == [60, 20, 20]
    assert examples.split[:20].bincount().tolist() == [0, 12, 4, 4]
    assert examples.split.equal(PygData(data).examples.split)
    assert sorted(data.keys()) == ["edge_index", "x", "y"]


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ({"train_mask": NODES < 50, "test_mask": NODES >= 70}, [40, 10, 30]),
        ({"train_mask": NODES < 50}, [40, 10, 0]),
        ({"test_mask": NODES >= 80}, [60, 20, 20]),
        ({"val_mask": NODES % 10 == 0, "test_mask": NODES % 10 == 1}, [80, 10, 10]),
    ],
)
def test_missing_masks_are_drawn_and_given_ones_kept(masks, expected):
    examples = PygData(ring(**masks)).examples
    assert sizes(examples) == expected
    assert (examples.split == Split.TEST).equal(masks.get("test_mask", NODES < 0))


def test_masks_with_several_folds():
    folds = torch.stack([NODES % 4, (NODES + 1) % 4], 1)
    data = ring(train_mask=folds < 2, val_mask=folds == 2, test_mask=folds == 3)
    assert PygData(data, fold=1).examples.part(Split.TEST).nodes.equal(NODES[2::4])
    with pytest.raises(HetlabError, match=r"dataset\.fold must be below 2"):
        PygData(data, fold=2).build()


def test_the_layout_of_knowledge_graphs():
    labels = {"train_idx": NODES[:10], "train_y": NODES[:10] % 2}
    labels |= {"test_idx": NODES[-4:], "test_y": torch.ones(4, dtype=torch.long)}
    edges, kinds = torch.cat([RING, RING.flip(0)], 1), torch.arange(200) // 100
    data = Data(edge_index=edges, edge_type=kinds, num_nodes=100, **labels)
    graph, examples = PygData(data).labelled_graph
    assert (relations(graph), sizes(examples)) == (["0", "1"], [8, 2, 4])
    assert examples.labels.tolist() == [0, 1] * 5 + [-1] * 86 + [1] * 4


def test_only_missing_reverses_are_added():
    assert relations(PygData(ring()).graph) == ["to", "rev_to"]
    assert relations(PygData(ring(), reverse=False).graph) == ["to"]
    assert relations(PygData(KarateClub()).graph) == ["to"]
    data = make_data({"a": (9, 3), "b": (6, 2)}, {("b", "r", "a"): 12})
    graph = PygData(data).graph
    assert graph.edges[1].equal(graph.edges[0].flip(0))
    assert relations(PygData(ToUndirected()(data)).graph) == relations(graph) == ["r", "rev_r"]
    data["a", "back", "b"].edge_index = data["b", "r", "a"].edge_index.flip(0, 1)
    assert relations(PygData(data).graph) == ["r", "back"]


class OneWay(GraphData):
    def read(self):
        data = HeteroData()
        data["a"].x, data["a"].y, data["b"].num_nodes = torch.ones(100, 2), (NODES < 20).long(), 7
        data["b", "r", "a"].edge_index = torch.stack([NODES % 7, NODES])
        return data


def test_an_own_data_set_gets_reverses_and_a_split():
    graph, examples = OneWay().labelled_graph
    assert (relations(graph), graph.reverses) == (["r", "rev_r"], (1, 0))
    assert graph.edges[1].equal(graph.edges[0].flip(0))
    assert sizes(examples) == [60, 20, 20]
    assert examples.split[:20].bincount().tolist() == [0, 12, 4, 4]


def test_a_data_set_by_name_trains_and_predicts_the_same_again(hetlab_command, tmp_path):
    source = "dataset.source=FakeHeteroDataset", "dataset.arguments={avg_num_nodes:40,avg_degree:2}"
    short = "trainer.max_epochs=2", "report=false", "hydra.run.dir=run"
    hetlab_command("train", "dataset=pyg", *source, *short)
    hetlab_command("predict", "run")
    assert read_csv(tmp_path / "predictions.csv") == read_csv(tmp_path / "run/predictions.csv")


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("KarateKlub", {}, "Did you mean 'KarateClub'"),
        ("pathlib.Path", {}, "dataset.source pathlib.Path is not a subclass of Dataset"),
        ("Planetoid", {}, "do not suit Planetoid: missing a required argument: 'name'"),
        (ring(ids=[1] * 100), {}, "must hold 100 different ids"),
        (ring(feature_columns=["one"]), {}, "`feature_columns` of 'node' must be 2, not 1"),
        (ring(y=NODES * 0), {}, "at least two classes"),
        (ring(y=None), {}, "must have labels in `y`"),
        (ring(), {"target": "nod"}, "Did you mean 'node'"),
    ],
)
def test_mistakes_name_their_cause(source, settings, message):
    with pytest.raises(HetlabError, match=message):
        PygData(source, **settings).build()


def test_arrays_sparse_matrices_and_named_labels_are_read():
    x, names = np.eye(100)[:, :3], ["spam"] * 20 + ["ham"] * 79 + [None]
    data = Data(sp.csr_array(x), RING.numpy(), y=names, num_nodes=100)
    graph, examples = PygData(data).labelled_graph
    expected = PygData(Data(torch.tensor(x), RING, y=torch.tensor([1] * 20 + [0] * 79 + [-1])))
    assert graph.schema.classes == ("ham", "spam")
    assert examples.labels.equal(expected.examples.labels)
    assert graph.edges[0].equal(expected.graph.edges[0])
    assert (graph.features[0] @ torch.eye(3)).tolist() == x.tolist()


def test_valid_mask_is_the_validation_mask():
    data = ring(train_mask=NODES < 50, valid_mask=NODES >= 70)
    assert sizes(PygData(data).examples) == [50, 30, 0]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"y": torch.ones(100).long()}, "at least two classes"),
        ({"y": NODES % 3, "classes": ["a", "b"]}, "must be 3, as in `y`, not 2"),
        ({"y": NODES / 40, "task": "multiclass"}, "one integer per node"),
        ({"y": torch.eye(2)[NODES % 2], "task": "multiclass"}, "one integer per node"),
        ({"task": "binary"}, "task must be one of"),
        ({"y": None, "target": "node"}, "has no labels"),
        ({"train_mask": ["yes"] * 100}, "array of numbers"),
    ],
)
def test_labels_that_cannot_be_meant_are_refused(attributes, message):
    with pytest.raises(HetlabError, match=message):
        PygData(ring(**attributes)).train_dataloader()
