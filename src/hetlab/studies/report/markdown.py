"""The report as Markdown, in GitHub's dialect."""

import re

from hetlab.studies.report.document import Section, Sheet, Text

# An underscore within a word is no markup. An address would become a link.
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= )")


def markdown(sections: list[Section]) -> str:
    blocks = []
    for section in sections:
        blocks.append(f"# {_escaped(section.title)}")
        blocks += map(_escaped, [*section.findings, *section.notes])
        for sheet in section.sheets:
            notes = _escaped(" ".join(sheet.notes))
            blocks += [f"## {_escaped(sheet.title)}", _table(sheet), notes]
        for picture in section.pictures:
            title = _escaped(picture.title)
            blocks += [f"## {title}", f"![{title}]({picture.name}.png)", _escaped(picture.caption)]
        if section.remarks:
            blocks += ["## Remarks", "\n".join(f"- {_escaped(x)}" for x in section.remarks)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(sheet: Sheet) -> str:
    rule = ["---" if k < sheet.labels else "--:" for k in range(len(sheet.headings))]
    rows = [map(_escaped, sheet.flat_headings), rule, *(map(_cell, row) for row in sheet.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: Text) -> str:
    return f"**{_escaped(cell.text)}**" if cell.bold else _escaped(cell.text)


def _escaped(text: str) -> str:
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", " ".join(text.split())))
