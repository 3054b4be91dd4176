"""Studies written by hand, and what their reports say."""

import csv
import json

from markdown_it import MarkdownIt

from hetlab.studies.record import Cell, Study


def cell(folder, axes, scores=(), measure="macro_f1", val=None, weights=None, **fields):
    """Writes a run with a seed for each of the test `scores`."""
    run = folder / f"run_{len(list(folder.glob('run_*')))}"
    run.mkdir(parents=True)
    seeds = [
        {"seed": seed, "epochs": 10, "val": {measure: on_val}, "test": {measure: on_test}}
        | {"fit_seconds": 0.5, "parameters": 1234, "relation_weights": weights or {}}
        for seed, (on_val, on_test) in enumerate(zip(val or scores, scores, strict=True))
    ]
    if seeds:
        (run / "result.json").write_text(json.dumps({"format_version": 1, "runs": seeds}))
    return Cell(axes, run.name, **{"seeds": list(range(len(seeds))), "status": "done"} | fields)


def study(folder, cells, *tables, name="s", title="A study", **fields):
    Study(name, title, list(tables), cells=cells, **fields).save(folder)
    return folder


def records(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def markdown_tokens(folder):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return parser.parse((folder / "report" / "report.md").read_text("utf-8"))


def markdown_tables(folder):
    """Each as rows of the text that a reader sees, with stars around what is bold."""
    tables, inside = [], False
    for token in markdown_tokens(folder):
        if token.type in ("table_open", "table_close"):
            inside = token.type == "table_open"
            tables += [[]] * inside
        elif token.type == "tr_open":
            tables[-1].append([])
        elif token.type == "inline" and inside:
            parts = ("*" if "strong" in x.type else x.content for x in token.children)
            tables[-1][-1].append("".join(parts))
    return tables
