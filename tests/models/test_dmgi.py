import pytest
import torch
import torch.nn.functional as F

from hetlab.graph import Split
from hetlab.models.dmgi import DMGI
from tests.support.dense import (
    affine,
    assert_agree,
    batch_of,
    path_counts,
    scrambled,
    small_labelled_graph,
)

CROWDED = {"a": (300, 3), "b": (5, 8)}, {("a", "ab", "b"): 400, ("b", "ba", "a"): 400}


@pytest.mark.parametrize("shape", [(), CROWDED], ids=["sparse", "crowded"])
def test_its_loss_is_its_equations(shape):
    graph, examples = small_labelled_graph(*shape)
    settings = {"hidden": 6, "self_weight": 2, "alpha": 0.01, "gamma": 0.3}
    model = scrambled(DMGI(graph.schema, metapaths=[list("aba"), list("ab")], **settings))
    torch.manual_seed(1)
    shuffles = [torch.randperm(graph.count(node_type)) for node_type in (0, 1)]

    infomax, real, shuffled = 0, 0, 0
    for path, encoder in zip(model.paths, model.encoders, strict=True):
        a = (path_counts(graph, path) > 0).double()
        if path.closed:
            a = a.fill_diagonal_(1) + 2 * torch.eye(len(a))
        a = a / (a.sum(1, keepdim=True) * a.sum(0)).clamp(min=1).sqrt()
        x = F.normalize(graph.features[path.types[-1]].to_dense(), p=1)
        h, fake = (
            (a @ v @ encoder.features.weight).relu() for v in (x, x[shuffles[path.types[-1]]])
        )
        s = h.mean(0).sigmoid()
        d = (torch.cat([h, fake]) @ model.discriminator @ s + model.discriminator_bias).sigmoid()
        infomax -= torch.cat([d[: len(h)], 1 - d[len(h) :]]).log().mean()
        real, shuffled = real + h / 2, shuffled + fake / 2
    z, nodes = model.consensus, examples.part(Split.TRAIN).nodes
    expected = (
        infomax
        + 0.01 * ((z - real).square().sum() - (z - shuffled).square().sum())
        + 0.3 * F.cross_entropy(affine(model.supervise, z[nodes]), examples.labels[nodes])
        + F.cross_entropy(affine(model.classify, z[nodes].detach()), examples.labels[nodes])
    )
    torch.manual_seed(1)
    assert_agree(model, model.loss(batch_of(graph, examples)), expected)
    assert_agree(model, model(graph), affine(model.classify, z))
    assert model.knows_nodes
