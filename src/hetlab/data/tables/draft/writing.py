"""A layout as the commented text of a graph.yaml."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hetlab.data.tables.draft.layout import End, Layout, NodeTable, in_key_order, parts
from hetlab.data.tables.draft.links import Link
from hetlab.data.tables.draft.survey import Survey, without_id_words
from hetlab.data.tables.spec import KINDS, Reading
from hetlab.data.tables.table import plain_name
from hetlab.data.tables.values import DATES, NUMBERS, parse
from hetlab.errors import HetlabError


@dataclass
class Draft:
    text: str = ""
    summary: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"\w[\w./-]*", text)
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _list(names: Iterable[str]) -> str:
    return f"[{', '.join(map(_scalar, names))}]"


def _columns(names: list[str]) -> str:
    return _scalar(names[0]) if len(names) == 1 else _list(names)


def _comment(text: str) -> str:
    return "# " + "".join(each if each.isprintable() else " " for each in text)


def _indent(lines: Iterable[str], first: str = "  ") -> Iterator[str]:
    for number, line in enumerate(lines):
        yield f"{'  ' if number else first}{line}"


class Writer:
    def __init__(self, layout: Layout, beside: Path) -> None:
        self.layout, self.beside, self.draft = layout, beside, Draft()
        self.relations: set[tuple[str, str, str]] = set()

    def write(self, reading: Reading) -> Draft:
        layout = self.layout
        lines = [
            "# Drafted by `hetlab init`. Check it: only the columns named here are used, and each",
            "# must be known at the time you need the prediction. The keys are in docs/tables.md.",
        ]
        if settings := reading.model_dump(exclude_defaults=True):
            lines += ["read:", *(f"  {key}: {_scalar(value)}" for key, value in settings.items())]
        lines.append("nodes:")
        for node in layout.nodes:
            lines += _indent([f"{_scalar(node.name)}:", *_indent(self._node(node))])
            self.draft.summary.append(
                f"{node.name}: {node.survey.rows:,} nodes from {node.survey.table.source}"
            )
        edges = list(self._edges())
        ends = {end for sender, _, receiver in self.relations for end in (sender, receiver)}
        for name, column in layout.fileless_types.items():
            if name in ends:
                entry = f"{_scalar(name)}: {{id: {_scalar(column)}}}"
                lines.append(f"  {entry}  # known only from edges")
                self.draft.summary.append(f"{name}: known only from the column {column}")
        self.draft.summary += [" -> ".join(relation) for relation in sorted(self.relations)]
        for node in layout.nodes:
            if node.name not in ends:
                self.draft.warnings.append(f"No link was found for {node.survey.table.source}.")
        lines.append("edges:  # the reverse of each is added" if edges else "edges: []")
        for edge in edges:
            lines += _indent(_indent(edge, "- "))
        self.draft.text = "\n".join([*lines, "target:", *_indent(self._target()), ""])
        return self.draft

    def _file(self, survey: Survey) -> Iterator[str]:
        source = survey.table.source
        path = Path(os.path.relpath(Path(str(source.file)).resolve(), self.beside.resolve()))
        yield f"file: {_scalar(path.as_posix())}"
        if source.sheet:
            yield f"sheet: {_scalar(source.sheet)}"

    def _warn(self, warning: str) -> str:
        self.draft.warnings.append(warning)
        return _comment(warning)

    def _unknown_ids(self, survey: Survey, link: Link | None) -> Iterator[str]:
        if link and link.guessed:
            yield self._warn(
                f"Check that {link.columns[0]!r} in {survey.table.source} holds ids of "
                f"{link.to.table.source}: only its values say so."
            )
        if link and link.unknown:
            yield self._warn(
                f"{link.unknown:,} rows of {survey.table.source} name ids that "
                f"{link.to.table.source} lacks. Correct them, or set `unknown_ids: drop`."
            )

    def _node(self, node: NodeTable) -> Iterator[str]:
        key = node.survey.key
        yield from self._file(node.survey)
        yield f"id: {_columns(key)}" if key else "# No id was found, so each row is a node."
        joins = [
            [*self._file(survey), *self._joined_by(node, survey, link)]
            for survey, link in node.joins
            if not self._is_label_file(survey)
        ]
        for step in dict.fromkeys(end.link.through for end in node.ends if end.link):
            if step:
                by = f"by: {_columns(step.columns)}  # to complete the id of a link below"
                renamed = [f"id: {_columns(step.to.key)}"] * (step.columns != step.to.key)
                joins.append([*self._file(step.to), by, *renamed])
        if joins:
            yield "join:"
        for join in joins:
            yield from _indent(_indent(join, "- "))
        leaks = self.layout.leaks if node is self.layout.target else {}
        for kind in KINDS:
            if names := [n for n, f in node.columns.items() if f.kind == kind and n not in leaks]:
                yield f"{kind}: {_list(names)}"
        for name, evidence in leaks.items():
            yield self._warn(f"Left out {name!r}, a likely leak: {evidence}.")
        for name, facts in node.columns.items():
            if not facts.kind:
                yield _comment(f"Left out {name!r}, which {facts.note}.")
        yield from self._unreadable(node, leaks)

    def _unreadable(self, node: NodeTable, leaks: dict[str, str]) -> Iterator[str]:
        """What training would stop at, such as dates that can be read in two ways."""
        for survey, names in parts(node):
            features = node.columns.keys() - leaks
            used = {n: node.columns[w] for n, w in names.items() if w in features}
            for kind, notation in (("numeric", NUMBERS), ("datetime", DATES)):
                columns = [name for name, facts in used.items() if facts.kind == kind]
                if notation is NUMBERS and all(used[name].plain_numbers for name in columns):
                    continue
                try:
                    parse(survey.table, columns, notation)
                except HetlabError as error:
                    yield self._warn(str(error))

    def _joined_by(self, node: NodeTable, survey: Survey, link: Link) -> Iterator[str]:
        columns = in_key_order(link, node.survey)
        if list(map(plain_name, columns)) != list(map(plain_name, node.survey.key)):
            yield f"id: {_columns(columns)}"
        yield from self._unknown_ids(survey, link)

    def _is_label_file(self, survey: Survey) -> bool:
        """Whether a joined table gives nothing but the label and the split."""
        others = survey.columns.keys() - {*survey.key, survey.label, self.layout.split}
        return survey.label is not None and not others

    def _edges(self) -> Iterator[list[str]]:
        for node in self.layout.nodes:
            for end in node.ends:
                if node is not self.layout.target or end.columns[0] not in self.layout.leaks:
                    role = without_id_words(end.columns[0]) if len(end.columns) == 1 else ""
                    yield [
                        self._relation(node.name, f"has_{role or end.type}", end.type),
                        f"from: {_scalar(node.name)}",
                        *self._end("to", end, node.survey),
                    ]
        for survey, sender, receiver in self.layout.edge_tables:
            yield [
                self._relation(sender.type, survey.name, receiver.type),
                *self._file(survey),
                *self._end("from", sender, survey),
                *self._end("to", receiver, survey),
            ]

    def _relation(self, sender: str, name: str, receiver: str) -> str:
        while (sender, name, receiver) in self.relations:
            name += "_2"
        self.relations.add((sender, name, receiver))
        return f"name: {_scalar(name)}"

    def _end(self, side: str, end: End, survey: Survey) -> Iterator[str]:
        yield f"{side}: {_scalar(end.type)}"
        yield f"{side}_id: {_columns(end.columns)}"
        yield from self._unknown_ids(survey, end.link)

    def _target(self) -> Iterator[str]:
        layout = self.layout
        yield f"node: {_scalar(layout.target.name)}"
        yield f"label: {_scalar(layout.label)}  # an empty cell means: predict this one"
        for survey, link in layout.target.joins:
            if self._is_label_file(survey):
                yield from [*self._file(survey), *self._joined_by(layout.target, survey, link)]
        yield f"task: {layout.task}  # multiclass, multilabel or regression"
        self.draft.summary.append(f"target: {layout.label} of {layout.target.name}, {layout.task}")
        if layout.split:
            yield f"split: {_scalar(layout.split)}"
        else:
            yield "# The split is stratified 60/20/20. To test on what is really new, use one of:"
            yield "# split: {group: COLUMN}                 # no value is in two parts"
            yield "# split: {date: COLUMN}                  # the latest rows are the test"
            yield "# split: {column: COLUMN, test: [VALUE]} # these rows are the test"
