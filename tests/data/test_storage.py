import tracemalloc
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from hetlab.data.prepare import prepare
from hetlab.data.storage import TextColumn, load_graph, save_graph, save_tensors
from hetlab.graph import LabelledGraph
from tests.support.graphs import awkward
from tests.support.memory import linux_only, peak_growth


@given(st.lists(st.text(st.characters(), max_size=4), max_size=9), st.slices(9))
def test_a_text_column_acts_as_its_list(cells, part):
    column = TextColumn.of(cells)
    assert list(column) == cells
    assert column[part] == cells[part]
    assert [column[k] for k in range(-len(cells), len(cells))] == 2 * cells
    with pytest.raises(IndexError):
        column[len(cells)]


def test_ids_cost_no_strings_until_they_are_used(tmp_path):
    (graph, examples), ids = prepare(awkward("one node type")), [f"né{k}" for k in range(100_000)]
    save_graph(LabelledGraph(replace(graph, ids=({"id": ids},)), examples), tmp_path / "graph")
    tracemalloc.start()
    loaded = load_graph(tmp_path / "graph")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(ids)
    assert list(loaded.graph.ids[0]["id"]) == ids


def test_tensors_that_share_memory_are_saved(tmp_path):
    x = torch.arange(12).reshape(3, 4)
    tensors = {"x": x, "same": x, "tail": x[1:], "turned": x.T, "none": x[:0], "nil": x[:, :0]}
    save_tensors(tensors, tmp_path / "file")
    torch.testing.assert_close(load_file(tmp_path / "file"), tensors)


@linux_only
def test_writing_makes_no_copy(tmp_path):
    x = torch.ones(16 << 20)
    assert peak_growth(x.clone) > 0.9 * x.nbytes
    assert peak_growth(lambda: save_tensors({"x": x}, tmp_path / "file")) < 0.1 * x.nbytes
