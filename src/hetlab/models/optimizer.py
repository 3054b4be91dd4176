"""Adam for models whose tables of node parameters get sparse gradients."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam


class LazyAdam(torch.optim.Adam):
    """Adam, in which a sparse gradient moves and decays only the rows that it has."""

    def __init__(self, params: Any, **settings: Any) -> None:
        settings.setdefault("fused", True)
        super().__init__(params, **settings)
        # The sparse rows are not unscaled here. Saying so also lets Lightning clip under autocast.
        self._step_supports_amp_scaling = False

    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is not None and table.grad.is_sparse:
                    self._step_rows(table, table.grad.coalesce(), group)
                    table.grad = None
        # Once any stock Adam has been made, its step would run this one's hooks a second time.
        step: Any = torch.optim.Adam.step
        (step.__wrapped__ if getattr(step, "hooked", False) else step)(self)
        return loss

    @torch.no_grad()
    def _step_rows(self, table: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state = self.state[table]
        if not state:
            state["step"] = torch.zeros((), device=table.device)
            state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(table), torch.zeros_like(table)
        index, tables = tuple(grad.indices()), (table, state["exp_avg"], state["exp_avg_sq"])
        rows, means, squares = parts = [each[index] for each in tables]
        settings = ("lr", "weight_decay", "decoupled_weight_decay", "eps", "maximize", "fused")
        adam(
            [rows],
            [grad.values().contiguous()],
            [means],
            [squares],
            max_exp_avg_sqs=[],
            amsgrad=False,
            state_steps=[state["step"]],
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            **{name: group[name] for name in settings},
        )
        for each, part in zip(tables, parts, strict=True):
            each[index] = part
