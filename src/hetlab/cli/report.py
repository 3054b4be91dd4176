"""`hetlab report`: tables and figures from trained runs."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import hetlab
from hetlab.cli import even_if_unread
from hetlab.cli.predict import add_device
from hetlab.errors import require

if TYPE_CHECKING:
    from hetlab.studies.report import Report

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        "hetlab report", description="Write tables and figures as HTML, Markdown, LaTeX and CSV."
    )
    parser.add_argument("folder", type=Path, help="a study, a folder of studies, a sweep or a run")
    parser.add_argument("--out", type=Path, help="the folder to write to; default: FOLDER/report")
    parser.add_argument(
        "logger", nargs="*", metavar="logger=wandb", help="also log to W&B, as in `hetlab train`"
    )
    add_device(parser)
    given = parser.parse_intermixed_args(arguments)
    for setting in given.logger:
        holds = setting.startswith(("logger=", "logger."))
        require(holds, "What follows the folder", "logger=wandb or a setting of it", setting)

    logger = None
    if given.logger:
        from hetlab.config.compose import compose

        logger = compose(given.logger)["logger"]
    show_report(report_on(given.folder, given.out, logger, given.device))


def report_after_sweep(folder: Path, logger: dict[str, Any]) -> None:
    """The runs are complete before this starts, and no failure here makes them failed ones."""
    try:
        report = report_on(folder, None, logger)
    except Exception as error:
        log.warning(f"The study is saved, but its report failed: {type(error).__name__}: {error}")
        return
    with even_if_unread():
        show_report(report)


def report_on(
    folder: Path, out: Path | None, logger: dict[str, Any] | None, device: Any = None
) -> "Report":
    """`logger` has the settings of that group."""
    from hetlab.settings import in_folder
    from hetlab.studies.report import write_report

    report = write_report(
        folder, out or folder / "report", lambda run: hetlab.load(run, device=device).on()
    )
    if logger:
        from hetlab.training.tracking import wandb_settings

        if settings := wandb_settings(in_folder(logger, out or folder)):
            report.log_to_wandb(settings)
    return report


def show_report(report: "Report") -> None:
    """Each study's first table, and what the study found."""
    from hetlab.cli.display import show_table

    for section in report.sections:
        print(f"\n{section.title}")
        sheets = section.tabulations[0].sheets if section.tabulations else []
        for sheet in sheets:
            headings = [f"{each.group}\n{each.name}".strip() for each in sheet.headings]
            rows = [[cell.text + "*" * cell.bold for cell in row] for row in sheet.rows]
            print(f"\n{sheet.title}")
            show_table(headings, rows)
        if notes := dict.fromkeys(note for sheet in sheets for note in sheet.notes):
            print(fill(" ".join(notes).replace("Bold:", "Starred:"), 100))
        for line in (*section.remarks, *section.findings):
            print(f"\n{line}")
    print(f"\nReport: {report.page}")
