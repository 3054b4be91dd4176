"""Columns that alone nearly give the label away."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from hetlab.data.tables.draft.layout import Layout, in_key_order
from hetlab.data.tables.draft.survey import sample
from hetlab.data.tables.nodes import left_join
from hetlab.data.tables.table import Table
from hetlab.data.tables.values import DATES, NUMBERS, likely_separator, readings, split_list

_SUSPICIOUS = 0.95
"""The correlation of prediction and label, on held-out rows, from which a column is flagged."""
_PROMISING = 0.5
_SAMPLE_ROWS = 10_000
_FOLDS = 3
_MOST_LABELS = 50
_LEAST_MEMBERS = 10
_LEAST_SHARE = 0.02
"""A class must be this large to count: a rare one can match a category by chance."""


def find_leaks(layout: Layout) -> None:
    """Fit a decision tree to each column of the target type alone.

    Each class is judged by itself, since a leak often reveals only one: a cancellation date is
    filled in for exactly those who cancelled.
    """
    target, label = layout.target, layout.label
    table = target.survey.table
    for survey, link in target.joins:
        table = left_join(table, target.survey.key, survey.table, in_key_order(link, target.survey))
    table = table.where(f"{table[label].sql} IS NOT NULL")
    table = sample(table, len(table), _SAMPLE_ROWS)
    regression = layout.task == "regression"
    labels = _numbers(table, label, "numeric") if regression else np.array(table.text(label))
    known = ~np.isnan(labels) if regression else np.ones(len(labels), bool)
    if known.sum() < 2 * _LEAST_MEMBERS:
        return
    kinds = {name: facts.kind for name, facts in target.columns.items() if facts.kind}
    kinds |= {end.columns[0]: "categorical" for end in target.ends if len(end.columns) == 1}
    questions = [labels[known], *(_each_label(labels) if layout.task == "multilabel" else ())]
    judge = _reveals_number if regression else _reveals_class
    for name, narrow in table.narrowed(list(kinds)):
        plain = kinds[name] == "numeric" and target.columns[name].plain_numbers
        values = _numbers(narrow, name, kinds[name], plain)[known]
        if evidence := next(filter(None, (judge(values, each) for each in questions)), None):
            layout.leaks[name] = evidence


def _each_label(cells: np.ndarray) -> list[np.ndarray]:
    """For each common label in the lists, its name in the rows that have it, and else nothing."""
    separator = likely_separator(set(cells))
    lists = [set(split_list(cell, separator)) for cell in cells]
    common = Counter(name for names in lists for name in names).most_common(_MOST_LABELS)
    return [np.array([name if name in names else "" for names in lists]) for name, _ in common]


def _numbers(table: Table, name: str, kind: str, plain: bool = False) -> np.ndarray:
    """A column as ranks, which is all that a tree sees. Missing values are NaN."""
    if plain:
        (values,) = table.fetch(f"coalesce({table[name].sql}, 'NaN')::DOUBLE")
    elif kind in ("numeric", "datetime"):
        found = readings(table, table[name], NUMBERS if kind == "numeric" else DATES)
        values = min(found.values(), key=np.ma.count_masked).filled(np.nan)
    else:
        cells = np.array(table.text(name), dtype=object)
        return np.where(cells == "", np.nan, np.unique(cells, return_inverse=True)[1])
    return np.where(np.isnan(values), np.nan, np.searchsorted(np.sort(values), values))


def _worth_a_tree(values: np.ndarray, answers: Iterable[np.ndarray]) -> bool:
    """Where a column gives an answer away, rows that it sorts together have like answers."""
    order = np.argsort(values, kind="stable")
    return any(_correlation(each[order[1:]], each[order[:-1]]) > _PROMISING for each in answers)


def _held_out_predictions(values: np.ndarray, labels: np.ndarray, regression: bool) -> np.ndarray:
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    kind = DecisionTreeRegressor if regression else DecisionTreeClassifier
    tree = kind(min_samples_leaf=2, max_leaf_nodes=256, random_state=0)
    folds = PredefinedSplit(np.random.default_rng(0).permutation(len(labels)) % _FOLDS)
    return cross_val_predict(tree, np.nan_to_num(values, nan=-1)[:, None], labels, cv=folds)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else 0.0


def _reveals_number(values: np.ndarray, labels: np.ndarray) -> str | None:
    if not _worth_a_tree(values, [labels]):
        return None
    agreement = _correlation(_held_out_predictions(values, labels, True), labels)
    if agreement**2 < _SUSPICIOUS:
        return None
    return f"alone, it explains {agreement**2:.1%} of the variance in the label's rank"


def _reveals_class(values: np.ndarray, labels: np.ndarray) -> str | None:
    names, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    large = sizes >= max(_LEAST_MEMBERS, _LEAST_SHARE * len(labels))
    codes = np.where(large[codes], codes, -1)
    judged = np.flatnonzero(large & (names != ""))
    if not _worth_a_tree(values, (codes == c for c in judged)):
        return None
    predictions = _held_out_predictions(values, codes, False)
    agreement = {c: _correlation(predictions == c, codes == c) for c in judged}
    best = max(agreement, key=agreement.__getitem__)
    if agreement[best] < _SUSPICIOUS:
        return None
    right = np.mean((predictions == best) == (codes == best))
    return f"alone, it tells {str(names[best])!r} from the rest in {right:.1%} of rows"
