import torch
from torch import nn

from hetlab.layers.lookup import lookup
from hetlab.models.optimizer import LazyAdam


def test_rows_that_are_read_follow_adam_and_the_others_stay():
    start, rows = torch.randn(2, 6, 3), torch.tensor([4, 1, 4])
    settings = {"lr": 0.1, "weight_decay": 0.01, "fused": True}
    ends = []
    for kind, read in ((LazyAdam, lookup), (torch.optim.Adam, lambda x, rows, _: x[:, rows])):
        table, scale = nn.Parameter(start.clone()), nn.Parameter(torch.ones(3))
        optimizer = kind([table, scale], **settings)
        for _ in range(4):
            optimizer.zero_grad()
            (read(table, rows, 1) * scale).sin().sum().backward()
            optimizer.step()
        ends.append((table[:, rows], scale, table[:, [0, 2, 3, 5]]))
    lazy, dense = ends
    torch.testing.assert_close(lazy[:2], dense[:2])
    assert lazy[2].equal(start[:, [0, 2, 3, 5]])
    assert not dense[2].equal(lazy[2])


def test_a_step_hook_runs_once_even_after_a_stock_adam_was_made():
    weights, calls = [torch.nn.Parameter(torch.ones(2))], []
    torch.optim.Adam(weights)
    optimizer = LazyAdam(weights)
    optimizer.register_step_post_hook(lambda *_: calls.append(1))
    optimizer.step()
    assert len(calls) == 1
