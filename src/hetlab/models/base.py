"""What all models share: the output layer, loss, scores and optimiser."""

from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from hetlab.graph import Batch, Graph, Schema, Split
from hetlab.graph.chunked import Chunked
from hetlab.layers.basic import Linear
from hetlab.layers.projection import TypeInput
from hetlab.layers.statistic import GraphStatistic
from hetlab.models.optimiser import LazyAdam
from hetlab.models.tasks import TASKS, Task
from hetlab.settings import NonNegative, Positive

_NOT_LAYERWISE = "its forward pass is written for a whole graph"


class NodeModel(LightningModule):
    """A model defines `embed`, which gives `width` numbers for each target node."""

    same_in_training = False
    """Whether training and evaluation passes are equal, as they are without dropout."""
    needs_whole_graph: str | None = _NOT_LAYERWISE
    """Why it can be given neither samples nor chunks; None if it can."""
    chosen_by_loss = False
    """Whether the epoch that is kept has the lowest validation loss, and not the best score."""
    epochs_per_review = 1
    """How often its validation outputs change. A shorter patience counts as this."""
    hops = 0
    """How many hops of neighbours a sample must have."""

    def __init_subclass__(cls) -> None:
        """A new forward pass does not inherit the promise that was made for the old one."""
        super().__init_subclass__()
        own = vars(cls)
        if "forward" in own or ("embed" in own and "needs_whole_graph" not in own):
            cls.needs_whole_graph = own.get("needs_whole_graph") or _NOT_LAYERWISE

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
        self.schema, self.lr, self.weight_decay = schema, lr, weight_decay
        self.task: Task = TASKS[schema.task](schema, class_balance)
        self.classify: torch.nn.Module = Linear(width, self.task.outputs)
        self.train_losses: list[Tensor] = []
        self._trains_on_samples = False
        self._latest_pass: tuple[Graph, Tensor] | None = None

    def embed(self, graph: Graph) -> Tensor:
        raise NotImplementedError

    def forward(self, graph: Graph) -> Tensor:
        """The logits of every target node."""
        return self.classify(self.embed(graph))

    def embed_at(self, graph: Graph, nodes: Tensor) -> Tensor:
        return self.embed(graph).index_select(0, nodes)

    def fitting_pass(self, graph: Graph) -> Tensor:
        """`forward`, in which a model may skip all but the training and validation nodes."""
        return self(graph)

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
                module.frozen = True

    def loss(self, batch: Batch) -> Tensor:
        latest, self._latest_pass = self._latest_pass, None
        graph = batch.graph
        outputs = latest[1] if latest and latest[0] is graph else self.fitting_pass(graph)
        return self.task.loss(outputs.index_select(0, batch.nodes), batch.labels)

    def on_train_epoch_start(self) -> None:
        self.train_losses.clear()

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        whole = batch.graph.whole
        self._trains_on_samples = whole is not batch.graph
        if self.global_step == 0:
            labels = whole.labels[whole.nodes(Split.TRAIN)].to(batch.labels.device)
            self.task.adapt(labels if self._trains_on_samples else batch.labels)
        loss = self.loss(batch)
        self.train_losses.append(loss.detach())
        return loss

    def validation_step(self, batch: Batch, batch_index: int) -> None:
        outputs = self._validation_outputs(batch)
        score = self.task.monitored_score(self.task.estimates(outputs), batch.labels)
        self._curve_point = {
            "train_loss": torch.stack(self.train_losses or [torch.tensor(torch.nan)]).mean(),
            "val_loss": self.task.loss(outputs, batch.labels),
            f"val_{self.task.monitor}": score,
        }

    def _validation_outputs(self, batch: Batch) -> Tensor:
        if isinstance(batch.graph, Chunked):
            return self.classify(self.embed_at(batch.graph, batch.nodes))
        # The weights do not change before the next training step, so this pass can be its too.
        with torch.set_grad_enabled(self.same_in_training and not self._trains_on_samples):
            outputs = self.fitting_pass(batch.graph)
        if outputs.requires_grad:
            self._latest_pass = batch.graph, outputs
        return outputs.detach().index_select(0, batch.nodes)

    def on_validation_epoch_end(self) -> None:
        self.log_dict(self._curve_point)

    def on_fit_end(self) -> None:
        self._latest_pass = None

    def predict_step(self, batch: Batch, batch_index: int) -> Tensor:
        return self.task.estimates(self(batch.graph).index_select(0, batch.nodes))

    def configure_optimizers(self) -> Any:
        return LazyAdam(self.parameters(), self.lr, weight_decay=self.weight_decay, fused=True)
