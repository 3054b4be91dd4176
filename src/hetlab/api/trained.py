"""A trained run, as `hetlab.fit` and `hetlab.load` return it."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hetlab.analysis.explain import Explanation, explain_node, find_node
from hetlab.analysis.predictor import NodeTable, Predictions, Predictor
from hetlab.analysis.relations import RelationImportance, relation_importance
from hetlab.analysis.report import report_after_training, write_report
from hetlab.analysis.saved import SavedRun
from hetlab.config import build
from hetlab.config.checking import arguments_of, check_value
from hetlab.data.module import GraphData
from hetlab.data.pyg import PygData
from hetlab.data.storage import load_graph
from hetlab.data.subset import Subset
from hetlab.errors import HetlabError
from hetlab.graph import LabelledGraph
from hetlab.host import torch_defaults
from hetlab.models.base import NodeModel
from hetlab.settings import Count
from hetlab.targets import nested_targets
from hetlab.training.folder import RunFolder


def load(path: str | PathLike[str], seed: int | None = None, device: Any = None) -> TrainedRun:
    """Open the folder of a run.

    Args:
        seed: Use that seed's model alone.
        device: "auto", "cpu", "cuda" or "cuda:N". By default "auto", or "cpu" for a run that was
            trained with trainer=cpu.
    """
    return TrainedRun(Path(path).expanduser().absolute(), seed, device=device)


class TrainedRun:
    """The models of a run's seeds. They predict together, by their mean.

    Wherever a method takes `data`, it is a PyG graph or the path of new files, of the kind that
    the run was trained on. Without it, the method uses the training data.
    """

    @torch_defaults()
    def __init__(
        self,
        path: Path,
        seed: int | None = None,
        data: LabelledGraph | None = None,
        scratch: TemporaryDirectory[str] | None = None,
        device: Any = None,
    ) -> None:
        self._saved = SavedRun(path, seed, device)
        # The scratch folder, if the run is in one, lasts as long as this object.
        self._data, self._scratch = data, scratch

    @property
    def path(self) -> Path:
        return self._saved.folder.path

    @property
    def config(self) -> dict[str, Any]:
        return self._saved.config

    @property
    def result(self) -> dict[str, Any] | None:
        """The contents of result.json; None if no seed finished."""
        return self._saved.result

    @property
    def scores(self) -> dict[str, float]:
        """The test scores, as their means over the seeds."""
        return self._saved.mean_scores("test")

    @property
    def validation_scores(self) -> dict[str, float]:
        return self._saved.mean_scores("val")

    @property
    def models(self) -> dict[int, NodeModel]:
        """By seed."""
        return {each.seed: each.model for each in self._saved.seeds}

    @cached_property
    def predictions(self) -> Predictions:
        """On the training data: the contents of predictions.csv."""
        return self.predict()

    @cached_property
    def embeddings(self) -> NodeTable:
        return self.embed()

    @torch_defaults()
    def predict(self, data: Any = None) -> Predictions:
        return self.on(data).predictions()

    @torch_defaults()
    def embed(self, data: Any = None) -> NodeTable:
        """What the output layer reads for each target node, in the first seed's model."""
        return self.on(data).embeddings()

    @torch_defaults()
    def relation_importance(self, data: Any = None) -> RelationImportance:
        """The learned weight of each relation, and the fall in validation score without it."""
        return relation_importance(self.on(data))

    @torch_defaults()
    def explain(
        self, node: Any, data: Any = None, *, class_name: Any = None, top: int = 10
    ) -> Explanation:
        """The neighbours and columns that drove one prediction. A composite id is a tuple."""
        check_value("top", top, Count)
        predictor = self.on(data)
        parts: Sequence[Any] = node if isinstance(node, tuple | list) else [node]
        number = find_node(predictor.graph, [str(part) for part in parts])
        return explain_node(predictor, number, None if class_name is None else str(class_name), top)

    @torch_defaults()
    def report(self, path: str | PathLike[str] | None = None) -> Path:
        """Write the HTML report: by default, as report.html in the run's folder."""
        file = self._saved.folder.report if path is None else Path(path).expanduser()
        write_report(self._saved, self.on(), file)
        return file

    @torch_defaults()
    def save(self, path: str | PathLike[str]) -> Path:
        """Copy the run into a folder. A run that is already there moves into earlier_N."""
        folder = RunFolder(Path(path).expanduser().absolute())
        if self._saved.read_result() != self.result:
            raise HetlabError(f"Another run has taken this one's place in {self.path}.")
        if folder.path.resolve() == self.path.resolve():
            return folder.path
        inside = (folder.path.resolve().is_relative_to(x.resolve()) for x in self.files())
        if folder.path.is_file() or any(inside):
            raise HetlabError(f"{path} is a file, or a part of this run. Name a folder of its own.")
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.set_aside_earlier_run()
        for file in self._saved.folder.contents():
            (shutil.copytree if file.is_dir() else shutil.copy2)(file, folder.path / file.name)
        if self._scratch and self._data and not folder.report.exists():
            report_after_training(folder, self._data, self.config["report"])
        return folder.path

    def files(self, data: Any = None) -> list[Path]:
        """The run's own files, and the tables of its training data and of `data`."""
        files = self._saved.folder.contents()
        for path in filter(None, (self.config["dataset"].get("path"), data)):
            with suppress(HetlabError):  # Data that cannot be read need no protection.
                files += self._data_set(path).source_files()
        return files

    @torch_defaults()
    def on(self, data: Any = None) -> Predictor:
        """The models on some data. The result can stand for `data`, to read files only once."""
        if isinstance(data, Predictor):
            return data
        if data is None:
            return self._on_training_data
        return Predictor.of(self._saved.seeds, self._read_like_training(self._data_set(data)))

    @cached_property
    def _on_training_data(self) -> Predictor:
        folder, path = self._saved.folder, self.config["dataset"].get("path")
        if self._data is not None:
            graph = self._data
        elif folder.graph.exists():
            graph = load_graph(folder.graph)
        elif path and not Path(path).exists():
            raise HetlabError(f"The training data are no longer at {path}. Name them with --data.")
        else:
            graph = self._read_like_training(_instantiate(self.config["dataset"]))
        return Predictor.of(self._saved.seeds, graph)

    def _read_like_training(self, data: GraphData) -> LabelledGraph:
        kept = Subset(relations=self.config["dataset"].get("relations"))
        return kept.of(data.read_like(self._saved.schema))

    def _data_set(self, data: Any) -> GraphData:
        settings = self.config["dataset"]
        if isinstance(data, GraphData):
            return data
        if not isinstance(data, str | PathLike):
            return PygData(data, fold=settings.get("fold", 0))
        if "path" not in settings or self._saved.folder.graph.exists():
            raise HetlabError(
                f"This run was trained on dataset={settings['name']}, not on files of your own, so "
                f"it cannot read {data}. In Python, its `predict` takes a PyG graph."
            )
        return _instantiate(settings | {"path": str(Path(data).expanduser())})

    def __repr__(self) -> str:
        model, dataset = (self.config[section]["name"] for section in ("model", "dataset"))
        scores = "".join(f", {name} {value:.4g}" for name, value in self.scores.items())
        return f"<TrainedRun: {model} on {dataset}, seeds {self._saved.seed_numbers}{scores}>"


def _instantiate(settings: dict[str, Any]) -> GraphData:
    """A run's folder may come from anyone, so its config can name data sets and nothing else."""
    for path in nested_targets(arguments_of(settings)):
        raise HetlabError(f"The run's data set needs {path}, which opening a run does not call.")
    return build.data(settings)
