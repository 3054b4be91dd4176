import pytest
import torch

from hetlab.graph.features import compact
from hetlab.ops import dropout


@pytest.mark.parametrize("rate", [0.01, 0.2, 0.5, 0.8])
def test_every_column_is_dropped_at_the_rate_and_keeps_its_mean(rate):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(100_001, 8), rate)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 8, abs=0.006)
    assert dropped.max().item() == pytest.approx(1 / (1 - rate), rel=1e-4)


def test_values_are_dropped_independently_within_and_across_calls():
    torch.manual_seed(0)
    masks = torch.cat([dropout(torch.ones(50_000, 16), 0.5) for _ in range(2)], dim=1)
    assert (masks.T.corrcoef() - torch.eye(32)).abs().max() < 0.02


def test_the_gradient_passes_where_the_value_did():
    x = torch.ones(101, requires_grad=True)
    dropped = dropout(x, 0.5)
    dropped.sum().backward()
    assert torch.equal(x.grad, dropped)


def test_a_sparse_matrix_loses_only_stored_values():
    torch.manual_seed(0)
    x = (torch.rand(1000, 100) < 0.1).float()
    dropped = dropout(compact(x), 0.75).to_dense()
    assert set((dropped - 4 * x).unique().tolist()) == {0, -4}
    assert dropped.sum().item() == pytest.approx(x.sum().item(), rel=0.06)


def test_the_number_kept_in_a_row_is_binomial():
    torch.manual_seed(0)
    kept = (dropout(torch.ones(200_000, 64), 0.5) > 0).sum(1)
    expected = torch.distributions.Binomial(64, 0.5).log_prob(torch.arange(65.0)).exp()
    assert (kept.bincount(minlength=65) / len(kept) - expected).abs().max() < 0.003


def test_the_gradient_of_a_sparse_product_meets_the_values_that_were_kept():
    torch.manual_seed(0)
    dropped = dropout(compact(torch.rand(300, 40) * (torch.rand(300, 40) < 0.1)), 0.5)
    weight, direction = torch.randn(40, 3, requires_grad=True), torch.randn(300, 3)
    (gradient,) = torch.autograd.grad(dropped @ weight, weight, direction)
    torch.testing.assert_close(gradient, dropped.to_dense().T @ direction)


def test_stored_values_are_dropped_independently_of_each_other_and_of_the_last_call():
    torch.manual_seed(0)
    x = compact(torch.eye(32))
    masks = torch.stack([dropout(x, 0.5).values for _ in range(4000)])
    with_the_next = torch.cat([masks[:-1], masks[1:]], dim=1)
    assert (with_the_next.T.corrcoef() - torch.eye(64)).abs().max() < 0.07
