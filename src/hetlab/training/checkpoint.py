"""A trained model on disk: tensors and plain values, so it loads with `weights_only=True`."""

import pickle
import pkgutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hetlab import __version__
from hetlab.errors import HetlabError
from hetlab.files import atomic_path
from hetlab.graph import Schema
from hetlab.models.base import NodeModel

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelSpec:
    """All that is needed to build a model for a schema."""

    target: str
    """The dotted path of a `NodeModel` class."""
    settings: dict[str, Any]

    def model_class(self) -> type[NodeModel]:
        try:
            found = pkgutil.resolve_name(self.target)
        except (ImportError, AttributeError, ValueError) as error:
            raise HetlabError(
                f"The model class {self.target} cannot be imported: {error}"
            ) from error
        if not (isinstance(found, type) and issubclass(found, NodeModel)):
            raise HetlabError(f"{self.target} is not a subclass of hetlab's NodeModel.")
        return found

    def build(self, schema: Schema) -> NodeModel:
        return self.model_class()(schema, **self.settings)


@dataclass(frozen=True)
class Checkpoint:
    spec: ModelSpec
    schema: Schema
    seed: int
    epoch: int
    state: dict[str, Tensor]

    def model(self) -> NodeModel:
        """The model as it was validated, ready to predict."""
        with torch.random.fork_rng(devices=[]):
            model = self.spec.build(self.schema)
        model.load_state_dict(self.state)
        model.freeze_statistics()
        return model.eval()

    def save(self, path: Path) -> None:
        stored = {
            "format_version": FORMAT_VERSION,
            "hetlab_version": __version__,
            "model": asdict(self.spec),
            "schema": self.schema.to_dict(),
            "seed": self.seed,
            "epoch": self.epoch,
            "state_dict": {name: value.cpu() for name, value in self.state.items()},
        }
        with atomic_path(path) as scratch:
            torch.save(stored, scratch)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            version = stored["format_version"]
        except FileNotFoundError as error:
            raise HetlabError(f"There is no checkpoint at {path}.") from error
        except (pickle.UnpicklingError, RuntimeError, OSError, EOFError, LookupError) as error:
            raise HetlabError(f"{path} is damaged, or is not a hetlab checkpoint.") from error
        if version > FORMAT_VERSION:
            raise HetlabError(
                f"{path} has format version {version}, and this hetlab reads up to "
                f"{FORMAT_VERSION}. Upgrade hetlab to open it."
            )
        return cls(
            ModelSpec(**stored["model"]),
            Schema.from_dict(stored["schema"]),
            stored["seed"],
            stored["epoch"],
            stored["state_dict"],
        )
