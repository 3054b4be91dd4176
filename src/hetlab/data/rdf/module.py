"""`dataset=rdf`, and the RDF benchmarks."""

import tarfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from hetlab.data.benchmarks import Benchmark
from hetlab.data.cache import file_digest
from hetlab.data.module import Reader
from hetlab.data.prepare import PygGraph, prepare
from hetlab.data.rdf.triples import Triples, read_triples
from hetlab.errors import HetlabError, require
from hetlab.graph import LabelledGraph, Schema, Split, TaskName


class Rdf(Reader):
    """The RDF file at `path`, labelled by the table `labels` or else by `label_predicate`.

    That predicate and those in `drop` are removed from the graph.
    """

    def __init__(
        self,
        path: str,
        labels: str | None = None,
        label_predicate: str | None = None,
        drop: str | list[str] | None = None,
        id_column: str | None = None,
        label_column: str | None = None,
        split_column: str | None = None,
        task: TaskName = "multiclass",
        predict: Literal["alike", "all"] = "alike",
        facts: bool = True,
        split: Literal["default", "random"] = "default",
    ) -> None:
        super().__init__(split)
        if not (labels or label_predicate):
            raise HetlabError(
                "dataset=rdf needs dataset.labels=TABLE or dataset.label_predicate=IRI."
            )
        self.columns = id_column, label_column, split_column
        for name, column in zip(("id", "label", "split"), self.columns, strict=True):
            rule = "null without a table in dataset.labels"
            require(bool(labels or not column), f"dataset.{name}_column", rule, column)
        self.path = Path(path).expanduser()
        self.labels = Path(labels).expanduser() if labels else None
        self.label_predicate, self.drop = label_predicate, [drop] if isinstance(drop, str) else drop
        self.task, self.predict, self.facts = task, predict, facts

    def inputs(self) -> Any:
        given = {"dataset.path": self.path, "dataset.labels": self.labels}
        files = {setting: file for setting, file in given.items() if file}
        for setting, file in files.items():
            require(file.is_file(), setting, "a file that exists", str(file))
        labelling = self.label_predicate, self.drop, self.columns, self.task
        contents = [(file.suffixes, file_digest(file)) for file in files.values()]
        return [*labelling, self.predict, self.facts, *contents]

    def read(self) -> PygGraph:
        from hetlab.data.rdf.labels import from_predicate, from_table
        from hetlab.data.rdf.reader import rdf_graph, with_inverses

        triples = _read_file(self.path)
        removed = {triples.predicate(name, "dataset.drop") for name in self.drop or ()}
        if self.label_predicate:
            predicate = triples.predicate(self.label_predicate, "dataset.label_predicate")
            removed.add(predicate)
        labelling = (
            from_table(triples, self.labels, self.columns, self.task)
            if self.labels
            else from_predicate(triples, predicate, self.task)
        )
        removed, predict_all = with_inverses(triples, removed), self.predict == "all"
        return rdf_graph(triples, labelling, removed, facts=self.facts, predict_all=predict_all)

    def read_like(self, trained: Schema) -> LabelledGraph:
        """A later file need not have labels, nor the predicates that training removed."""
        from hetlab.data.rdf.labels import Labelling, from_predicate, from_table
        from hetlab.data.rdf.reader import rdf_graph

        triples, labelling = _read_file(self.path), Labelling(self.path.name, self.task)
        if self.labels and self.labels.is_file():
            labelling = from_table(triples, self.labels, self.columns, self.task, training=False)
        elif (predicate := self.label_predicate) and not self.labels:
            with suppress(HetlabError):
                predicate = triples.predicate(predicate, "dataset.label_predicate")
            labelling = from_predicate(triples, predicate, self.task)
        removed, encoding = trained.encoding["removed"], trained.encoding
        return prepare(rdf_graph(triples, labelling, removed, facts=self.facts, encoding=encoding))

    def source_files(self) -> list[Path]:
        return [self.labels] if self.labels else []


class RdfBenchmark(Benchmark):
    """`files` are the graph, or an archive in which it is `member`, and two tables of labels:
    for training and for testing. The label's predicate has been stripped from these graphs.
    """

    def __init__(
        self,
        id_column: str,
        label_column: str,
        member: str | None = None,
        facts: bool = False,
        **benchmark: Any,
    ) -> None:
        super().__init__(**benchmark)
        self.columns, self.member, self.facts = (id_column, label_column), member, facts

    def inputs(self) -> Any:
        return [super().inputs(), self.columns, self.member, self.facts]

    def read_graph(self, paths: list[Path]) -> PygGraph:
        from hetlab.data.rdf.labels import from_table
        from hetlab.data.rdf.reader import rdf_graph

        triples = _read_member(paths[0], self.member) if self.member else _read_file(paths[0])
        columns = *self.columns, None
        labelling, test = (from_table(triples, path, columns, "multiclass") for path in paths[1:])
        labelling.parts = dict.fromkeys(labelling.values, Split.TRAIN)
        labelling.parts |= dict.fromkeys(test.values, Split.TEST)
        labelling.values |= test.values
        return rdf_graph(triples, labelling, (), facts=self.facts)


def _read_file(path: Path) -> Triples:
    with path.open("rb") as file:
        return read_triples(file, path.name)


def _read_member(path: Path, name: str) -> Triples:
    """Read a file of an archive in place. Nothing is unpacked, since no checksum vouches for it."""
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isfile() and PurePosixPath(member.name).name == name:
                    file: Any = archive.extractfile(member)
                    return read_triples(file, name, lenient=True)
    except (tarfile.TarError, OSError, EOFError, zlib.error):
        raise HetlabError(f"{path} is damaged, or no tar archive. Delete or replace it.") from None
    raise HetlabError(f"{path} does not hold {name}.")
