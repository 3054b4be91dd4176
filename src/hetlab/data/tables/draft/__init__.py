"""Drafting a graph.yaml from a folder of tables: survey them, link them, write it down."""

from pathlib import Path

from hetlab.data.tables.draft.layout import lay_out
from hetlab.data.tables.draft.leaks import find_leaks
from hetlab.data.tables.draft.survey import survey_folder
from hetlab.data.tables.draft.writing import Draft, Writer
from hetlab.data.tables.spec import Reading
from hetlab.data.tables.table import database


def draft_spec(
    folder: Path,
    label: str | None,
    task: str | None = None,
    reading: Reading | None = None,
    beside: Path | None = None,
) -> Draft:
    """A commented graph.yaml for the tables in `folder`, with paths relative to `beside`."""
    reading = reading or Reading()
    with database() as db:
        layout = lay_out(survey_folder(db, folder, reading, label), task)
        find_leaks(layout)
        return Writer(layout, beside or folder).write(reading)
