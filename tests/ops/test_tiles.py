import pytest
import torch
import torch.nn.functional as F

from hetlab.ops import SparsePattern
from hetlab.ops.tiles import SAFE_SPREAD, Tiles


def covering(mask, dtype=torch.float64):
    return Tiles.covering(SparsePattern(*mask.nonzero().T, tuple(mask.shape)), dtype)


@pytest.fixture
def mask():
    """Two blocks of rows over different columns, with holes and some empty rows."""
    torch.manual_seed(0)
    mask = torch.rand(600, 400) < 0.6
    mask[::2, :150] = mask[1::2, 200:] = mask[::50] = False
    return mask


def dense_attention(mask, a, b, values):
    scores = F.leaky_relu(a[:, :, None] + b[:, None], 0.2).masked_fill(~mask, -1e30)
    return (scores.softmax(2) * mask) @ values


def assert_same_with_gradients(found, expected, inputs, **tolerance):
    torch.testing.assert_close(found, expected, **tolerance)
    push = torch.randn_like(found)
    gradients = [torch.autograd.grad(each, inputs, push) for each in (found, expected)]
    torch.testing.assert_close(*gradients, **tolerance)


def test_product(mask):
    x = torch.randn(400, 5, dtype=torch.float64, requires_grad=True)
    assert_same_with_gradients(covering(mask) @ x, mask.double() @ x, [x])


def test_attention(mask):
    shapes = (3, 600), (3, 400), (3, 400, 4)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    found = covering(mask).attention(*inputs, 0.2)
    assert_same_with_gradients(found, dense_attention(mask, *inputs), inputs)


@pytest.mark.parametrize("offset", [0, 200, -200])
@pytest.mark.parametrize("spread", [30, 100, SAFE_SPREAD])
def test_attention_in_float32_with_scores_far_apart(mask, offset, spread):
    mask[1, 5:] = False  # A node with none but the lowest senders.
    a = 40 * torch.randn(2, 600)
    b = torch.linspace(0, spread, 400).expand(2, -1) + offset
    inputs = [each.clone().requires_grad_() for each in (a, b, torch.randn(2, 400, 4))]
    found = covering(mask, torch.float32).attention(*inputs, 0.2)
    assert_same_with_gradients(found, dense_attention(mask, *inputs), inputs, atol=2e-4, rtol=1e-3)


def test_rows_with_the_same_entries_share_a_tile():
    group = torch.arange(1024) % 4
    tiles = covering(group[:, None] == group)
    assert all(block.all() for _, _, block in tiles.tiles)


def test_a_thin_pattern_stays_sparse():
    torch.manual_seed(0)
    assert covering(torch.eye(100, dtype=torch.bool)) is None
    assert covering(torch.rand(300, 2000) < 0.05) is None
