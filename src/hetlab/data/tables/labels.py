"""The labels of the target type."""

import logging
from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch

from hetlab.data.tables.encoders import State, plain_value
from hetlab.data.tables.table import Table
from hetlab.data.tables.values import MISSING, NUMBERS, Memory, likely_separator, parse, split_list
from hetlab.errors import HetlabError

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000
_REGRESSION_STRATA = 10
_UNLABELLED = set(MISSING) - {"none"}
_FLAGS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0, "": -1}


@dataclass
class Numbers:
    """The labels of a regression."""

    place: str
    values: np.ndarray

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def strata(self, rows: np.ndarray) -> np.ndarray:
        cuts = np.quantile(self.values[rows], np.linspace(0, 1, _REGRESSION_STRATA + 1)[1:-1])
        return np.searchsorted(cuts, self.values[rows])

    def classes(self, rows: np.ndarray) -> list[str]:
        if np.ptp(self.values[rows]) == 0:
            raise HetlabError(f"{self.place} has only one value to learn, {self.values[rows][0]}.")
        return []

    def tensor(self, classes: list[str]) -> torch.Tensor:
        return torch.from_numpy(self.values).float()


class Classes:
    """The labels of a classification, from each node's class names or None."""

    def __init__(
        self, place: str, rows: list[tuple[str, ...] | None], multilabel: bool, fold_case: bool
    ) -> None:
        self.place, self.multilabel, self.fold_case = place, multilabel, fold_case
        # Nodes with the same cell share one entry of `sets`. `codes` has each node's entry, or -1.
        self.sets = sorted({row for row in rows if row is not None})
        code_of = {labels: code for code, labels in enumerate(self.sets)}
        self.codes = np.array([-1 if row is None else code_of[row] for row in rows], np.int64)

    @property
    def known(self) -> np.ndarray:
        return self.codes >= 0

    def _key(self, name: str) -> str:
        return plain_value(name, self.fold_case)

    def _spellings(self, rows: np.ndarray) -> dict[str, Counter[str]]:
        """How often each class is written in each way."""
        found: dict[str, Counter[str]] = {}
        for code, count in zip(*np.unique(self.codes[rows], return_counts=True), strict=True):
            for name in self.sets[code]:
                found.setdefault(self._key(name), Counter())[name] += int(count)
        return found

    def strata(self, rows: np.ndarray) -> np.ndarray:
        """Each node's class, or the rarest of its classes."""
        sizes = {key: ways.total() for key, ways in self._spellings(rows).items()}
        rarest = [
            min(map(self._key, names), key=lambda key: (sizes.get(key, 0), key), default="")
            for names in self.sets
        ]
        return np.unique(rarest, return_inverse=True)[1][self.codes[rows]]

    def classes(self, rows: np.ndarray) -> list[str]:
        """The classes among these nodes, each in its most common spelling."""
        classes = []
        for ways in self._spellings(rows).values():
            classes.append(min(ways, key=lambda name: (-ways[name], name)))
            if len(ways) > 1:
                log.warning(
                    f"{self.place}: {sorted(ways)} count as one class. "
                    "`case_sensitive: true` keeps letter cases apart."
                )
        if len(classes) < 2:
            raise HetlabError(
                f"{self.place} has only one class among the training and validation nodes: "
                f"{classes}. At least two are needed."
            )
        if len(classes) > MAX_CLASSES:
            raise HetlabError(
                f"{self.place} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. "
                "To predict a number, set `task: regression`."
            )
        if suspects := [name for name in classes if name.lower() in _UNLABELLED]:
            log.warning(
                f"{self.place}: {suspects[0]!r} counts as a class. If it means unlabelled, "
                f"set `missing: ['{suspects[0]}']` under `target`."
            )
        return sorted(classes, key=lambda name: (len(name) if name.isdigit() else np.inf, name))

    def tensor(self, classes: list[str]) -> torch.Tensor:
        index = {self._key(name): i for i, name in enumerate(classes)}
        if unseen := sorted(self._spellings(np.flatnonzero(self.known)).keys() - index.keys()):
            fate = "left out of the scores" if self.multilabel else "scored as errors"
            log.warning(
                f"{self.place}: {len(unseen)} classes that training does not see, such as "
                f"{unseen[0]!r}, are {fate}."
            )
        index |= {key: len(classes) + i for i, key in enumerate(unseen)}
        # The last entry, which code -1 selects, is that of the unlabelled nodes.
        if not self.multilabel:
            labels = [index[self._key(name)] for (name,) in self.sets]
            return torch.tensor([*labels, -1])[self.codes]
        hot = np.zeros((len(self.sets) + 1, len(index)), dtype=np.float32)
        hot[-1] = np.nan
        for code, names in enumerate(self.sets):
            hot[code, [index[self._key(name)] for name in names]] = 1
        return torch.from_numpy(hot[self.codes, : len(classes)])


def read_labels(
    table: Table, state: State, missing: list[str], memory: Memory
) -> Numbers | Classes:
    """The labels that `state` describes. A label separator found here is added to it."""
    names, multilabel = state["label"], state["task"] == "multilabel"
    place = f"{table[names[0]].source}, column {' + '.join(map(repr, names))}"
    if state["task"] == "regression":
        values = parse(table, names, NUMBERS, memory)[names[0]]
        too_large = np.abs(values) > np.finfo(np.float32).max
        table.refuse([table[names[0]]], too_large, "is too large for a 32-bit number.")
        return Numbers(place, values)
    blank = {"", *missing}
    if len(names) > 1:
        rows = _flagged(table, names, blank)
    else:
        cells = table.text(names[0])
        distinct = set(cells) - blank
        if multilabel and not state["separator"]:
            state["separator"] = likely_separator(distinct)
        mark = state["separator"] if multilabel else None
        split = {cell: split_list(cell, mark) for cell in distinct}
        rows = list(map(split.get, cells))
    return Classes(place, rows, multilabel, not state["case_sensitive"])


def _flagged(table: Table, names: list[str], blank: set[str]) -> list[tuple[str, ...] | None]:
    """Label sets from one yes-or-no column per class. A row of empty cells is unlabelled."""
    columns = []
    for name in names:
        cells = table.text(name)
        meaning = {c: -1 if c in blank else _FLAGS.get(plain_value(c), 2) for c in set(cells)}
        columns.append(np.array([meaning[cell] for cell in cells]))
        table.refuse([table[name]], columns[-1] == 2, "is not 1, 0, true, false, yes or no.")
    return [
        tuple(name for name, flag in zip(names, row, strict=True) if flag == 1)
        if max(row) >= 0
        else None
        for row in np.column_stack(columns).tolist()
    ]
