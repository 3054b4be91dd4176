import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hetlab.ops import SparseMatrix, SparsePattern, edge_attention, edge_dot, row_softmax


@st.composite
def patterns(draw):
    """Tiny shapes, so that empty rows and repeated entries are common."""
    rows, columns, entries = (draw(st.integers(*span)) for span in [(1, 6), (1, 6), (0, 20)])
    torch.manual_seed(draw(st.integers(0, 99)))
    positions = torch.randint(rows, (entries,)), torch.randint(columns, (entries,))
    return SparsePattern.sorting(*positions, (rows, columns))[0]


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def one_hot(index, size):
    return torch.eye(size, dtype=torch.float64)[index]


def assert_same_with_gradients(actual, expected, inputs):
    torch.testing.assert_close(actual, expected)
    direction = torch.randn_like(expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, direction),
        torch.autograd.grad(expected, inputs, direction),
    )


@given(patterns(), st.sampled_from([(), (1,), (5,)]))
def test_product_equals_the_dense_one(pattern, width):
    values, dense = leaf(len(pattern.rows)), leaf(pattern.shape[1], *width)
    rows, columns = map(one_hot, (pattern.rows, pattern.columns), pattern.shape)
    expected = (rows.T * values) @ columns @ dense
    assert_same_with_gradients(SparseMatrix(pattern, values) @ dense, expected, (values, dense))


@given(patterns())
def test_edge_dot_equals_gathering_both_ends(pattern):
    left, right = leaf(pattern.shape[0], 4), leaf(pattern.shape[1], 4)
    expected = (left[pattern.rows] * right[pattern.columns]).sum(1)
    assert_same_with_gradients(edge_dot(pattern, left, right), expected, (left, right))


@given(patterns(), st.sampled_from([1, 3]))
def test_attention_equals_a_softmax_row_by_row(pattern, heads):
    scores, values = leaf(heads, len(pattern.rows)), leaf(pattern.shape[1], heads * 2)
    rows = []
    for row in range(pattern.shape[0]):
        own = pattern.rows == row
        neighbours = values[pattern.columns[own]].view(-1, heads, 2)
        rows.append(torch.einsum("he,ehc->hc", scores[:, own].softmax(1), neighbours).flatten())
    actual = edge_attention(pattern, scores, values)
    assert_same_with_gradients(actual, torch.stack(rows), (scores, values))


def test_softmax_survives_scores_that_overflow_exp():
    pattern = SparsePattern(torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1]), (2, 2))
    weights = row_softmax(pattern, torch.tensor([5000.0, 4999.0, -5000.0, -5001.0]))
    assert weights.tolist() == pytest.approx([0.731059, 0.268941] * 2, rel=1e-5)
