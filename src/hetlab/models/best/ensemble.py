"""Training the members in one run, and blending them."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from hetlab.errors import NoSuchCombination, require
from hetlab.graph import Batch, Graph, Schema
from hetlab.models.base import NodeModel
from hetlab.models.best.blend import Blend, favour_for_macro_f1
from hetlab.models.best.inputs import may_read_labels
from hetlab.models.best.labels import PathLabels, label_paths
from hetlab.models.best.member import Member
from hetlab.models.best.recipe import MemberName, build_member, usual_members
from hetlab.models.best.tree import LabelTree
from hetlab.settings import Count, Rate


class Best(NodeModel):
    """Each member learns from the training labels by itself. Validation decides when it stops,
    and how much it counts.

    There is a blend with the training labels as inputs, and one without. The second is for the
    nodes that are far from every label, as in a new graph, and for the training nodes, which would
    hear their own.
    """

    needs_whole_graph = "some of its members follow meta-paths through the whole graph"
    chosen_by_loss, epochs_per_review = True, 5
    steps_since_review: Tensor

    def __init__(
        self,
        schema: Schema,
        *,
        members: list[MemberName] | Literal["auto"] = "auto",
        hidden: Count = 64,
        averaging: Rate = 0.9,
        member_patience: Count = 40,
        aim: Literal["macro_f1", "accuracy"] = "macro_f1",
    ) -> None:
        super().__init__(schema, 1)
        self.names = usual_members(schema) if members == "auto" else members
        require(bool(self.names), "model.members", "auto, or a list of at least one", members)
        if "labels" in self.names and not label_paths(schema):
            raise NoSuchCombination(
                "model.members cannot have labels: no short path leads from a target to another."
            )
        models = [build_member(name, schema, hidden) for name in self.names]
        self.members: Any = nn.ModuleList(
            Member(model, averaging, self_trained=name == "self_trained_tree")
            for model, name in zip(models, self.names, strict=True)
        )
        self.blends: Any = nn.ModuleList(
            Blend(len(self.names), self.task.outputs) for _ in range(2)
        )
        self.classify, self.hops = nn.Identity(), max(model.hops for model in models)
        self.patience = member_patience
        self.favours = aim == "macro_f1" and schema.task != "regression"
        self.task.store_favour()
        self.register_buffer("steps_since_review", torch.tensor(0))
        self._adapted = False
        self._validated: Tensor | None = None

    def embed(self, graph: Graph) -> Tensor:
        readers = [each for each in self.members if not isinstance(each.live, PathLabels)]
        return torch.cat([each.chosen.embed(graph) for each in readers or self.members], dim=1)

    def forward(self, graph: Graph) -> Tensor:
        return self._blended(self.member_outputs(graph), graph, slice(None))

    def member_outputs(self, graph: Graph) -> Tensor:
        """With and without labels × members × nodes × classes."""
        return torch.stack([member(graph) for member in self.members], dim=1)

    def _blended(self, outputs: Tensor, graph: Graph, nodes: Tensor | slice) -> Tensor:
        informed, plain = (blend(each) for blend, each in zip(self.blends, outputs, strict=True))
        return informed.where(graph.derived(may_read_labels, self.hops)[nodes, None], plain)

    def relation_weights(self) -> dict[str, dict[str, float]]:
        shares: dict[str, float] = dict.fromkeys(self.names, 0.0)
        weights = self.blends[0].weights
        for name, share in zip(self.names, (weights / weights.sum()).tolist(), strict=True):
            shares[name] += share
        trees = (each.chosen for each in self.members if isinstance(each.live, LabelTree))
        return {"share in the blend": shares} | next((x.relation_weights() for x in trees), {})

    def loss(self, batch: Batch) -> Tensor:
        if not self._adapted:
            for member in self.members:
                member.adapt(batch)
            self._adapted = True
        # Only trainer.min_epochs can bring a step after every member has stopped.
        learning = self._learning() or self.members
        return torch.stack([member.loss(batch) for member in learning]).sum()

    def configure_optimizers(self) -> Any:
        models = (member.live for member in self.members)
        groups = [
            {"params": each.parameters(), "lr": each.lr, "weight_decay": each.weight_decay}
            for each in models
        ]
        optimiser = torch.optim.Adam(groups, fused=True)
        optimiser.register_step_post_hook(self._after_step)
        return optimiser

    def _after_step(self, *_: Any) -> None:
        self.steps_since_review += 1
        for member in self._learning():
            member.follow()

    def _learning(self) -> list[Member]:
        return [each for each in self.members if not each.stopped]

    def _validation_outputs(self, batch: Batch) -> Tensor:
        if self._validated is None:
            self._validated = self.member_outputs(batch.graph)[:, :, batch.nodes]
        epoch, epochs = self.current_epoch, self.trainer.max_epochs
        if self.steps_since_review >= self.epochs_per_review or epoch == 0 or epoch + 1 == epochs:
            self._review(batch, self._validated)
        return self._blended(self._validated, batch.graph, batch.nodes)

    def _review(self, batch: Batch, outputs: Tensor) -> None:
        self.steps_since_review.zero_()
        for member, own in zip(self.members, outputs.unbind(1), strict=True):
            if not member.stopped and (better := member.review(batch, self.patience)) is not None:
                own.copy_(better)
        for blend, each in zip(self.blends, outputs, strict=True):
            blend.fit(each, batch.labels, self.task)
        if self.favours:
            probabilities = self.task.estimates(self._blended(outputs, batch.graph, batch.nodes))
            self.task.favour.copy_(favour_for_macro_f1(probabilities, batch.labels, self.task))
        self.trainer.should_stop |= not self._learning()
