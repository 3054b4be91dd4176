"""Eq. 5-17 of the tree-network paper with dense matrices, written from the paper.

It reads the graph from the HeteroData and only the parameters from the model. It updates every
node type in every layer, and keeps each ELU.
"""

import torch
import torch.nn.functional as F


def adjacency(data, key):
    """Receivers × senders, counting repeated edges."""
    counts = torch.zeros(data[key[2]].num_nodes, data[key[0]].num_nodes, dtype=torch.float64)
    for sender, receiver in data[key].edge_index.T.tolist():
        counts[receiver, sender] += 1
    return counts


def project(data, name, part):
    """Eq. 5. A featureless type has a constant and its log degrees."""
    if "x" in data[name]:
        return (data[name].x.double() @ part.features.weight + part.features.bias).relu()
    z = part.learned.expand(data[name].num_nodes, -1)
    degrees = [adjacency(data, key).sum(1) for key in data.edge_types if key[2] == name]
    return (z + torch.stack(degrees, 1).log1p() @ part.degrees.weight if degrees else z).relu()


def attention_terms(counts, own, h, left, right):
    """The numerator and denominator of one head's softmax in Eq. 12 and 17."""
    pair = counts * F.leaky_relu((own @ left)[:, None] + (h @ right)[None], 0.2).exp()
    loop = F.leaky_relu(own @ left + own @ right, 0.2).exp()[:, None]
    return pair @ h + loop * own, pair.sum(1, keepdim=True) + loop


def attend(matrices, own, senders, vectors, pooled):
    """Eq. 11 and 16 for each relation, or Eq. 13 for all together."""
    heads = []
    for head, (left, right) in enumerate(vectors):
        mine = [x.chunk(len(vectors), 1)[head] for x in (own, *senders)]
        terms = [
            attention_terms(counts, mine[0], mine[k + 1], left[k], right[k])
            for k, counts in enumerate(matrices)
        ]
        if pooled:
            terms = [tuple(map(sum, zip(*terms, strict=True)))]
        heads.append([total / weight for total, weight in terms])
    return [F.elu(torch.cat(parts, 1)) for parts in zip(*heads, strict=True)]


def aggregate(messages, aggregator, parameters):
    """Eq. 8 and 9, or the variants of section V-E."""
    if len(messages) == 1 or aggregator == "mean" or not len(messages[0]):
        return sum(messages) / len(messages)
    if aggregator == "weighted":
        w = parameters.theta
    else:
        weight, bias = parameters.project.weight, parameters.project.bias
        w = torch.stack([((m @ weight + bias).tanh() @ parameters.query).mean() for m in messages])
    return sum(beta * message for beta, message in zip(w.softmax(0), messages, strict=True))


def reference_logits(data, model, name, aggregator):
    """A part that the model left out gives NaN, which shows if it could reach the target."""
    attention, tree = name in ("hetgtan", "hetgat"), name in ("hetgtan", "hetgtcn")
    types, hidden = data.node_types, len(model.classify.weight)
    missing = {a: torch.full((data[a].num_nodes, hidden), torch.nan).double() for a in types}
    inputs = {types[part.node_type]: part for part in model.project.inputs}
    z = h = missing | {a: project(data, a, part) for a, part in inputs.items()}
    for number, layer in enumerate(model.layers):
        if not tree:
            weight = model.transforms[number].weight
            h = {a: x if x is missing[a] else x @ weight for a, x in h.items()}
        updated = dict(missing)
        for update in layer:
            a = types[update.node_type]
            own = z[a] if tree else h[a]
            keys = [key for key in data.edge_types if key[2] == a]
            matrices, senders = [adjacency(data, key) for key in keys], [h[key[0]] for key in keys]
            if not keys:
                messages = [F.elu(own) if attention else own]
            elif attention:
                vectors = update.convolve.vectors
                messages = attend(matrices, own, senders, vectors, aggregator == "none")
            else:
                messages = [
                    (counts @ x + own) / (counts.sum(1, keepdim=True) + 1)
                    for counts, x in zip(matrices, senders, strict=True)
                ]
            total = aggregate(messages, aggregator, update.aggregator)
            updated[a] = total if tree else total.relu()
        h = updated
    return h[data.target] @ model.classify.weight + model.classify.bias
