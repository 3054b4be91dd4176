"""The feature matrix of one node type."""

import warnings
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
import torch

from hetlab.data.tables.encoders import ENCODERS, State
from hetlab.data.tables.table import Table
from hetlab.data.tables.values import DATES, NUMBERS, Memory, parse

_DENSE_WIDTH = 64
_DENSE_SHARE = 0.2
"""A matrix is sparse if it is wider than `_DENSE_WIDTH` and less full than this."""

Cells = dict[tuple[str, str], np.ndarray]
"""The values of each feature column, by its kind and name."""


def read_cells(table: Table, features: Sequence[tuple[str, str]], memory: Memory) -> Cells:
    parsed = {
        kind: parse(table, [name for of, name in features if of == kind], notation, memory)
        for kind, notation in (("numeric", NUMBERS), ("datetime", DATES))
    }
    wordy = table.narrowed([name for kind, name in features if kind not in parsed])
    words = {name: _words(each, name) for name, each in wordy}
    return {(kind, name): parsed.get(kind, words)[name] for kind, name in features}


def _words(table: Table, name: str) -> np.ndarray:
    cells = np.array(table.text(name), dtype=object)
    for marker in table[name].source.missing:
        cells[cells == marker] = ""
    return cells


def fit_columns(cells: Cells, rows: np.ndarray) -> list[State]:
    return [
        {"kind": kind, "name": name, **ENCODERS[kind].fit(values[rows])}
        for (kind, name), values in cells.items()
    ]


def encode(cells: Cells, state: State) -> tuple[torch.Tensor, list[str]]:
    """The features, and for each the column it came from. The first call fixes their layout."""
    blocks, origins = [], []
    for column in state["columns"]:
        kind, name = column["kind"], column["name"]
        blocks.append(ENCODERS[kind].apply(cells[kind, name], column).astype(np.float32))
        origins += [name] * blocks[-1].shape[1]
    share = sum(block.size for block in blocks) / max(1, blocks[0].shape[0] * len(origins))
    if not state.setdefault("sparse", len(origins) > _DENSE_WIDTH and share < _DENSE_SHARE):
        dense = [block.toarray() if sp.issparse(block) else block for block in blocks]
        return torch.from_numpy(np.hstack(dense)), origins
    matrix = sp.hstack([sp.csr_array(block) for block in blocks], format="csr")
    matrix.sort_indices()
    starts, columns = (torch.from_numpy(part).long() for part in (matrix.indptr, matrix.indices))
    values = torch.from_numpy(matrix.data)
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors "beta"
        x = torch.sparse_csr_tensor(starts, columns, values, matrix.shape, check_invariants=False)
    return x, origins
