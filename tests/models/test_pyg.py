"""A module of stock PyG layers computes here what it would in a loop of the user's own."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric.data import Data

import hetlab
from hetlab.data.synthetic import Synthetic
from hetlab.errors import HetlabError
from hetlab.models.pyg import PygModel

CACHING = {
    "gcn": lambda width, cached: pyg.GCNConv(width, width, cached=cached),
    "sg": lambda width, cached: pyg.SGConv(width, width, cached=cached),
    "ssg": lambda width, cached: pyg.SSGConv(width, width, 0.1, cached=cached),
    "appnp": lambda width, cached: pyg.APPNP(2, 0.1, cached=cached),
    "eg": lambda width, cached: pyg.EGConv(width, width, cached=cached),
}


def fit(module, **settings):
    return hetlab.fit("demo", module, max_epochs=1, dataset={"nodes": 300}, **settings)


def random_graph(seed):
    generator = torch.Generator().manual_seed(seed)
    edges = torch.randint(60, (2, 200), generator=generator)
    return Data(torch.randn(60, 3, generator=generator), edges, y=torch.arange(60) % 3)


class Caching(nn.Module):
    def __init__(self, metadata, hidden, kind, cached):
        super().__init__()
        self.conv, self.relation = CACHING[kind](hidden, cached), metadata[1][0]

    def forward(self, x_dict, edge_index_dict):
        return self.conv(x_dict["node"], edge_index_dict[self.relation])


@pytest.mark.parametrize("kind", CACHING)
def test_a_cache_changes_neither_training_nor_predictions_for_another_graph(kind):
    cached, plain = (
        hetlab.fit(random_graph(0), Caching, kind=kind, cached=each, max_epochs=3)
        for each in (True, False)
    )
    for data in (None, random_graph(1)):
        assert (cached.predict(data).array == plain.predict(data).array).all()


class Dropping(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.conv = pyg.SAGEConv((-1, -1), hidden)

    def forward(self, x, edge_index):
        return F.dropout(self.conv(x, edge_index), 0.5, self.training)


class Noisy(Dropping):
    def forward(self, x, edge_index):
        x = self.conv(x, edge_index)
        return x + torch.randn_like(x) if self.training else x


class Traced(nn.Module):
    def __init__(self, metadata, hidden, inner=Dropping):
        super().__init__()
        self.network = pyg.to_hetero(inner(hidden), metadata)

    def forward(self, x_dict, edge_index_dict):
        return self.network(x_dict, edge_index_dict)


def test_traced_dropout_acts_in_training_alone():
    data = Synthetic(300)
    model = PygModel(data.schema, module=Traced)
    for each in (model, copy.deepcopy(model)):
        dropped, whole = each.train().embed(data.graph), each.eval().embed(data.graph)
        assert (dropped == 0).float().mean() == pytest.approx(0.5, abs=0.05)
        torch.testing.assert_close(dropped, 2 * whole * (dropped != 0))


def test_a_module_that_stays_random_in_evaluation_is_refused():
    with pytest.raises(HetlabError, match=r"random numbers in evaluation.*to_hetero"):
        PygModel(Synthetic(300).schema, module=Traced, arguments={"inner": Noisy})


class Noting(nn.Module):
    def __init__(self, metadata, hidden, dropout=0.6, depth=1, lr=None, heads=1):
        super().__init__()
        self.given = {"hidden": hidden, "dropout": dropout, "depth": depth, "lr": lr}

    def forward(self, x_dict, edge_index_dict):
        return x_dict


def test_keywords_of_fit_reach_the_module_that_names_them():
    given = {"hidden": 8, "dropout": 0.3, "depth": 3, "lr": 0.02}
    model = fit(Noting, **given).models[0]
    assert model.network.given == given
    assert (model.hparams.dropout, model.lr) == (0.1, 0.02)
    model = fit(Noting, **{"model.dropout": 0.2}).models[0]
    assert (model.hparams.dropout, model.network.given["dropout"]) == (0.2, 0.6)


class Swapped(Noting):
    def __init__(self, hidden, metadata):
        super().__init__(metadata, hidden)


class Channels(Noting):
    def __init__(self, hidden_channels, metadata):
        super().__init__(metadata, hidden_channels)


class Passing(Noting):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)


class Bare(Noting):
    def __init__(self):
        super().__init__(None, None)


class Batched(Noting):
    def forward(self, x_dict, edge_index_dict, batch):
        return x_dict


@pytest.mark.parametrize("module", [Swapped, Channels, Passing])
def test_metadata_and_hidden_come_in_either_order(module):
    assert PygModel(Synthetic(300).schema, module=module, hidden=8).network.given["hidden"] == 8


@pytest.mark.parametrize(
    ("module", "arguments", "message"),
    [
        (Noting, {"head": 4}, "Did you mean 'heads'"),
        (Passing, {"head": 4}, "unexpected keyword argument 'head'"),
        (Noting, {"hidden": 4}, "multiple values"),
        (Bare, {}, r"module\(metadata, hidden"),
        (Batched, {}, "missing a required argument: 'batch'"),
    ],
)
def test_a_signature_that_does_not_suit_is_named(module, arguments, message):
    with pytest.raises(HetlabError, match=message):
        PygModel(Synthetic(300).schema, module=module, arguments=arguments)


def test_a_dict_may_name_the_module():
    run = fit({"_target_": f"{__name__}.Noting", "dropout": 0.3, "hidden": 8})
    assert run.models[0].network.given == {"hidden": 8, "dropout": 0.3, "depth": 1, "lr": None}
