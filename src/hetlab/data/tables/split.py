"""Dividing the target nodes into training, validation and test nodes."""

import logging

import numpy as np

from hetlab.data.splits import stratified_split
from hetlab.data.tables.encoders import plain_value
from hetlab.data.tables.labels import Classes, Numbers
from hetlab.data.tables.nodes import Nodes
from hetlab.data.tables.spec import SPLIT_WORDS, SplitRule
from hetlab.data.tables.table import Table, absent_value
from hetlab.data.tables.values import DATES, NUMBERS, Memory, parse, readings
from hetlab.errors import HetlabError
from hetlab.graph import Split
from hetlab.graph.examples import PARTS

log = logging.getLogger(__name__)

NONE, TRAIN, VAL, TEST = Split
PART_OF_WORD = {"": NONE} | {word: Split[part.upper()] for word, part in SPLIT_WORDS.items()}


def draw_parts(
    nodes: Nodes, labels: Numbers | Classes, split: SplitRule, memory: Memory
) -> np.ndarray:
    """The part of each node. Only a split column gives one to a node without a label."""
    table = nodes.table
    order = nodes.order_by_id()
    rows = order[labels.known[order]]
    if not len(rows):
        raise HetlabError(f"{labels.place} holds no label.")
    parts = np.full(len(order), NONE)
    if split.column:
        parts = _given(table, split.column, split)
        if left_out := np.count_nonzero(parts[rows] == NONE):
            log.warning(f"{left_out:,} labelled nodes have no {split.column!r} and are in no part.")
        training = rows[parts[rows] == TRAIN]
        if len(training) and not (parts[rows] == VAL).any():
            strata = labels.strata(training)
            parts[training] = stratified_split(strata, split.shares[:2], split.seed)
    elif split.group:
        groups = _groups(table, split.group, rows)
        shuffled = np.random.default_rng(split.seed).permutation(groups.max() + 1)
        parts[rows] = _cut(shuffled[groups], split)
    elif split.date:
        times = _times(table, split.date, memory)
        table.refuse(
            [table[split.date]], np.isnan(times) & labels.known, "is empty, but orders the split."
        )
        parts[rows] = _cut(np.unique(times[rows], return_inverse=True)[1], split)
    else:
        parts[rows] = stratified_split(labels.strata(rows), split.shares, split.seed)
    sizes = {part.name.lower(): int(np.count_nonzero(parts[rows] == part)) for part in PARTS}
    if not (sizes["train"] and sizes["val"]):
        raise HetlabError(
            f"The split of the {len(rows):,} labelled nodes leaves a part empty: "
            f"{sizes}. Label more nodes or change `split`."
        )
    return parts


def _given(table: Table, name: str, split: SplitRule) -> np.ndarray:
    cells = table.text(name)
    plain = {cell: plain_value(cell) for cell in set(cells)}
    words, otherwise = PART_OF_WORD, NONE - 1
    if split.test:
        words, otherwise = {}, TRAIN
        for part, values in ((VAL, split.val), (TEST, split.test)):
            for value in values:
                if plain_value(value) not in plain.values():
                    raise absent_value(table[name], value, plain)
                words[plain_value(value)] = part
    parts = np.array([words.get(plain[cell], otherwise) for cell in cells])
    table.refuse(
        [table[name]],
        parts < NONE,
        "is not train, val or test. To hold out some values of this column, write "
        f"`split: {{column: {name}, test: [...]}}`.",
    )
    return parts


def _groups(table: Table, names: list[str], rows: np.ndarray) -> np.ndarray:
    """The rank of each row's group among the sorted groups. A row without one is its own."""
    cells = np.column_stack([np.array(table.text(name), dtype=object)[rows] for name in names])
    keys = [(tuple(row), 0 if any(row) else i) for i, row in enumerate(cells.tolist())]
    rank = {key: i for i, key in enumerate(sorted(set(keys)))}
    return np.array([rank[key] for key in keys])


def _times(table: Table, name: str, memory: Memory) -> np.ndarray:
    """Dates, or numbers such as days since a start."""
    as_numbers = readings(table, table[name], NUMBERS).values()
    numeric = not all(map(np.ma.is_masked, as_numbers))
    return parse(table, [name], NUMBERS if numeric else DATES, memory)[name]


def _cut(blocks: np.ndarray, split: SplitRule) -> np.ndarray:
    """Cut blocks 0, 1, 2, ... into three runs, as near to the shares as whole blocks allow."""
    ends = np.cumsum(np.bincount(blocks))
    if len(ends) < len(PARTS):
        raise HetlabError(
            f"A split by {' + '.join(map(repr, split.columns))} needs at least 3 different values "
            f"among the labelled nodes, not {len(ends)}."
        )
    train_end, val_end, _ = np.cumsum(split.shares) / sum(split.shares) * len(blocks)
    last_train = np.abs(ends[:-2] - train_end).argmin()
    last_val = last_train + 1 + np.abs(ends[last_train + 1 : -1] - val_end).argmin()
    return TRAIN + np.searchsorted([last_train, last_val], blocks)
