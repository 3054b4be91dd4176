import torch

from hetlab.data.prepare import prepare
from hetlab.training.seen import node_keys
from tests.support.graphs import make_data


def test_the_keys_that_saved_runs_hold_never_change():
    data = make_data({"a": (3, 2)}, {})
    data["a", "r", "a"].edge_index = torch.tensor([[0, 1], [1, 2]])
    assert node_keys(prepare(data).graph, 0).tolist() == [
        3081832677053356306 ^ node for node in range(3)
    ]
    data["a"].ids = {"module": ["AAA", "AA", "é"], "student": ["7", "A7", ""]}
    first, *others = node_keys(prepare(data).graph, 0).tolist()
    # The start of: printf 'AAA\0007' | sha256sum
    assert first.to_bytes(8, "little", signed=True).hex() == "9c1be844a9e2a279"
    assert first not in others
