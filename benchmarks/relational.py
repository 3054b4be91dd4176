"""R-GCN's speed and EMR-GNN's memory on the CPU. Every measurement has a process of its own.

speed: an R-GCN epoch of `hetlab train` on mutag, preparation included, beside the same network on
  PyG's RGCNConv and FastRGCNConv. PyG gets the subgraph that can reach the labelled nodes and the
  same fused Adam, and its time is the median of a training step and an evaluation pass.
memory: the peak resident memory of `hetlab train model=emrgnn depth=16`, parsing included, on a
  generated N-Triples file of BGS's size.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from epoch import hetlab_milliseconds, output_of

PEERS = ("RGCNConv", "FastRGCNConv")
OVERRIDES = ["model=rgcn", "dataset=mutag"]
BGS_NODES, BGS_EDGES, BGS_PREDICATES, BGS_LABELS = 333_845, 916_199, 103, 146


def speed(arguments):
    ours = hetlab_milliseconds(OVERRIDES, arguments.epochs)
    theirs = [float(output_of([sys.executable, __file__, "--peer", peer])) for peer in PEERS]
    print(f"| hetlab, ms | {' | '.join(f'{peer}, ms' for peer in PEERS)} | ratio to the faster |")
    print("|---|---|---|---|")
    print(f"| {ours:.0f} | {theirs[0]:.0f} | {theirs[1]:.0f} | {min(theirs) / ours:.1f} |")


def peer_milliseconds(name, epochs=6, warm_up=2):
    import torch
    import torch_geometric.nn
    from torch_geometric.utils import k_hop_subgraph

    from hetlab.config.build import instantiate
    from hetlab.config.compose import compose
    from hetlab.graph import Split

    settings = compose(OVERRIDES)
    graph, model = instantiate("dataset", settings["dataset"]).graph, settings["model"]
    train, val = graph.nodes(Split.TRAIN), graph.nodes(Split.VAL)
    nodes, edges, rows, kept = k_hop_subgraph(
        torch.cat([train, val]), 2, torch.cat(graph.edges, 1), relabel_nodes=True
    )
    kinds = torch.repeat_interleave(torch.tensor([each.shape[1] for each in graph.edges]))[kept]
    layer = getattr(torch_geometric.nn, name)
    first, second = (
        layer(*sizes, len(graph.edges), num_bases=model["bases"])
        for sizes in ((len(nodes), model["hidden"]), (model["hidden"], len(graph.schema.classes)))
    )
    optimiser = torch.optim.Adam(
        [*first.parameters(), *second.parameters()],
        model["lr"],
        weight_decay=model["weight_decay"],
        fused=True,
    )

    def logits():
        return second(first(None, edges, kinds).relu(), edges, kinds)

    times = []
    for _ in range(epochs):
        start = time.perf_counter()
        optimiser.zero_grad()
        outputs = logits()[rows[: len(train)]]
        torch.nn.functional.cross_entropy(outputs, graph.labels[train]).backward()
        optimiser.step()
        with torch.no_grad():
            logits()[rows[len(train) :]].argmax(1)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[warm_up:])


def write_graph_like_bgs(folder):
    """Every node is a subject, and a few objects and predicates are far more common than most."""
    import numpy as np

    random = np.random.default_rng(0)
    subjects = np.arange(BGS_EDGES) % BGS_NODES
    predicates, objects = (
        (random.random(BGS_EDGES) ** 3 * count).astype(int) for count in (BGS_PREDICATES, BGS_NODES)
    )
    with (folder / "graph.nt").open("w") as file:
        for s, p, o in zip(subjects, predicates, objects, strict=True):
            file.write(f"<e:n{s}> <e:p{p}> <e:n{o}> .\n")
    labels = (f"e:n{node},{node % 2}\n" for node in range(BGS_LABELS))
    (folder / "labels.csv").write_text("iri,label\n" + "".join(labels))


def memory(arguments):
    with tempfile.TemporaryDirectory() as folder:
        write_graph_like_bgs(Path(folder))
        command = [sys.executable, "-m", "hetlab", "train", "model=emrgnn", "depth=16"]
        command += ["dataset=rdf", "dataset.path=graph.nt", "dataset.labels=labels.csv"]
        command += ["dataset.facts=false", "trainer=cpu", "trainer.max_epochs=8"]
        environment = os.environ | {"HETLAB_CACHE": folder}
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    # Linux counts in KiB, macOS in bytes.
    gib = usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
    print("| EMR-GNN at depth 16 on a graph of BGS's size: peak, GiB |\n|---|")
    print(f"| {'failed' if status else f'{gib:.2f}'} |\n", flush=True)


def main():
    parts = {part.__name__: part for part in (memory, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--peer", choices=PEERS, help="print only this layer's milliseconds")
    arguments = parser.parse_args()
    if arguments.peer:
        print(peer_milliseconds(arguments.peer))
        return
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
