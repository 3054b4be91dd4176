"""The edges of one relation."""

import logging

import numpy as np
import torch

from hetlab.data.tables.formats import read_table
from hetlab.data.tables.nodes import BLANK, Nodes, locate, report_unknown
from hetlab.data.tables.spec import Edge
from hetlab.data.tables.table import Database, Table

log = logging.getLogger(__name__)


def edge_columns(edge: Edge) -> list[str]:
    return [*edge.from_id, *edge.to_id, *edge.keep, *edge.exclude]


def edge_rows(db: Database, edge: Edge, sender: Nodes | None, strict: bool) -> Table:
    """The rows of the edge's own file or, if it has none, of its senders."""
    table = sender.table if sender and not edge.file else read_table(db, edge, edge_columns(edge))
    return table.partition(edge, strict)[0]


def edge_index(table: Table, edge: Edge, sender: Nodes, receiver: Nodes) -> torch.Tensor:
    """Senders above receivers, in the order of the rows."""
    ends = [(sender, edge.from_id), (receiver, edge.to_id)][0 if edge.file else 1 :]
    found = locate(table, ends)
    for (nodes, names), indices in zip(ends, found, strict=True):
        report_unknown(table, names, indices, nodes, edge.unknown_ids)
        if blank := np.count_nonzero(indices == BLANK):
            log.warning(
                f"{table.source}: {blank:,} rows have no {' + '.join(names)}, "
                f"and so no {edge.name!r} edge."
            )
    if not edge.file:
        (all_rows,), (rows,) = (each.fetch(each.row) for each in (sender.table, table))
        found = np.vstack([np.searchsorted(all_rows, rows), found])
    if found.min(initial=0) < 0:
        found = found.compress((found >= 0).all(axis=0), axis=1)
    return torch.from_numpy(found)
