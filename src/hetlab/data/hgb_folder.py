"""`dataset=hgb`: a user's own folder in the layout of the Heterogeneous Graph Benchmark."""

from pathlib import Path
from typing import Any, Literal

from hetlab.data.cache import file_digest
from hetlab.data.module import Reader
from hetlab.data.prepare import PygGraph
from hetlab.data.splits import with_validation
from hetlab.errors import require
from hetlab.graph import LabelledGraph

_REQUIRED = ("node.dat", "link.dat", "label.dat")
_OPTIONAL = ("label.dat.test", "info.dat")


class HgbFolder(Reader):
    """A fifth of the nodes in label.dat are for validation, and label.dat.test is the test set."""

    def __init__(self, path: str, split: Literal["default", "random"] = "default") -> None:
        super().__init__(split)
        self.path = Path(path).expanduser()
        for name in _REQUIRED:
            require((self.path / name).is_file(), "dataset.path", f"a folder with {name}", path)

    def inputs(self) -> Any:
        return {file.name: file_digest(file) for file in self.source_files()}

    def source_files(self) -> list[Path]:
        files = (self.path / name for name in _REQUIRED + _OPTIONAL)
        return [file for file in files if file.is_file()]

    def read(self) -> PygGraph:
        from hetlab.data.hgb import read_hgb

        return read_hgb(self.path)

    def build(self) -> LabelledGraph:
        graph, examples = super().build()
        return LabelledGraph(graph, with_validation(graph.schema, examples))
