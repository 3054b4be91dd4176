"""What a report holds, before it has a format. All text in it is plain, and escaped on writing."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any


@dataclass(frozen=True)
class Text:
    text: str = ""
    bold: bool = False
    faint: bool = False


@dataclass(frozen=True)
class Heading:
    name: str
    group: str = ""
    """What it shares with its neighbours, for a row above."""


@dataclass
class Sheet:
    """A table as it is shown."""

    name: str
    title: str
    headings: list[Heading]
    rows: list[list[Text]]
    labels: int
    """How many columns on the left name the row."""
    notes: list[str] = field(default_factory=list)

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each with its number of columns; empty if one row of headings will do."""
        runs = [(name, len(list(same))) for name, same in groupby(h.group for h in self.headings)]
        return runs if any(name for name, _ in runs) else []

    @property
    def flat_headings(self) -> list[str]:
        return [f"{each.group} {each.name}".strip() for each in self.headings]

    def starts_block(self, row: int) -> bool:
        return self.labels > 1 and row > 0 and self.rows[row][0] != self.rows[row - 1][0]


@dataclass
class Tabulation:
    """One table of an experiment."""

    name: str
    sheets: list[Sheet]
    """Several, if one would be too wide."""
    records: list[dict[str, Any]]
    """The same figures for a program: one record for each cell and measure."""
    findings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    png: bytes
    pdf: bytes


@dataclass
class Section:
    """The report of one study."""

    name: str
    title: str
    notes: list[str] = field(default_factory=list)
    tabulations: list[Tabulation] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """On cells that are not done, and on anything left out."""

    @property
    def sheets(self) -> list[Sheet]:
        return [sheet for each in self.tabulations for sheet in each.sheets]

    @property
    def findings(self) -> list[str]:
        return [finding for each in self.tabulations for finding in each.findings]
