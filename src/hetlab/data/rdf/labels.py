"""The labels of a knowledge graph's nodes: from a table, or from one of its predicates."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hetlab.data.rdf.triples import Triples, value_of
from hetlab.data.tables.formats import read_table
from hetlab.data.tables.labels import Classes, Numbers, read_labels
from hetlab.data.tables.spec import Source
from hetlab.data.tables.split import PART_OF_WORD
from hetlab.data.tables.table import Table, database, plain_name
from hetlab.errors import HetlabError
from hetlab.graph import Split, TaskName

Columns = tuple[str | None, str | None, str | None]
"""Those of the id, the label and the split. One that is not named is found by name or by place."""


@dataclass
class Labelling:
    place: str
    task: TaskName
    values: dict[str, set[str]] = field(default_factory=dict)
    """By node. A node that is listed without a label has none."""
    parts: dict[str, Split] = field(default_factory=dict)
    """By node. Empty if the split is to be drawn."""

    def add(self, node: str, values: Iterable[str]) -> None:
        known = self.values.setdefault(node, set())
        known.update(values)
        if len(known) > 1 and self.task != "multilabel":
            raise HetlabError(
                f"{self.place}: {node} has several labels, {sorted(known)}. "
                "Keep one, or set dataset.task=multilabel."
            )

    def of(self, nodes: list[str]) -> Classes | Numbers:
        rows = [tuple(sorted(self.values.get(node, ()))) or None for node in nodes]
        if self.task == "regression":
            return Numbers(self.place, np.array([float(row[0]) if row else np.nan for row in rows]))
        # IRIs that differ in letter case are different things; typed words are not.
        fold_case = not any(":" in name for row in set(rows) for name in row or ())
        return Classes(self.place, rows, self.task == "multilabel", fold_case)


def from_predicate(triples: Triples, predicate: str, task: TaskName) -> Labelling:
    labelling = Labelling(f"{triples.name}, predicate {predicate}", task)
    pairs = triples.pairs(predicate).tolist()
    values = {term: value_of(triples.terms[term]).strip() for term in {term for _, term in pairs}}
    for subject, term in pairs:
        node, value = triples.terms[subject], values[term]
        if value and task == "regression" and not _is_number(value):
            raise HetlabError(f"{labelling.place}: the label of {node} is no number: {value!r}.")
        labelling.add(node, [value] if value else [])
    return labelling


def _is_number(text: str) -> bool:
    try:
        return abs(float(text)) <= float(np.finfo(np.float32).max)
    except ValueError:
        return False


def from_table(
    triples: Triples, path: Path, columns: Columns, task: TaskName, training: bool = True
) -> Labelling:
    """Outside `training`, the split is not read, and the table may name nodes that have gone."""
    # The table's cells come in composed form, and an IRI need not.
    terms = {unicodedata.normalize("NFC", term): term for term in triples.terms}

    def node_of(cell: str) -> str | None:
        return terms.get(cell) or terms.get(triples.expand(cell))

    with database() as db:
        table = read_table(db, Source(file=path))
        headings = set(table.header) - set(columns[:2])
        if any(":" in heading and node_of(heading) for heading in headings):
            raise HetlabError(f"{path.name} needs a header row, such as: iri,label")
        ids, label, split = _columns(table, columns)
        nodes = list(map(node_of, table.text(ids)))
        missing = np.array([training and node is None for node in nodes])
        table.refuse([table[ids]], missing, f"is not a node of {triples.name}.")
        state = {"label": [label], "task": task, "separator": None, "case_sensitive": True}
        labels = read_labels(table, state, [], {})
        labelling = Labelling(labels.place, task)
        for node, values in zip(nodes, _cells(labels), strict=True):
            if node is not None:
                labelling.add(node, values)
        if split and training:
            labelling.parts = _parts(table, split, list(map(str, nodes)), labels.known)
    return labelling


def _columns(table: Table, named: Columns) -> tuple[str, str, str | None]:
    def called(*names: str) -> str | None:
        found = (column for name in names for column in table.header if plain_name(column) == name)
        return next(found, None)

    def others(*taken: str | None) -> list[str]:
        names = {table[name].name for name in taken if name}
        return [name for name in table.header if name not in names]

    ids, label, split = named
    split = split or called("split")
    label = label or called("label")
    ids = ids or called("iri", "id") or next(iter(others(split, label)), None)
    if not label and len(rest := others(split, ids)) == 1:
        label = rest[0]
    if not (ids and label):
        raise HetlabError(
            f"{table.source} has the columns {table.header}. Say which to read with "
            "dataset.id_column and dataset.label_column."
        )
    if table[ids] is table[label]:
        raise HetlabError(f"{table.source}: column {ids!r} cannot hold both ids and labels.")
    return ids, label, split


def _cells(labels: Classes | Numbers) -> list[tuple[str, ...]]:
    if isinstance(labels, Numbers):
        return [() if np.isnan(value) else (repr(value),) for value in labels.values.tolist()]
    return [labels.sets[code] if code >= 0 else () for code in labels.codes]


def _parts(table: Table, name: str, nodes: list[str], known: np.ndarray) -> dict[str, Split]:
    column = [table[name]]
    parts = np.array([PART_OF_WORD.get(cell.lower(), -1) for cell in table.text(name)])
    table.refuse(column, parts < 0, "is not train, val or test.")
    given = {node: Split(part) for node, part, has in zip(nodes, parts, known, strict=True) if has}
    others = np.array([given.get(node, Split.NONE) for node in nodes])
    table.refuse(column, known & (parts != others), "is not the part that a later row gives it.")
    return given
