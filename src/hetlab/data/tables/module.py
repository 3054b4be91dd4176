"""`dataset=tables`."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

from hetlab.data.cache import file_digest
from hetlab.data.module import Reader
from hetlab.data.prepare import PygGraph, prepare
from hetlab.data.tables.formats import check_file
from hetlab.data.tables.spec import load_spec
from hetlab.errors import HetlabError
from hetlab.graph import LabelledGraph, Schema


class Tables(Reader):
    """The graph that the graph.yaml at `path` describes."""

    def __init__(
        self, path: str | Path | None, split: Literal["default", "random"] = "default"
    ) -> None:
        super().__init__(split)
        if path is None:
            raise HetlabError(
                "dataset=tables needs dataset.path=FOLDER/graph.yaml. `hetlab init` drafts one."
            )
        self.path = path

    def inputs(self) -> Any:
        spec = load_spec(self.path)
        split = spec.target and spec.target.split
        if self.split == "random" and split and (split.group or split.date or split.test):
            raise HetlabError(
                f"dataset.split=random would undo the split by {' + '.join(split.columns)} in "
                f"{self.path}, and train on what it holds out. Leave out one of the two."
            )
        files = [check_file(source) for source in spec.sources if source.file]
        return [spec.model_dump_json(), *map(cache(file_digest), files)]

    def read(self) -> PygGraph:
        from hetlab.data.tables.reader import read_tables

        return read_tables(self.path)

    def read_like(self, trained: Schema) -> LabelledGraph:
        from hetlab.data.tables.reader import read_tables

        return prepare(read_tables(self.path, trained.encoding))

    def source_files(self) -> list[Path]:
        return [source.file for source in load_spec(self.path).sources if source.file]
