"""How models, data sets, axes and measures are written and drawn."""

import zlib
from typing import Any

from hetlab.analysis.formatting import IN_TARGET_UNITS, format_number, format_score
from hetlab.analysis.style import COLOURS
from hetlab.settings import LOWER_IS_BETTER
from hetlab.studies.record import Axes

RELATIONS, LABEL_FRACTION = "dataset.relations", "dataset.label_fraction"
COSTS = ("epoch_ms", "peak_memory_mib", "peak_device_memory_mib", "parameters")

_BLUE, _ORANGE, _GREEN, _PINK, _SKY, _RED, _BLACK, _GREY = COLOURS
# Paul Tol's muted colours extend them. Models that come close in colour differ in their markers.
_INDIGO, _WINE, _OLIVE, _TEAL, _PURPLE = "#332288", "#882255", "#999933", "#44aa99", "#aa4499"
_MODELS = {
    "best": ("best", _BLACK, "*"),
    "hetgtan": ("HetGTAN", _RED, "o"),
    "hetgtcn": ("HetGTCN", _BLUE, "s"),
    "hetgat": ("HetGAT", _ORANGE, "^"),
    "hetgcn": ("HetGCN", _SKY, "v"),
    "emrgnn": ("EMR-GNN", _INDIGO, "o"),
    "rgcn": ("R-GCN", _GREEN, "D"),
    "ergcn": ("e-RGCN", _TEAL, "<"),
    "han": ("HAN", _PINK, "P"),
    "magnn": ("MAGNN", _PURPLE, "*"),
    "gtn": ("GTN", _TEAL, "p"),
    "hgt": ("HGT", _BLACK, "X"),
    "simplehgn": ("Simple-HGN", _OLIVE, "d"),
    "dmgi": ("DMGI", _INDIGO, "<"),
    "gcn": ("GCN", "#777777", "h"),
    "gat": ("GAT", _WINE, ">"),
    "sehgnn": ("SeHGNN", _WINE, "s"),
    "mlp": ("MLP", _GREY, "o"),
}
_DATASETS = {name: name.upper() for name in ("acm", "imdb", "dblp", "aifb", "mutag", "bgs")}
_DATASETS |= {f"hgb_{name}": f"{name.upper()} (HGB)" for name in ("acm", "imdb", "dblp")}
_AXES = {"dataset": "data set", RELATIONS: "relations", LABEL_FRACTION: "training labels"}
_MEASURES = {
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "macro_recall": "macro recall",
    "calibration_error": "calibration error",
    "roc_auc": "ROC-AUC",
    "average_precision": "average precision",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
    "epoch_ms": "time per epoch",
    "peak_memory_mib": "peak memory",
    "peak_device_memory_mib": "peak GPU memory",
}
_UNITS = {
    "epoch_ms": "ms",
    "peak_memory_mib": "MiB",
    "peak_device_memory_mib": "MiB",
    "parameters": "",
    "silhouette": "",
}


def style(model: str) -> dict[str, str]:
    """The same in every figure of every report."""
    if model in _MODELS:
        return {"color": _MODELS[model][1], "marker": _MODELS[model][2]}
    number = zlib.crc32(model.encode())
    return {"color": COLOURS[number % 7], "marker": "1234+x"[number % 6]}


def axis_name(axis: str) -> str:
    return _AXES.get(axis, axis)


def value_name(axis: str, value: Any) -> str:
    if value is None:
        return "all" if axis == RELATIONS else "–"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if axis == LABEL_FRACTION:
        return f"{100 * value:g}%"
    text = str(value)
    if axis == "model" and text in _MODELS:
        return _MODELS[text][0]
    return _DATASETS.get(text, text) if axis == "dataset" else text


def place_name(axes: Axes) -> str:
    """As in "HetGTAN, ACM, depth 5"."""
    return ", ".join(
        ("" if axis in ("model", "dataset") else f"{axis_name(axis)} ") + value_name(axis, value)
        for axis, value in axes.items()
    )


def measure_name(measure: str) -> str:
    return _MEASURES.get(measure, measure)


def unit(measure: str) -> str:
    return "" if measure in IN_TARGET_UNITS else _UNITS.get(measure, "%")


def with_unit(measure: str) -> str:
    return measure_name(measure) + (f" ({unit(measure)})" if unit(measure) else "")


def scale(measure: str) -> float:
    """From result.json's value to that of a table."""
    return 100 if unit(measure) == "%" else 1


def lower_is_better(measure: str) -> bool:
    return measure in (*LOWER_IS_BETTER, *COSTS)


def format_measure(measure: str, value: float) -> str:
    if measure in COSTS:
        return f"{value:,.1f}" if measure == "epoch_ms" and value < 1000 else f"{value:,.0f}"
    if measure in IN_TARGET_UNITS:
        return format_number(value)
    return f"{value:.3f}" if measure == "silhouette" else format_score(measure, value)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
