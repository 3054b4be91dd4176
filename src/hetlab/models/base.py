"""What all models share: an encoder's states go through the output layer to a task head."""

import inspect
import sys
from collections.abc import Callable
from functools import partialmethod
from typing import Any, Self

import torch
from pytorch_lightning import Callback, LightningModule
from torch import Tensor
from torch.optim import Optimizer

from hetlab.errors import NoSuchCombination
from hetlab.graph import Batch, Graph, Schema
from hetlab.layers.basic import Linear
from hetlab.layers.projection import TypeInput
from hetlab.layers.statistic import GraphStatistic
from hetlab.models.agreement import SchemaCheck, check_schema
from hetlab.models.bookkeeping import Bookkeeping
from hetlab.models.checkpoint import FORMAT_VERSION, description, read_checkpoint
from hetlab.models.optimizer import LazyAdam
from hetlab.ops.precision import widened
from hetlab.settings import NonNegative, Positive
from hetlab.targets import built, check_storable, locate
from hetlab.tasks import TASKS, EpochScores, Task

_NOT_LAYERWISE = "its forward pass is written for a whole graph"


class NodeModel(LightningModule):
    """A model defines `encode` or, if it can give only the target's states, `embed`.

    Any of Lightning's steps and hooks may be overridden, without a call to `super()`.

    Args:
        schema: The graph's types and relations, and the task, as in `GraphData.schema`.
        width: The number of units in a node's state.
        lr: The optimizer's learning rate.
        weight_decay: Its weight decay.
        class_balance: The loss weighs each class by its frequency to the power of minus this.

    Shapes:
        `encode` gives nodes × `width` for each of `schema.output_types`, and `embed` that of the
        target. `forward` gives target nodes × `task.outputs`. `states` and `logits` give the rows
        of those two for a batch's nodes.
    """

    same_in_training = False
    """Whether training and evaluation passes are equal, as they are without dropout."""
    needs_whole_graph: str | None = _NOT_LAYERWISE
    """Why it can be given neither samples nor chunks; None if it can."""
    hops = 0
    """How many hops of neighbours a sample must have."""
    reads_labels = False
    """Whether `states` takes the batch's known labels as inputs."""
    chosen_by_loss = False
    """Whether the epoch that is kept has the lowest validation loss, and not the best score."""
    epochs_per_review = 1
    """How often its validation outputs change. A shorter patience counts as this."""
    metric: str | None = None
    made_optimizer = False
    settings: dict[str, Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        own = vars(cls)
        # A new forward pass inherits neither the promise nor the shortcut made for the old one.
        if own.keys() & {"encode", "embed", "forward"}:
            reason = own.get("needs_whole_graph", _NOT_LAYERWISE)
            cls.needs_whole_graph = reason or (_NOT_LAYERWISE if "forward" in own else None)
            if "states" not in own and not cls.reads_labels:
                cls.states = NodeModel.states  # type: ignore[method-assign]
        if hook := own.get("configure_callbacks"):
            cls.configure_callbacks = partialmethod(_with_bookkeeping, hook)  # type: ignore

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        """Note the constructor's arguments, so that no subclass has to."""
        model = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[2:]
        model.settings = dict(zip(names, arguments[1:], strict=False)) | keywords
        model.settings.pop("schema", None)
        return model

    def __init__(
        self,
        schema: Schema,
        width: int,
        *,
        lr: Positive = 0.005,
        weight_decay: NonNegative = 0,
        class_balance: NonNegative = 0,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(dict(self.settings))
        self.schema, self.lr, self.weight_decay = schema, lr, weight_decay
        self.task: Task = TASKS[schema.task](schema, class_balance)
        self.classify: torch.nn.Module = Linear(width, self.task.outputs)
        self.epoch_scores = EpochScores()
        self.optimizer_factory: Callable[..., Optimizer] = LazyAdam
        self.scheduler_factory: Callable[[Optimizer], Any] | None = None
        self._next_step: tuple[Graph, Tensor, Tensor] | None = None
        self._shares_passes = False

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        """The states of the node types that are asked for."""
        if type(self).embed is NodeModel.embed:
            raise NotImplementedError(f"{type(self).__name__} must define encode or embed.")
        if len(self.schema.output_types) > 1:
            raise NoSuchCombination(f"{type(self).__name__} gives states only for the target.")
        return {self.schema.target: self.embed(graph)}

    def embed(self, graph: Graph) -> Tensor:
        return self.encode(graph)[self.schema.target]

    def forward(self, graph: Graph) -> Tensor:
        return self.classify(self.embed(graph))

    def states(self, batch: Batch) -> Tensor:
        """A model may override this to compute less than `embed`, or to read known labels."""
        return self.embed(batch.graph).index_select(0, batch.nodes)

    def logits(self, batch: Batch) -> Tensor:
        if type(self).forward is NodeModel.forward:
            return widened(self.classify(self.states(batch)))
        return widened(self(batch.graph).index_select(0, batch.nodes))

    def loss(self, batch: Batch) -> Tensor:
        ready, self._next_step = self._next_step, None
        if ready and ready[0] is batch.graph and ready[1] is batch.nodes:
            return self.task.loss(ready[2], batch.labels)
        return self.task.loss(self.logits(batch), batch.labels)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return self.loss(batch)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.epoch_scores.update(self.validation_logits(batch), batch.labels)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.epoch_scores.update(self.logits(batch), batch.labels)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        return self.task.estimates(self.logits(batch))

    def validation_logits(self, batch: Batch) -> Tensor:
        """If the weights stay as they are until the next training step, this pass is its too."""
        if not (self._shares_passes and self.trainer.state.fn == "fit"):
            return self.logits(batch)
        with torch.enable_grad():
            logits = self.logits(batch.derived(_after_training_nodes))
            self._next_step = batch.graph, batch.known.nodes, logits[: len(batch.known)]
        return logits.detach()[len(batch.known) :]

    def adapt(self, batch: Batch) -> None:
        """Take statistics from the first training batch, before its step."""
        self.task.adapt(batch.known.labels.to(batch.labels.device))
        for module in self.modules():
            if isinstance(module, GraphStatistic):
                module.frozen = False
        self._next_step = None
        whole = batch.graph is batch.graph.whole
        self._shares_passes = self.same_in_training and whole and self._only_steps_move_weights()

    def _only_steps_move_weights(self) -> bool:
        hooks = [
            name for name in dir(NodeModel) if name.startswith("on_") or name.endswith("_step")
        ]
        return (
            self._trainer is not None
            and all(type(each).__module__.startswith("hetlab.") for each in self.trainer.callbacks)  # type: ignore[attr-defined]
            and all(getattr(type(self), name) is getattr(NodeModel, name) for name in hooks)
        )

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.parameters(), "lr": self.lr, "weight_decay": self.weight_decay}]

    def make_optimizer(self) -> Optimizer:
        self.made_optimizer = True
        return self.optimizer_factory(self.parameter_groups())

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer()
        if self.scheduler_factory is None:
            return optimizer
        return {"optimizer": optimizer, "lr_scheduler": self.scheduler_factory(optimizer)}

    def configure_callbacks(self) -> list[Callback]:
        return [SchemaCheck(), Bookkeeping()]

    def choose_by(self, metric: str | None) -> None:
        """Name the validation score that chooses the epoch, or "loss". None keeps the usual one."""
        if metric is not None:
            self.metric, self.chosen_by_loss = metric, metric == "loss"
            self.task.choose_by(self.task.monitor if self.chosen_by_loss else metric)

    def relation_weights(self) -> dict[str, dict[str, float]]:
        """The weights that the model has learned: by layer or other stage, then by relation."""
        return {}

    @property
    def knows_nodes(self) -> bool:
        """Whether parameters belong to single nodes, so that new nodes cannot be predicted."""
        return any(isinstance(module, TypeInput) and module.per_node for module in self.modules())

    @property
    def can_sample(self) -> bool:
        return self.needs_whole_graph is None

    def freeze_statistics(self) -> None:
        """Fix graph-wide quantities at their values in the latest evaluation pass."""
        for module in self.modules():
            if isinstance(module, GraphStatistic):
                module.freeze()

    def save_hyperparameters(self, *names: Any, ignore: Any = (), **options: Any) -> None:
        """Lightning's, without the schema, which can hold users' data and is no plain value."""
        ignored = ["schema", *([ignore] if isinstance(ignore, str) else ignore or ())]
        self.settings = {key: value for key, value in self.settings.items() if key not in ignored}
        options.setdefault("frame", sys._getframe(1))
        super().save_hyperparameters(*names, ignore=ignored, **options)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Lightning asks no callback for a checkpoint of the weights alone."""
        checkpoint |= description(self)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """A Trainer's `ckpt_path` may hold weights for another schema than this model's."""
        if checkpoint.get("format_version") == FORMAT_VERSION and "schema" in checkpoint:
            check_schema(self.schema, Schema.from_dict(checkpoint["schema"]), self.knows_nodes)

    @classmethod
    def from_settings(cls, schema: Schema, settings: dict[str, Any]) -> Self:
        """The model for plain settings, in which a `_target_` stands for an object."""
        for key, value in settings.items():
            check_storable(f"model.{key}", value, cls)
        model = cls(schema, **{key: built(f"model.{key}", settings[key]) for key in settings})
        model.settings = settings
        return model

    @classmethod
    def from_checkpoint(cls, stored: dict[str, Any], strict: bool = True, **settings: Any) -> Self:
        """From the contents of a checkpoint. `NodeModel` itself gives the class that they name."""
        kind = locate(stored["model"]["target"], NodeModel) if cls is NodeModel else cls
        trained = Schema.from_dict(stored["schema"])
        schema = settings.pop("schema", None) or trained
        with torch.random.fork_rng(devices=[]):
            model = kind.from_settings(schema, stored["model"]["settings"] | settings)
        check_schema(schema, trained, model.knows_nodes)
        model.choose_by(stored["metric"])
        model.on_load_checkpoint(stored)
        model.load_state_dict(stored["state_dict"], strict)
        model.freeze_statistics()
        return model.eval()

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: Any, map_location: Any = None, weights_only: bool = True, **given: Any
    ) -> Self:
        """As Lightning's, which can neither rebuild the schema nor open older runs.

        Keywords are `strict`, a `schema` that agrees with the stored one, and settings to replace.
        Call `eval()` before you call the model.
        """
        model = cls.from_checkpoint(read_checkpoint(checkpoint_path, weights_only), **given).train()
        return model.to(map_location) if isinstance(map_location, str | torch.device) else model


def _after_training_nodes(batch: Batch) -> Batch:
    nodes, labels = (batch.known.nodes, batch.nodes), (batch.known.labels, batch.labels)
    return Batch(batch.graph, torch.cat(nodes), torch.cat(labels), batch.known)


def _with_bookkeeping(model: NodeModel, own: Callable[[NodeModel], Any]) -> list[Callback]:
    given = own(model) or []
    callbacks = [given] if isinstance(given, Callback) else given
    others = [each for each in callbacks if not isinstance(each, SchemaCheck | Bookkeeping)]
    return [*others, *NodeModel.configure_callbacks(model)]
