"""The graph.yaml format."""

import codecs
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from hetlab.errors import HetlabError, unknown

MAX_SPEC_BYTES = 10 * 2**20
KINDS = ("numeric", "categorical", "text", "datetime")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def _listed(value: Any) -> Any:
    if value == "":
        return []
    return value if isinstance(value, list) else [value]


def _short_for(key: str) -> BeforeValidator:
    """Accept a lone value in place of a section that holds only `key`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _beside_spec(file: Path, info: ValidationInfo) -> Path:
    return info.context["folder"] / file.expanduser() if info.context else file


def _codec(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("should be a text encoding such as utf-8, utf-16 or cp1252") from None


Names = Annotated[list[str], BeforeValidator(_listed)]
File = Annotated[
    Path, AfterValidator(_beside_spec), PlainSerializer(lambda file: file.name, when_used="json")
]
"""The checksum takes its name alone, so that moved tables are the same data."""
UnknownIds = Literal["error", "drop"]


class Section(BaseModel):
    """A part of graph.yaml that refuses keys it does not know."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if given in ("", "~", "null"):
            return {}
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in keys:
                raise ValueError(str(unknown("key", key, keys)))
        return given


class Reading(Section):
    """How text is written in a file. What is unset is taken from the file."""

    encoding: Annotated[str, AfterValidator(_codec)] = "utf-8"
    decimal: Literal[".", ","] | None = None
    date_order: Literal["day_first", "month_first", "year_first"] | None = None
    missing: Names = []


class Source(Reading):
    """A table in a file."""

    file: File | None = None
    sheet: str | None = None

    def __str__(self) -> str:
        name = self.file.name if self.file else "the edges"
        return f"{name}, sheet {self.sheet!r}" if self.sheet else name


class Rows(Source):
    """The rows of a table that pass its filters."""

    keep: dict[str, Names] = {}
    exclude: dict[str, Names] = {}


class Join(Source):
    """More columns for a node type: by its id, or looked up `by` other columns."""

    file: File
    id: Names = []
    by: Names = []
    unknown_ids: UnknownIds = "error"


class Node(Rows):
    id: Names = []
    numeric: Names = []
    categorical: Names = []
    text: Names = []
    datetime: Names = []
    join: Annotated[list[Annotated[Join, _short_for("file")]], BeforeValidator(_listed)] = []

    @property
    def features(self) -> list[tuple[str, str]]:
        """The kind and name of each feature column."""
        return [(kind, name) for kind in KINDS for name in getattr(self, kind)]

    @model_validator(mode="after")
    def _columns_need_a_file(self) -> Self:
        if not self.file and (self.features or self.join or self.keep or self.exclude):
            raise ValueError("a type with columns, joins or filters needs a `file`.")
        return self


class Edge(Rows):
    name: str
    sender: str = Field(alias="from")
    receiver: str = Field(alias="to")
    from_id: Names = []
    to_id: Names = []
    reverse: bool = True
    unknown_ids: UnknownIds = "error"

    @property
    def relations(self) -> list[tuple[str, str, str]]:
        forward = (self.sender, self.name, self.receiver)
        backward = (self.receiver, f"rev_{self.name}", self.sender)
        return [forward, backward] if self.reverse else [forward]


class SplitRule(Section):
    column: str | None = None
    val: Names = []
    test: Names = []
    group: Names = []
    date: str | None = None
    shares: Annotated[
        list[Annotated[float, Field(ge=0, allow_inf_nan=False)]], Field(min_length=3, max_length=3)
    ] = [0.6, 0.2, 0.2]
    seed: int = Field(default=0, ge=0)

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.column, self.date, *self.group) if name]

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.column, self.group, self.date))) > 1:
            raise ValueError("give only one of `column`, `group` and `date`.")
        if (self.val or self.test) and not self.column:
            raise ValueError("`val` and `test` list values of a `column`; name it.")
        if self.val and not self.test:
            raise ValueError("`val` needs `test` beside it.")
        if set(self.val) & set(self.test):
            raise ValueError("no value can be in both `val` and `test`.")
        if not all(self.shares):
            raise ValueError(f"each of `shares` must be above 0, not {self.shares}.")
        return self


class Target(Source):
    node: str
    label: Names = []
    id: Names = []
    task: Literal["multiclass", "multilabel", "regression"] = "multiclass"
    separator: Annotated[str, Field(min_length=1)] | None = None
    case_sensitive: bool = False
    split: Annotated[SplitRule, _short_for("column")] = SplitRule()
    unknown_ids: UnknownIds = "error"

    @model_validator(mode="after")
    def _one_label(self) -> Self:
        if len(self.label) > 1 and self.task != "multilabel":
            raise ValueError("several `label` columns need `task: multilabel`.")
        return self


class Spec(Section):
    read: Reading = Reading()
    nodes: dict[str, Node]
    edges: Annotated[list[Edge], BeforeValidator(_listed)] = []
    target: Target | None = None

    @property
    def sources(self) -> list[Source]:
        joins = [join for node in self.nodes.values() for join in node.join]
        return [*self.nodes.values(), *joins, *self.edges, *([self.target] if self.target else [])]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for source in self.sources:
            for setting in self.read.model_fields_set - source.model_fields_set:
                setattr(source, setting, getattr(self.read, setting))
        ends = [end for edge in self.edges for end in (edge.sender, edge.receiver)]
        for name in ends + ([self.target.node] if self.target else []):
            if name not in self.nodes:
                raise ValueError(str(unknown("node type", name, self.nodes)))
        for name, node in self.nodes.items():
            if not node.file and name not in ends:
                raise ValueError(f"node type {name!r} has no `file` and no edges.")
        relations = [relation for edge in self.edges for relation in edge.relations]
        for relation in relations:
            if relations.count(relation) > 1:
                raise ValueError(f"the relation {relation} is listed twice; rename one.")
        for edge in self.edges:
            self._complete_edge(edge)
        return self

    def _complete_edge(self, edge: Edge) -> None:
        """Name the id columns of both ends: by default, as their node types do."""
        if edge.file:
            edge.from_id = self._end_columns(edge, "from_id", edge.sender)
        elif not self.nodes[edge.sender].file or edge.from_id:
            raise ValueError(
                f"edge {edge.name!r} needs a `file`. Without one it links each row of its `from` "
                "type's own file, and takes no `from_id`."
            )
        edge.to_id = self._end_columns(edge, "to_id", edge.receiver)
        sender_columns = edge.from_id or self.nodes[edge.sender].id
        if edge.sender == edge.receiver and sender_columns == edge.to_id:
            raise ValueError(f"edge {edge.name!r} reads both ends from {edge.to_id}; set `to_id`.")

    def _end_columns(self, edge: Edge, key: str, node_type: str) -> list[str]:
        node = self.nodes[node_type]
        columns = getattr(edge, key) or node.id
        if not node.file:
            node.id = node.id or columns
        if not node.id:
            remedy = "an `id`" if node.file else f"`{key}` on the edge"
            raise ValueError(f"edge {edge.name!r} names {node_type!r} by id, which needs {remedy}.")
        if len(columns) != len(node.id):
            raise ValueError(
                f"`{key}` of edge {edge.name!r} must have as many columns as the id of "
                f"{node_type!r} {node.id}, not {columns}."
            )
        return columns


class _TextLoader(yaml.BaseLoader):
    """Reads every value as text, so that `007` and `no` stay names, and refuses repeated keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_spec(path: str | Path) -> Spec:
    """The checked contents of a graph.yaml, given by its path or its folder's."""
    path = Path(path).expanduser()
    if path.is_dir():
        path /= "graph.yaml"
    if not path.is_file():
        raise HetlabError(f"{path} does not exist. `hetlab init FOLDER` drafts a graph.yaml.")
    if path.stat().st_size > MAX_SPEC_BYTES:
        raise HetlabError(f"{path} is over {MAX_SPEC_BYTES >> 20} MiB, too large for a graph.yaml.")
    try:
        with path.open("rb") as stream:
            document = yaml.load(stream, _TextLoader)
        if not isinstance(document, dict):
            raise HetlabError(f"{path} must be a graph.yaml, with `nodes`, `edges` and `target`.")
        return Spec.model_validate(document, context={"folder": path.resolve().parent})
    except yaml.YAMLError as error:
        raise HetlabError(f"{path} is not valid YAML: {error}") from None
    except ValidationError as error:
        raise HetlabError(f"{path}: {_describe(error)}") from None


def _describe(error: ValidationError) -> str:
    first = error.errors()[0]
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
    if first["type"] == "missing":
        return f"`{place}` is required."
    if first["type"] == "value_error":
        problem = first["msg"].removeprefix("Value error, ")
    elif first["type"] == "model_type":
        problem = f"should be a section of `key: value` lines, not {first['input']!r:.80}."
    else:
        problem = f"{first['msg'].removeprefix('Input ')}, not {first['input']!r:.80}."
    return f"{place}: {problem}" if place else problem
