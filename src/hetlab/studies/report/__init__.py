"""`hetlab report`: the tables and figures of studies. Only embedding maps import torch."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hetlab.analysis.style import data_address, write_page
from hetlab.files import atomic_path, inert
from hetlab.studies.report import latex
from hetlab.studies.report.document import Section
from hetlab.studies.report.finding import find_studies
from hetlab.studies.report.markdown import markdown
from hetlab.studies.report.results import RunOpener
from hetlab.studies.report.sections import file_names, section_of


@dataclass(frozen=True)
class Report:
    folder: Path
    sections: list[Section]

    @property
    def page(self) -> Path:
        return self.folder / "report.html"

    def log_to_wandb(self, settings: dict[str, Any]) -> None:
        """A run for each study, with its tables, figures and findings."""
        import wandb

        from hetlab.training.wandb_runs import start_run

        for section in self.sections:
            name, notes = section.name, " ".join(section.findings)
            labels = {"name": f"{name}-report", "group": name, "job_type": "report", "notes": notes}
            tables = {each.name: _rows(each.records) for each in section.tabulations}
            images = {each.name: self.folder / f"{each.name}.png" for each in section.pictures}
            with start_run(settings, self.folder, [f"study:{name}"], labels, is_first=False) as run:
                run.log(
                    {key: wandb.Table(rows[0], rows[1:]) for key, rows in tables.items()}
                    | {key: wandb.Image(str(path)) for key, path in images.items()}
                )


def write_report(folder: Path, out: Path, open_run: RunOpener) -> Report:
    """`folder` is that of a study, of several, of a sweep or of a run."""
    namer = file_names()
    sections = [section_of(results, namer, open_run) for results in find_studies(folder)]
    report = Report(out, sections)
    texts = {"report.md": markdown(sections), "report.tex": latex.document(sections)}
    files: dict[str, bytes] = {}
    for section in sections:
        texts |= {f"{sheet.name}.tex": latex.table(sheet) for sheet in section.sheets}
        texts |= {f"{each.name}.csv": _csv(each.records) for each in section.tabulations}
        for picture in section.pictures:
            files |= {f"{picture.name}.png": picture.png, f"{picture.name}.pdf": picture.pdf}
    for name, content in (files | {name: text.encode() for name, text in texts.items()}).items():
        with atomic_path(report.folder / name) as scratch:
            scratch.write_bytes(content)
    title = sections[0].title if len(sections) == 1 else folder.resolve().name
    values = {"title": title, "sections": sections, "address": data_address}
    write_page("studies/report/report.html", values, report.page)
    return report


def _rows(records: list[dict[str, Any]]) -> list[list[Any]]:
    """The header first. A column holds numbers or text, never both, as W&B requires."""

    def column(values: list[Any]) -> list[Any]:
        if {type(x) for x in values} <= {int, float, type(None)}:
            return [float(f"{x:.8g}") if isinstance(x, float) else x for x in values]
        return [x if x is None or isinstance(x, str) else json.dumps(x) for x in values]

    header = list(records[0]) if records else []
    columns = [column([record[name] for record in records]) for name in header]
    return [header, *map(list, zip(*columns, strict=True))]


def _csv(records: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    rows = (("" if cell is None else str(cell) for cell in row) for row in _rows(records))
    csv.writer(text).writerows(map(inert, rows))
    return text.getvalue()
