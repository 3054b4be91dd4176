"""`hetlab init`: draft a graph.yaml for a folder of tables."""

import argparse
import codecs
import shlex
from collections.abc import Sequence
from pathlib import Path

from hetlab.errors import HetlabError


def encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(name) from None


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        "hetlab init", description="Draft a graph.yaml from CSV, TSV, Parquet and xlsx files."
    )
    parser.add_argument("folder", type=Path, help="the folder that holds the tables")
    parser.add_argument("--label", help="the column to predict, as COLUMN or TABLE.COLUMN")
    tasks = ["multiclass", "multilabel", "regression"]
    parser.add_argument("--task", choices=tasks, help="default: judged from the label")
    parser.add_argument("--out", type=Path, help="default: FOLDER/graph.yaml")
    parser.add_argument("--encoding", type=encoding, default="utf-8", help="of the text files")
    parser.add_argument("--decimal", choices=[".", ","], help="if the files leave it open")
    orders = ["day_first", "month_first", "year_first"]
    parser.add_argument("--date-order", choices=orders, help="if the files leave it open")
    given = parser.parse_args(arguments)
    out = given.out or given.folder / "graph.yaml"
    if out.exists():
        raise HetlabError(f"{out} exists, and is left as it is. Name another file with --out.")

    from hetlab.data.tables.draft import draft_spec
    from hetlab.data.tables.spec import Reading

    reading = Reading(encoding=given.encoding, decimal=given.decimal, date_order=given.date_order)
    draft = draft_spec(given.folder, given.label, given.task, reading, beside=out.parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("x", encoding="utf-8") as file:
        file.write(draft.text)
    print(f"Wrote {out}", *(f"  {line}" for line in draft.summary), sep="\n")
    for warning in draft.warnings:
        print(f"Warning: {warning}")
    print(f"Check it, then run: hetlab train dataset=tables {_override(out)}")


def _override(path: Path) -> str:
    """The path as a Hydra override, whose grammar needs quotes of its own inside the shell's."""
    text = str(path)
    if text.isascii() and shlex.quote(text) == text and not {"=", ","} & set(text):
        return f"dataset.path={text}"
    escaped = text.replace('"', '\\"')
    return shlex.quote(f'dataset.path="{escaped}"')
