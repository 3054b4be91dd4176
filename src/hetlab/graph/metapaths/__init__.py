"""Meta-paths: as a config names them, or derived from the schema."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from hetlab.errors import HetlabError, require, unknown
from hetlab.graph.schema import Schema

NamedPaths = list[list[str | list[str]]] | None
"""Each path lists node types, outwards from the one that it describes: [paper, author, paper].

A step takes every relation between its two types, unless it is written [relation, type].
"""
Step = tuple[int, ...]
"""Relations between the same two types, whose edges are taken together."""


@dataclass(frozen=True)
class MetaPath:
    """`steps[i]` brings messages to `types[i]` from `types[i + 1]`."""

    types: tuple[int, ...]
    steps: tuple[Step, ...] = ()

    @property
    def closed(self) -> bool:
        return self.types[0] == self.types[-1]

    def then(self, step: Step, sender: int) -> MetaPath:
        return MetaPath((*self.types, sender), (*self.steps, step))

    def split(self, at: int) -> tuple[MetaPath, MetaPath]:
        """The first `at` steps, and the rest."""
        types, steps = self.types, self.steps
        return MetaPath(types[: at + 1], steps[:at]), MetaPath(types[at:], steps[at:])

    def label(self, schema: Schema) -> str:
        text = schema.node_types[self.types[0]].name
        for receiver, step, sender in zip(self.types, self.steps, self.types[1:], strict=False):
            whole = step == _links(schema, receiver, sender)
            text += " <- " if whole else f" <-[{schema.relations[step[0]].name}]- "
            text += schema.node_types[sender].name
        return text


def choose_metapaths(schema: Schema, named: NamedPaths, hops: int, most: int) -> list[MetaPath]:
    """The named paths, which must start at the target, or else derived ones."""
    if named is None:
        return derive_metapaths(schema, hops, most)
    rule = f"paths that start at the target, {schema.node_types[schema.target].name!r}"
    paths = resolve_metapaths(schema, named)
    require(all(path.types[0] == schema.target for path in paths), "model.metapaths", rule, named)
    return paths


def resolve_metapaths(schema: Schema, named: list[list[str | list[str]]]) -> list[MetaPath]:
    require(bool(named) and all(named), "model.metapaths", "lists of node types, or null", named)
    return list(dict.fromkeys(_resolve(schema, names) for names in named))


def derive_metapaths(schema: Schema, hops: int, most: int) -> list[MetaPath]:
    """Every path of up to `hops` steps from the target, shortest first, the empty one included.

    Past `most` paths, the relations between two types are taken together. If that is still too
    many, the longest paths are left out, but never one of a single step.
    """
    separate = list(islice(_paths(schema, hops, together=False), most + 1))
    if len(separate) <= most:
        return separate
    direct = 1 + len(schema.senders(schema.target))
    return list(islice(_paths(schema, hops, together=True), max(most, direct)))


def graded_metapaths(schema: Schema, hops: int, most: int) -> list[MetaPath]:
    """Derived paths, of which short ones keep their relations apart even if long ones cannot."""
    by_length = (derive_metapaths(schema, length, most) for length in range(1, hops + 1))
    return list(dict.fromkeys(path for paths in by_length for path in paths))


def _paths(schema: Schema, hops: int, together: bool) -> Iterator[MetaPath]:
    found = [MetaPath((schema.target,))]
    for path in found:  # grows as it is read
        yield path
        if len(path.steps) < hops:
            for sender in schema.senders(path.types[-1]):
                links = _links(schema, path.types[-1], sender)
                steps = [links] if together else [(k,) for k in links]
                found += [path.then(step, sender) for step in steps]


def _links(schema: Schema, receiver: int, sender: int) -> Step:
    return tuple(k for k in schema.incoming(receiver) if schema.relations[k].sender == sender)


def _resolve(schema: Schema, names: list[str | list[str]]) -> MetaPath:
    type_names = [each.name for each in schema.node_types]

    def position(name: str | list[str]) -> int:
        if name not in type_names:
            raise unknown("node type in model.metapaths:", name, type_names)
        return type_names.index(str(name))

    path = MetaPath((position(names[0]),))
    for entry in names[1:]:
        rule = "a node type or [relation, node type]"
        require(isinstance(entry, str) or len(entry) == 2, "A step of a meta-path", rule, entry)
        relation, name = (None, entry) if isinstance(entry, str) else entry
        links = _links(schema, path.types[-1], position(name))
        if not links:
            raise HetlabError(
                f"The meta-path {names} needs a relation from {name!r} to "
                f"{type_names[path.types[-1]]!r}, and the graph has none."
            )
        step = tuple(k for k in links if relation in (None, schema.relations[k].name))
        if not step:
            choices = (schema.relations[k].name for k in links)
            raise unknown("relation in model.metapaths:", relation, choices)
        path = path.then(step, position(name))
    return path
