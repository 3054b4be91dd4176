from dataclasses import replace

import torch
import torch.nn.functional as F

from hetlab.graph import Batch, Split
from hetlab.models.sehgnn import SeHGNN
from tests.support.dense import (
    affine,
    assert_agree,
    batch_of,
    mean_matrix,
    projected,
    scrambled,
    small_labelled_graph,
)


def prelu(module, x):
    return F.prelu(x, module.slope[None])


def all_logits(model, graph, examples):
    return model.logits(Batch.of_all(graph, examples))


def test_it_is_its_equations():
    graph, examples = small_labelled_graph()
    settings = {"hops": 2, "label_hops": 4, "hidden": 8, "task_layers": 2, "residual": True}
    model = scrambled(SeHGNN(graph.schema, normalise_logits=True, **settings)).train()
    y = F.one_hot(examples.labels).double() * (examples.split == Split.TRAIN)[:, None]
    inputs = [
        mean_matrix(graph, path) @ projected(graph, [project])[path.types[-1]]
        for path, project in zip(model.paths, model.inputs, strict=True)
    ] + [
        mean_matrix(graph, path).fill_diagonal_(0) @ y @ project.weight
        for path, project in zip(model.label_paths, model.label_inputs, strict=True)
    ]
    h = torch.stack(inputs, dim=1)
    for layer in model.project:
        h = torch.stack([affine(each, h[:, i]) for i, each in enumerate(layer.linears)], dim=1)
        norm, activation, _ = layer.finish
        h = prelu(activation, F.layer_norm(h, h.shape[1:], norm.weight, norm.bias))
    q, k, v = affine(model.fuse.query_key_value, h).split([2, 2, 8], dim=2)
    h = model.fuse.gamma * F.scaled_dot_product_attention(q, k, v) + h
    h = affine(model.concatenate, h.flatten(1)) + inputs[0] @ model.residual.weight
    h = F.batch_norm(affine(model.mlp[2], prelu(model.mlp[0], h)), None, None, training=True)
    logits = affine(model.classify[0], prelu(model.mlp[4], h))
    assert_agree(
        model, all_logits(model, graph, examples), F.batch_norm(logits, None, None, training=True)
    )


def test_a_node_sees_the_labels_of_others_and_never_its_own():
    graph, examples = small_labelled_graph()
    model = scrambled(SeHGNN(graph.schema, label_hops=4, hidden=8))
    before = all_logits(model, graph, examples)
    for node in examples.part(Split.TRAIN).nodes:
        labels = examples.labels.clone()
        labels[node] = (labels[node] + 1) % 3
        after = all_logits(model, graph, replace(examples, labels=labels))
        assert torch.equal(after[node], before[node])
        assert not torch.equal(after, before)


def test_the_short_pass_gives_the_validation_nodes_their_own_logits():
    graph, examples = small_labelled_graph()
    model, batch = scrambled(SeHGNN(graph.schema, hidden=8)), batch_of(graph, examples, Split.VAL)
    torch.testing.assert_close(model.logits(batch), all_logits(model, graph, examples)[batch.nodes])


def test_one_training_node_is_enough():
    graph, examples = small_labelled_graph()
    split = examples.split.index_fill(0, examples.part(Split.TRAIN).nodes[1:], Split.NONE)
    batch = batch_of(graph, replace(examples, split=split))
    assert scrambled(SeHGNN(graph.schema)).train().logits(batch).isfinite().all()
