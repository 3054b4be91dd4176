"""Training the members in one run, and blending them."""

import copy
from typing import Any, Literal

import torch
from torch import Tensor, nn

from hetlab.errors import HetlabError, NoSuchCombination, require
from hetlab.graph import Batch, Examples, Graph, Schema
from hetlab.models.base import NodeModel
from hetlab.models.best.blend import Blend
from hetlab.models.best.inputs import may_read_labels
from hetlab.models.best.labels import PathLabels, label_paths
from hetlab.models.best.member import Member
from hetlab.models.best.recipe import MemberName, build_member, usual_members
from hetlab.models.best.tree import LabelTree
from hetlab.ops.transfer import on_host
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
    reads_labels = True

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
        self.patience, self.aim = member_patience, aim
        self.task.register_buffer("decision_weights", self.task.decision_weights)  # Now stored.
        self.steps_since_review = 0
        self._validation: tuple[Batch, Tensor] | None = None

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.steps_since_review)

    def set_extra_state(self, state: Tensor) -> None:
        self.steps_since_review = int(state)

    def embed(self, graph: Graph) -> Tensor:
        readers = [each for each in self.members if not isinstance(each.live, PathLabels)]
        return torch.cat([each.chosen.embed(graph) for each in readers or self.members], dim=1)

    def forward(self, graph: Graph) -> Tensor:
        raise HetlabError(
            "model=best reads the training labels too: call its `logits` with a batch."
        )

    def logits(self, batch: Batch) -> Tensor:
        return self._blended(
            self.member_outputs(batch.graph, batch.known)[:, :, batch.nodes], batch
        )

    def member_outputs(self, graph: Graph, known: Examples) -> Tensor:
        """With and without labels × members × nodes × classes."""
        return torch.stack([member(graph, known) for member in self.members], dim=1)

    def _blended(self, outputs: Tensor, batch: Batch) -> Tensor:
        informed, plain = (blend(each) for blend, each in zip(self.blends, outputs, strict=True))
        near_labels = batch.graph.derived(may_read_labels, batch.known, self.hops)
        return informed.where(near_labels[batch.nodes, None], plain)

    def relation_weights(self) -> dict[str, dict[str, float]]:
        shares: dict[str, float] = dict.fromkeys(self.names, 0.0)
        weights = self.blends[0].weights
        for name, share in zip(self.names, (weights / weights.sum()).tolist(), strict=True):
            shares[name] += share
        trees = (each.chosen for each in self.members if isinstance(each.live, LabelTree))
        return {"share in the blend": shares} | next((x.relation_weights() for x in trees), {})

    def adapt(self, batch: Batch) -> None:
        super().adapt(batch)
        # In a list, or torch would take the copy for a part of the model.
        self._validation, self._on_cpu = None, [copy.deepcopy(self.task).cpu()]
        for member in self.members:
            member.adapt(batch)

    def loss(self, batch: Batch) -> Tensor:
        # Only trainer.min_epochs can bring a step after every member has stopped.
        learning = self._learning() or self.members
        return torch.stack([member.loss(batch) for member in learning]).sum()

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [group for member in self.members for group in member.live.parameter_groups()]

    def make_optimizer(self) -> torch.optim.Optimizer:
        optimizer = super().make_optimizer()
        optimizer.register_step_post_hook(self._after_step)
        return optimizer

    def _after_step(self, *_: Any) -> None:
        self.steps_since_review += 1
        for member in self._learning():
            member.follow()

    def _learning(self) -> list[Member]:
        return [each for each in self.members if not each.stopped]

    def validation_logits(self, batch: Batch) -> Tensor:
        """The members' outputs are kept for all validation batches, and change only in a review."""
        if self.trainer.state.fn != "fit" or self.trainer.sanity_checking:
            return self.logits(batch)
        if self._validation is None:
            batches: Any = self.trainer.val_dataloaders
            parts = ([x.nodes for x in batches], [x.labels for x in batches])
            nodes, labels = (torch.cat(each).to(batch.graph.device) for each in parts)
            order = nodes.argsort()
            every = Batch(batch.graph, nodes[order], labels[order], batch.known)
            self._validation = (
                every,
                self.member_outputs(batch.graph, batch.known)[:, :, every.nodes],
            )
        (every, outputs), epoch = self._validation, self.current_epoch
        at_an_end = epoch == 0 or epoch + 1 == self.trainer.max_epochs
        if self.steps_since_review >= (1 if at_an_end else self.epochs_per_review):
            self._review(every, outputs)
        return self._blended(
            outputs[:, :, torch.searchsorted(every.nodes, batch.nodes.contiguous())], batch
        )

    def _review(self, batch: Batch, outputs: Tensor) -> None:
        self.steps_since_review = 0
        for member, own in zip(self.members, outputs.unbind(1), strict=True):
            if not member.stopped and (better := member.review(batch, self.patience)) is not None:
                own.copy_(better)
        (task,), (on_cpu, labels) = self._on_cpu, on_host((outputs, batch.labels))
        for blend, each in zip(self.blends, on_cpu, strict=True):
            blend.fit(each, labels, task)
        if self.aim == "macro_f1":
            task.aim_at_macro_f1(task.estimates(self._blended(outputs, batch).cpu()), labels)
            self.task.decision_weights.copy_(task.decision_weights)
        self.trainer.should_stop |= not self._learning()
