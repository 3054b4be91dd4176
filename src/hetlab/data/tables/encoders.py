"""Columns as features for a neural network.

`fit` returns plain data that can be stored as JSON; `apply` encodes each row from that alone.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

State = dict[str, Any]

MAX_CATEGORIES = 2000
MAX_WORDS = 5000
_IQR_OF_NORMAL = 1.349
_DAY = 86400
_CYCLES = (365.2425 * _DAY, 7 * _DAY, _DAY)
# Chinese and Japanese put no spaces between words, so each of their characters is a token.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


def plain_value(cell: str, fold_case: bool = True) -> str:
    """A category without the differences of spacing, letter case and 1 against 1.0."""
    cell = " ".join(unicodedata.normalize("NFKC", cell).split())
    if number := re.fullmatch(r"(-?\d+)[.,](\d+)", cell):
        return number[1] if number[2] == "0" else f"{number[1]}.{number[2]}"
    return cell.casefold() if fold_case else cell


def fit_numbers(values: np.ndarray) -> State:
    known = np.sort(values[~np.isnan(values)])
    low, centre, high = np.quantile(known, [0.25, 0.5, 0.75]) if len(known) else (0.0, 0.0, 0.0)
    scale = (high - low) / _IQR_OF_NORMAL
    if not scale and len(off_centre := known[known != centre]):
        scale = np.median(np.abs(off_centre - centre))
    return {"centre": float(centre), "scale": float(scale), "gaps": len(known) < len(values)}


def apply_numbers(values: np.ndarray, state: State) -> np.ndarray:
    """asinh is linear near the median and logarithmic in the tails, so no outlier dominates.

    A column that was constant stays zero: the model has learnt nothing about its changes.
    """
    standard = (values - state["centre"]) / (state["scale"] or np.inf)
    scaled = np.nan_to_num(np.arcsinh(standard).clip(-10, 10))
    return np.column_stack([scaled, np.isnan(values)] if state["gaps"] else [scaled])


def fit_dates(seconds: np.ndarray) -> State:
    known = seconds[~np.isnan(seconds)]
    cycles = [cycle for cycle in _CYCLES if len(known) and np.ptp(known % cycle) > 0]
    return {**fit_numbers(seconds), "cycles": cycles}


def apply_dates(seconds: np.ndarray, state: State) -> np.ndarray:
    """The time itself, and its place in the year, the week and the day."""
    angles = 2 * np.pi * (seconds[:, None] / np.array(state["cycles"]) % 1)
    waves = np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))
    return np.hstack([apply_numbers(seconds, state), waves])


def _most_common(counts: Counter[str], least: int, limit: int) -> list[str]:
    ranked = sorted(counts, key=lambda value: (-counts[value], value))
    return sorted(value for value in ranked[:limit] if counts[value] >= least)


def _least_count(rows: int) -> int:
    """A value seen once only identifies its row, but in a small table every value may matter."""
    return 2 if rows >= 100 else 1


def fit_categories(cells: Sequence[str]) -> State:
    counts: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        counts[plain_value(cell)] += count
    values = _most_common(counts, _least_count(len(cells)), MAX_CATEGORIES)
    return {"values": values, "rare": len(values) < len(counts)}


def apply_categories(cells: Sequence[str], state: State) -> sp.csr_array:
    """One-hot. Rare and unseen values share a slot, if training had rare ones to teach it."""
    slots = {value: slot for slot, value in enumerate(state["values"])}
    slot_of = {cell: slots.get(plain_value(cell), len(slots)) for cell in set(cells)}
    rows = len(cells)
    hot = (np.ones(rows), np.fromiter(map(slot_of.get, cells), int, rows), np.arange(rows + 1))
    return sp.csr_array(hot, shape=(rows, len(slots) + 1))[:, : len(slots) + state["rare"]]


def _words(cell: str) -> list[str]:
    return _TOKEN.findall(unicodedata.normalize("NFKC", cell).casefold())


def fit_text(cells: Sequence[str]) -> State:
    counts = Counter(word for cell in cells for word in set(_words(cell)))
    words = _most_common(counts, _least_count(len(cells)), MAX_WORDS) or [""]
    idf = np.log((1 + len(cells)) / (1 + np.array([counts[word] for word in words]))) + 1
    return {"words": words, "idf": idf.tolist()}


def apply_text(cells: Sequence[str], state: State) -> sp.csr_array:
    """TF-IDF with logarithmic counts, each row of length 1."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    if not len(cells):
        return sp.csr_array((0, len(state["words"])))
    vectorizer = TfidfVectorizer(analyzer=_words, vocabulary=state["words"], sublinear_tf=True)
    vectorizer.idf_ = np.array(state["idf"])
    return sp.csr_array(vectorizer.transform(cells))


class Encoder(NamedTuple):
    fit: Callable[[Any], State]
    apply: Callable[[Any, State], Any]


ENCODERS = {
    "numeric": Encoder(fit_numbers, apply_numbers),
    "categorical": Encoder(fit_categories, apply_categories),
    "text": Encoder(fit_text, apply_text),
    "datetime": Encoder(fit_dates, apply_dates),
}
