import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hetlab.ops import (
    SparseMatrix,
    SparsePattern,
    additive_attention,
    edge_attention,
    edge_dot,
    end_sums,
    row_softmax,
)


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
def test_edge_dot_takes_each_head_apart(pattern, heads):
    left, right = leaf(pattern.shape[0], heads * 9), leaf(pattern.shape[1], heads * 9)
    expected = (left[pattern.rows] * right[pattern.columns]).view(-1, heads, 9).sum(2).T
    assert_same_with_gradients(edge_dot(pattern, left, right, heads), expected, (left, right))


@given(patterns(), st.sampled_from([1, 3]))
def test_end_sums_equal_indexing(pattern, heads):
    receiver, sender = leaf(heads, pattern.shape[0] + 2), leaf(heads, pattern.shape[1])
    expected = receiver[:, pattern.rows] + sender[:, pattern.columns]
    assert_same_with_gradients(end_sums(pattern, receiver, sender), expected, (receiver, sender))


def attention_row_by_row(pattern, scores, values):
    rows = []
    for row in range(pattern.shape[0]):
        own = pattern.rows == row
        neighbours = values[pattern.columns[own]].unflatten(1, (len(scores), -1))
        rows.append(torch.einsum("he,ehc->hc", scores[:, own].softmax(1), neighbours).flatten())
    return torch.stack(rows)


@given(patterns(), st.sampled_from([1, 3]), st.sampled_from([1, 1000]))
def test_attention_equals_a_softmax_row_by_row(pattern, heads, size):
    scores, values = leaf(heads, len(pattern.rows)), leaf(pattern.shape[1], heads * 2)
    actual = edge_attention(pattern, size * scores, values)
    expected = attention_row_by_row(pattern, size * scores, values)
    assert_same_with_gradients(actual, expected, (scores, values))


@given(patterns(), st.booleans())
def test_additive_attention_equals_its_steps(pattern, counted):
    values, vectors = leaf(pattern.shape[1], 4), leaf(3, 4)
    first, second = torch.randint(3 * len(values), (2, len(pattern.rows)))
    counts = 1 + 9 * torch.rand(len(first), dtype=torch.float64) * counted
    terms = (values @ vectors.T).flatten()
    scores = torch.nn.functional.leaky_relu(terms[first] + terms[second], 0.2) + counts.log()
    actual = additive_attention(
        pattern, values, vectors, (first, second), counts if counted else None
    )
    expected = attention_row_by_row(pattern, scores[None], values)
    assert_same_with_gradients(actual, expected, (values, vectors))


@pytest.mark.parametrize("top", [29.0, 100.0, 5000.0])
def test_softmax_survives_scores_that_overflow_exp(top):
    pattern = SparsePattern(torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1]), (2, 2))
    weights = row_softmax(pattern, torch.tensor([top, top - 1, 1 - top, -top]))
    assert weights.tolist() == pytest.approx([0.731059, 0.268941] * 2, rel=1e-5)
