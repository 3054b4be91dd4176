"""`dataset=pyg`: a data set of PyTorch Geometric, or a graph that is already in memory."""

import inspect
from typing import Annotated, Any, Literal

from annotated_types import Ge

from hetlab.data.cache import cache_folder
from hetlab.data.module import GraphData
from hetlab.data.prepare import PygGraph
from hetlab.errors import HetlabError, unknown
from hetlab.graph import TaskName
from hetlab.targets import locate


class PygData(GraphData):
    """`source` names a class of `torch_geometric.datasets`, or any `Dataset` by its dotted path.

    From Python it can also be a `Data`, a `HeteroData` or a `Dataset`.
    """

    def __init__(
        self,
        source: Any,
        arguments: dict[str, Any] | None = None,
        path: str | None = None,
        target: str | None = None,
        task: TaskName | None = None,
        reverse: bool = True,
        fold: Annotated[int, Ge(0)] = 0,
        split: Literal["default", "random"] = "default",
    ) -> None:
        super().__init__(split)
        self.source, self.arguments, self.path = source, arguments or {}, path
        self.target, self.task, self.reverse, self.fold = target, task, reverse, fold
        self.in_memory = not isinstance(source, str)

    def read_hetero(self) -> PygGraph:
        data = super().read_hetero()
        for key in ("target", "task"):
            if value := getattr(self, key):
                setattr(data, key, value)
        return data

    def read(self) -> Any:
        if not isinstance(self.source, str):
            return self.source
        cls, arguments = _dataset_class(self.source), dict(self.arguments)
        signature = inspect.signature(cls)
        if "root" in signature.parameters:
            arguments.setdefault("root", self.path or str(cache_folder() / "pyg" / cls.__name__))
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise HetlabError(f"dataset.arguments do not suit {cls.__name__}: {error}.") from error
        return cls(**arguments)


def _dataset_class(name: str) -> type:
    from torch_geometric import datasets
    from torch_geometric.data import Dataset

    if "." not in name and name not in datasets.__all__:
        raise unknown("PyG data set", name, datasets.__all__)
    return locate(
        name if "." in name else f"torch_geometric.datasets.{name}", Dataset, "dataset.source"
    )
