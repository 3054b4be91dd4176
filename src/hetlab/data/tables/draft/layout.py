"""Which tables are node types, which are more columns of those, and which are edges."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from hetlab.data.tables.draft.links import Link, find_links
from hetlab.data.tables.draft.survey import (
    FEW_VALUES,
    Facts,
    Survey,
    sample,
    with_label_lists,
    without_id_words,
)
from hetlab.data.tables.encoders import plain_value
from hetlab.data.tables.spec import SPLIT_WORDS
from hetlab.data.tables.table import plain_name, stem
from hetlab.errors import HetlabError

_MAX_NUMBERED_CLASSES = 20


@dataclass(eq=False)
class End:
    """Columns that name nodes of a type."""

    type: str
    columns: list[str]
    link: Link | None = None


@dataclass(eq=False)
class NodeTable:
    name: str
    survey: Survey
    joins: list[tuple[Survey, Link]] = field(default_factory=list)
    ends: list[End] = field(default_factory=list)
    columns: dict[str, Facts] = field(default_factory=dict)
    """Possible features, by the name that graph.yaml must use."""


@dataclass
class Layout:
    nodes: list[NodeTable]
    fileless_types: dict[str, str]
    """The types known only from edges, each with its id column."""
    edge_tables: list[tuple[Survey, End, End]]
    target: NodeTable
    label: str
    task: str
    split: str | None
    leaks: dict[str, str] = field(default_factory=dict)
    """Columns of the target that give the label away, each with the evidence."""


def lay_out(surveys: list[Survey], task: str | None) -> Layout:
    surveys = [_by_node(survey, surveys, task) for survey in surveys]
    links = {survey: find_links(survey, surveys) for survey in surveys}
    nodes: dict[Survey, NodeTable] = {}
    owner: dict[Survey, NodeTable] = {}
    # Of tables with the same key, the largest is the node type and the others are joined to it.
    for survey in sorted(surveys, key=_precedence):
        same_key = [x for x in links[survey] if set(x.columns) == set(survey.key) and x.to in owner]
        if same_key and len(owner[same_key[0].to].survey.key) == len(survey.key):
            owner[survey] = owner[same_key[0].to]
            owner[survey].joins.append((survey, same_key[0]))
        else:
            name = _unused(survey.singular, {node.name for node in nodes.values()})
            owner[survey] = nodes[survey] = NodeTable(name, survey)

    labelled = next(survey for survey in surveys if survey.label)
    target, fileless_types = owner[labelled], dict[str, str]()
    for node in nodes.values():
        _add_links(node, links, owner)
    referred = {end.type for node in nodes.values() for end in node.ends}
    edge_tables = []
    for node in list(nodes.values()):
        alone = node is not target and node.name not in referred and not node.joins
        _add_id_types(node, alone, fileless_types, {each.name for each in nodes.values()})
        direct = all(not (end.link and end.link.through) for end in node.ends)
        featureless = not any(facts.kind for facts in node.columns.values())
        if alone and direct and featureless and len(node.ends) == 2:
            edge_tables.append((nodes.pop(node.survey).survey, node.ends[0], node.ends[1]))

    ordered = sorted(nodes.values(), key=lambda node: node is not target)
    task = task or _task(labelled)
    if labelled.columns[str(labelled.label)].distinct < 2:
        place = f"{labelled.table.source}, column {labelled.label!r}"
        raise HetlabError(f"{place} has fewer than two values, so there is nothing to learn.")
    label = next(names[survey.label] for survey, names in parts(target) if survey.label)
    split = _take_split(target)
    return Layout(ordered, fileless_types, edge_tables, target, label, task, split)


def _precedence(survey: Survey) -> tuple[bool, int, int, bool]:
    return survey.lists_labels, -survey.rows, -len(survey.columns), bool(survey.label)


def _by_node(survey: Survey, surveys: list[Survey], task: str | None) -> Survey:
    """Pairs of another table's key and a label, several to a key, are a label file."""
    if not survey.label or len(survey.columns) != 2:
        return survey
    (node,) = (facts for facts in survey.columns.values() if facts.name != survey.label)
    likely = task is None and not survey.key and survey.columns[survey.label].kind != "numeric"
    wanted = node.distinct < node.filled and (likely or task == "multilabel")
    if wanted and find_links(survey, surveys):
        return with_label_lists(survey, [node.name])
    return survey


def parts(node: NodeTable) -> Iterator[tuple[Survey, dict[str, str]]]:
    """A node type's own table and its joined ones, each with its columns' names in graph.yaml."""
    surveys = [node.survey, *(survey for survey, _ in node.joins)]
    yield node.survey, {name: name for name in node.survey.columns}
    for survey in surveys[1:]:
        others = {plain_name(n) for other in surveys if other is not survey for n in other.columns}
        prefix = f"{stem(survey.table.source)}."
        names = [name for name in survey.columns if name not in survey.key]
        yield survey, {name: prefix * (plain_name(name) in others) + name for name in names}


def _add_links(
    node: NodeTable, links: dict[Survey, list[Link]], owner: dict[Survey, NodeTable]
) -> None:
    for survey, names in parts(node):
        node.columns |= {
            written: survey.columns[name] for name, written in names.items() if name != survey.label
        }
        for link in links[survey]:
            joins_itself = owner[link.to] is node and set(link.columns) == set(survey.key)
            key_only = survey is not node.survey and not names.keys() & set(link.columns)
            # A link to an enrolment already leads on to its student.
            outward = [other for other in links[survey] if owner[other.to] is not node]
            implied = any(set(link.columns) < set(other.columns) for other in outward)
            needed = any(other.through is link for other in links[survey])
            if not joins_itself and not key_only and (needed or not implied):
                to = owner[link.to]
                columns = [names.get(name, name) for name in in_key_order(link, to.survey)]
                if all((end.type, end.columns) != (to.name, columns) for end in node.ends):
                    node.ends.append(End(to.name, columns, link))
    for end in node.ends:
        for name in end.columns:
            node.columns.pop(name, None)
    if len(node.survey.key) == 1:
        node.columns.pop(node.survey.key[0], None)


def in_key_order(link: Link, to: Survey) -> list[str]:
    position = {plain_name(name): i for i, name in enumerate(to.key)}
    return sorted(link.columns, key=lambda name: position.get(plain_name(name), 0))


def _add_id_types(node: NodeTable, alone: bool, types: dict[str, str], taken: set[str]) -> None:
    """An id without a table of its own becomes a node type, or a category if it has few values."""
    ids = {name: facts for name, facts in node.columns.items() if facts.named_as_id}
    others = [facts for name, facts in node.columns.items() if name not in ids and facts.kind]
    only_ids = alone and not others and len(node.ends) + len(ids) == 2
    if alone and len(node.ends) == 1 and len(node.survey.columns) == 2 and node.survey.rows:
        # A list of pairs such as (movie, actor), however its columns are named.
        pair = {n: f for n, f in node.columns.items() if f.kind in (None, "categorical")}
        ids, only_ids = ids or pair, bool(ids or pair)
    if only_ids:  # The table will be a relation, which frees its name.
        taken = taken - {node.name}
    for name, facts in ids.items():
        if facts.distinct == facts.filled and not only_ids:
            facts.kind, facts.note = None, "is an id that nothing else refers to"
        elif facts.distinct <= FEW_VALUES and not only_ids:
            facts.kind = facts.kind and "categorical"
        else:
            type_name = _unused(without_id_words(facts.name) or "item", taken)
            types.setdefault(type_name, facts.name)
            node.ends.append(End(type_name, [name]))
            del node.columns[name]


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"{name}_2", taken) if name in taken else name


def _task(survey: Survey) -> str:
    facts = survey.columns[str(survey.label)]
    cells = set(sample(survey.table, survey.rows).text(facts.name))
    if facts.kind == "numeric" and facts.distinct > _MAX_NUMBERED_CLASSES:
        return "regression"
    for mark in "|;,":
        # A list names classes that also occur alone, unlike a class called "Food, Drink".
        listed = {part.strip() for cell in cells if mark in cell for part in cell.split(mark)}
        if facts.kind != "numeric" and listed and (mark == "|" or len(listed & cells) > 1):
            return "multilabel"
    return "multiclass"


def _take_split(target: NodeTable) -> str | None:
    """The column that holds train, val and test, which is then no feature."""
    for survey, names in parts(target):
        for name, written in names.items():
            if written in target.columns and 1 < survey.columns[name].distinct < 10:
                values = set(map(plain_value, set(survey.table.text(name)))) - {""}
                if values <= SPLIT_WORDS.keys():
                    del target.columns[written]
                    return written
    return None
