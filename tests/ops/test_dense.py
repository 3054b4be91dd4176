import pytest
import torch

from hetlab.ops import linear, tanh_scores
from hetlab.ops.dense import changing_shapes
from hetlab.training.footprint import TensorMeter

# Small shapes go to torch's default kernels; tall ones to oneDNN, with rows left over.
SHAPES = [(0, 4, 3), (7, 4, 3), (5003, 64, 128), (5003, 50, 64), (9001, 64, 3), (9001, 3, 64)]
SHAPES += [(60, 1902, 64)]


def assert_matches_float64(fast, reference, shapes):
    torch.manual_seed(0)
    inputs = [(torch.randn(shape) / 4).requires_grad_() for shape in shapes]
    exact = [x.detach().double().requires_grad_() for x in inputs]
    actual, expected = fast(*inputs), reference(*exact)
    direction = torch.randn_like(actual)
    actual = [actual, *torch.autograd.grad(actual, inputs, direction)]
    expected = [expected, *torch.autograd.grad(expected, exact, direction.double())]
    for found, wanted in zip(actual, expected, strict=True):
        assert (found - wanted).norm() <= 1e-5 * wanted.norm()


@pytest.mark.parametrize(("rows", "inputs", "outputs"), SHAPES)
def test_linear(rows, inputs, outputs):
    shapes = [(rows, inputs), (inputs, outputs), (outputs,)]
    assert_matches_float64(linear, lambda x, w, b: x @ w + b, shapes)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), SHAPES)
def test_tanh_scores(rows, inputs, outputs):
    shapes = [(rows, inputs), (inputs, outputs), (outputs,), (outputs,)]
    assert_matches_float64(tanh_scores, lambda x, w, b, q: (x @ w + b).tanh() @ q, shapes)


def test_tanh_scores_give_the_same_gradient_twice():
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(9, 4), (4, 5), (5,), (5,)]]
    total = tanh_scores(*inputs).sum()
    first = torch.autograd.grad(total, inputs, retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(total, inputs), first)


def test_tanh_scores_of_very_many_rows_keep_no_hidden_units(monkeypatch):
    monkeypatch.setattr("hetlab.ops.dense._KEPT_ROWS", 5000)
    shapes = [(5003, 2), (2, 16), (16,), (16,)]
    assert_matches_float64(tanh_scores, lambda x, w, b, q: (x @ w + b).tanh() @ q, shapes)
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    with TensorMeter() as meter:
        scores = tanh_scores(*inputs)
    assert meter.live < 2 * scores.nbytes


@pytest.mark.parametrize("rows", [1001, 4096, 4097])
def test_rounding_the_rows_of_a_batch_changes_no_product(rows):
    torch.manual_seed(0)
    x, weight = torch.randn(rows, 32, requires_grad=True), torch.randn(32, 48, requires_grad=True)
    grad = torch.randn(rows, 48)
    with changing_shapes():
        found = linear(x, weight).mul_(2)
        gradients = torch.autograd.grad(found, (x, weight), grad)
    expected = 2 * x @ weight
    wanted = torch.autograd.grad(expected, (x, weight), grad)
    torch.testing.assert_close((found, *gradients), (expected, *wanted), atol=1e-3, rtol=1e-4)
