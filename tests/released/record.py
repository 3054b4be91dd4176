"""Writes tiny runs as text, for test_released.py. Run it with the release that is to be recorded:

PYTHONPATH=RELEASE/src python tests/released/record.py
"""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import load_file
from torch_geometric.data import HeteroData

import hetlab
from hetlab.config.compose import CONF, compose

TINY = {"hidden": 4, "width": 3, "semantic_hidden": 2, "edge_hidden": 2, "heads": 2, "bases": 2}
TINY |= {"max_metapaths": 2, "layers": 2, "lr": 0.05}
SPEC = """\
nodes:
  item:
    {file: items.csv, id: id, numeric: [price], categorical: [colour],
     text: [note], datetime: [day]}
  shop: {}
edges:
  - {name: sells, file: items.csv, from: shop, from_id: shop, to: item, to_id: id}
target: {node: item, label: label, task: TASK}
"""


def graph():
    """Dense features and ids on the target; sparse ones and none on its neighbours."""
    torch.manual_seed(0)
    data, part = HeteroData(), torch.tensor([0, 0, 0, 0, 1, 1, 2, 2])
    data["a"].x, data["a"].y = torch.randn(8, 2).round(decimals=1), torch.arange(8) % 2
    data["a"].ids = [f"é{number}" for number in range(8)]
    data["a"].train_mask, data["a"].val_mask, data["a"].test_mask = (part == k for k in range(3))
    data["b"].x, data["c"].num_nodes = torch.eye(5)[:3], 2
    data["b", "to", "a"].edge_index = torch.randint(3, (2, 10)) * torch.tensor([[1], [3]])
    data["c", "to", "a"].edge_index = torch.stack([torch.arange(7) // 4, torch.arange(7)])
    return data


def tables(folder, task):
    rows = ["id,shop,price,colour,note,day,label"]
    for k in range(15):
        label = {"multiclass": "ab"[k % 2], "multilabel": ["a", "b", "a|b"][k % 3]}.get(task, k * k)
        colour, note = ["Red", "blue", ""][k % 3], ["good tea", "bad tea", "good cup"][k // 5]
        day = f"2024-{1 + k % 12:02}-{10 + k}"
        rows.append(f"0{k},s{k % 4},{k * 1.5 or ''},{colour},{note},{day},{label if k else ''}")
    folder.mkdir()
    (folder / "items.csv").write_text("\n".join(rows) + "\n")
    (folder / "graph.yaml").write_text(SPEC.replace("TASK", task))
    return folder / "graph.yaml"


def train(data, model, out):
    own = compose([f"model={model}"])["model"]
    sizes = {f"model.{key}": value for key, value in TINY.items() if own.get(key)}
    if model in ("hetgtcn", "hetgcn", "gcn"):
        sizes.pop("model.heads", None)
    # So few units are often all dead, and constant predictions would prove nothing.
    for seed in range(20):
        run = hetlab.fit(data, model, report=False, seed=seed, max_epochs=5, **sizes)
        if run.predictions.array.std(0).min() > 0.01:
            run.save(out)
            return
    raise RuntimeError(f"{model} predicts one value.")


def plain(value):
    if isinstance(value, torch.Tensor):
        numbers = " ".join(str(each).removesuffix(".0") for each in value.numpy().ravel())
        return f"<{value.numpy().dtype}{list(value.shape)} {numbers}>"
    return {key: plain(each) for key, each in value.items()} if isinstance(value, dict) else value


def as_text(path):
    if path.suffix == ".ckpt":
        return plain(torch.load(path))
    if path.suffix != ".safetensors":
        return path.read_text("utf-8")
    tensors = load_file(path)
    text = {"json": tensors.pop("json").numpy().tobytes().decode()} if "json" in tensors else {}
    return plain(tensors) | text


def record(folder, name):
    paths = (path for path in sorted(folder.rglob("*.*")) if path.name != "metrics.csv")
    files = {path.relative_to(folder).as_posix(): as_text(path) for path in paths}
    if "run/graph.safetensors" in files:
        save({"run/graph.safetensors": files.pop("run/graph.safetensors")}, "graph", folder)
    files["run/result.json"] = json.dumps(json.loads(files["run/result.json"]))
    save(files, name, folder)


def save(files, name, folder):
    text = json.dumps(files, ensure_ascii=False, separators=(",", ":"))
    lines = re.sub(r'("[^"]*":"<|"(?:run|data)/[^"]*":)', r"\n\1", text)
    path = Path(__file__).parent / hetlab.__version__ / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(lines.replace(str(folder), "$FOLDER") + "\n", "utf-8")


def main():
    for model in sorted(path.stem for path in CONF.glob("model/*.yaml")):
        with TemporaryDirectory() as scratch:
            train(graph(), model, Path(scratch, "run"))
            record(Path(scratch), f"model-{model}")
    for task, model in {"multiclass": "hetgtan", "multilabel": "gcn", "regression": "gcn"}.items():
        with TemporaryDirectory() as scratch:
            train(tables(Path(scratch, "data"), task), model, Path(scratch, "run"))
            record(Path(scratch), f"tables-{task}")


if __name__ == "__main__":
    main()
