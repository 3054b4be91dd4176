"""The report as LaTeX: a file for each table, and a document that holds them all."""

import re

from hetlab.studies.report.document import Picture, Section, Sheet, Text

_ROWS_ON_A_PAGE = 40
_COMMANDS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # At the start of a row, these would be read as arguments of the line break before it.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "²": r"$^2$",
    "–": "--",
}
_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,margin=2cm]{geometry}
\usepackage{booktabs,graphicx,iftex,longtable}
\ifPDFTeX\usepackage[T1]{fontenc}\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}\fi
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}"""


def document(sections: list[Section]) -> str:
    blocks = []
    for section in sections:
        blocks.append(rf"\section*{{{escaped(section.title)}}}")
        blocks += map(escaped, [*section.findings, *section.notes, *section.remarks])
        blocks += map(table, section.sheets)
        blocks += [*map(_figure, section.pictures), r"\clearpage"]
    body = "\n\n".join(blocks)
    # pdfLaTeX stops at a character that it has no font for. It prints its number instead.
    fallbacks = [
        rf"\ifPDFTeX\ifcsname u8:\detokenize{{{sign}}}\endcsname\else"
        rf"\DeclareUnicodeCharacter{{{ord(sign):04X}}}{{[U+{ord(sign):04X}]}}\fi\fi"
        for sign in sorted({sign for sign in body if not sign.isascii()})
    ]
    return "\n".join([_PREAMBLE, *fallbacks, r"\begin{document}", body, "\\end{document}\n"])


def table(sheet: Sheet) -> str:
    """Needs booktabs and graphicx and, if it is longer than a page, longtable."""
    alignment = "l" * sheet.labels + "r" * (len(sheet.headings) - sheet.labels)
    caption = escaped(" ".join([f"{sheet.title}.", *sheet.notes]))
    caption = rf"\caption{{{caption}}}\label{{tab:{sheet.name}}}"
    head = [r"\toprule", *_group_rows(sheet), _row([Text(x.name) for x in sheet.headings])]
    body = [
        r"\addlinespace " * sheet.starts_block(k) + _row(row) for k, row in enumerate(sheet.rows)
    ]
    if len(sheet.rows) > _ROWS_ON_A_PAGE:
        opening = [rf"{{\footnotesize\begin{{longtable}}{{{alignment}}}", caption + r"\\"]
        head = [*head, r"\midrule\endfirsthead", *head, r"\midrule\endhead"]
        return "\n".join([*opening, *head, *body, r"\bottomrule", "\\end{longtable}}\n"])
    opening = [
        r"\begin{table}[!htbp]",
        r"\centering",
        caption + r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
    ]
    closing = [r"\bottomrule", r"\end{tabular}}", "\\end{table}\n"]
    return "\n".join([*opening, *head, r"\midrule", *body, *closing])


def _group_rows(sheet: Sheet) -> list[str]:
    cells, rules, first = [], [], 1
    for name, width in sheet.groups:
        cells.append(rf"\multicolumn{{{width}}}{{c}}{{{escaped(name)}}}")
        rules += [rf"\cmidrule(lr){{{first}-{first + width - 1}}}"] * bool(name)
        first += width
    return [" & ".join(cells) + r" \\", "".join(rules)] if cells else []


def _row(cells: list[Text]) -> str:
    texts = (rf"\textbf{{{escaped(x.text)}}}" if x.bold else escaped(x.text) for x in cells)
    return " & ".join(texts) + r" \\"


def _figure(picture: Picture) -> str:
    size = r"width=\linewidth,height=0.4\textheight,keepaspectratio"
    caption = escaped(f"{picture.title}. {picture.caption}")
    lines = [
        r"\begin{figure}[!htbp]",
        r"\centering",
        rf"\includegraphics[{size}]{{{picture.name}.pdf}}",
        rf"\caption{{{caption}}}\label{{fig:{picture.name}}}",
        r"\end{figure}",
    ]
    return "\n".join(lines)


def escaped(text: str) -> str:
    printable = "".join(sign for sign in " ".join(text.split()) if sign.isprintable())
    parted = re.split(r"(?<=-)(?=-)", printable)  # Two hyphens would become a dash.
    return "{}".join("".join(_COMMANDS.get(sign, sign) for sign in part) for part in parted)
