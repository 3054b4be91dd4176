"""Costs that keep people from these models: peak memory, and MAGNN's preparation."""

import os
import random
import tempfile
import time
from pathlib import Path

from measuring import command_cost, measured, print_header, print_row

from hetlab.config.compose import CONF

BGS_NODES, BGS_EDGES, BGS_PREDICATES, BGS_LABELS = 333_845, 916_199, 103, 146


def write_graph_like_bgs(folder):
    """Every node is a subject, and a few objects and predicates are far more common than most."""
    draw = random.Random(0).random
    with (folder / "graph.nt").open("w") as file:
        for edge in range(BGS_EDGES):
            predicate, node = (int(draw() ** 3 * count) for count in (BGS_PREDICATES, BGS_NODES))
            file.write(f"<e:n{edge % BGS_NODES}> <e:p{predicate}> <e:n{node}> .\n")
    labels = (f"e:n{node},{node % 2}\n" for node in range(BGS_LABELS))
    (folder / "labels.csv").write_text("iri,label\n" + "".join(labels))


def peak_gib(settings, **options):
    """Of the whole command."""
    command = f"-m hetlab train trainer=cpu trainer.max_epochs=8 report=false {settings}"
    with tempfile.TemporaryDirectory() as run:
        return command_cost(*command.split(), f"hydra.run.dir={run}", **options)[1] / 1024


def emrgnn_peak_gib():
    data = "dataset=rdf dataset.path=graph.nt dataset.labels=labels.csv dataset.facts=false"
    with tempfile.TemporaryDirectory() as folder:
        write_graph_like_bgs(Path(folder))
        environment = os.environ | {"HETLAB_CACHE": folder}
        return peak_gib(f"model=emrgnn depth=16 {data}", cwd=folder, env=environment)


def magnn_preparation_in_epochs():
    from models import config_and_data, hetlab_epochs

    from hetlab.config import build
    from hetlab.models.magnn import Instances

    config, data = config_and_data("magnn", "dblp", [])
    graph, model = data.graph, build.model(config, data.schema)
    start = time.perf_counter()
    for path in model.layers[0].paths:
        sample = Instances(graph, path, model.walks)
        _ = sample.mean.T, sample.of_nodes.transposed  # built for the first backward pass
    return 1000 * (time.perf_counter() - start) / hetlab_epochs("magnn", "dblp", [])[1]


if __name__ == "__main__":
    print_header("cost", "measured")
    print_row("EMR-GNN at depth 16 on a graph of BGS's size", f"{emrgnn_peak_gib():.2f} GiB")
    for model in sorted(path.stem for path in CONF.glob("model/*.yaml")):
        print_row(f"{model} on dblp", f"{peak_gib(f'model={model} dataset=dblp'):.2f} GiB")
    print_row(
        "MAGNN's preparation on dblp", f"{measured(magnn_preparation_in_epochs)[0]:.1f} epochs"
    )
