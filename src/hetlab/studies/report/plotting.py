"""What a report's figures share: sizes, fonts, legends and file formats."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from PIL import Image

from hetlab.studies.report.document import Picture

PAGE_WIDTH = 7.0
"""In inches: the text of a paper with two columns."""
MOST_PANELS_ACROSS = 4
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.4,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "errorbar.capsize": 0,
    "text.parse_math": False,  # A dollar in a user's name is a dollar.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}


@contextmanager
def paper_style() -> Iterator[None]:
    with matplotlib.style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def panels(count: int, height: float = 2.2, stacked: int = 1) -> tuple[Figure, list[Any]]:
    """`count` panels, each a column of `stacked` axes. Made without pyplot."""
    across = count if count <= MOST_PANELS_ACROSS else 3
    down = math.ceil(count / across)
    width = min(PAGE_WIDTH, PAGE_WIDTH / 2 * across + 0.7)
    figure = Figure(figsize=(width, height * down * stacked + 0.4), layout="constrained")
    grid = figure.subplots(down * stacked, across, squeeze=False)
    columns = [
        grid[k : k + stacked, x] for k in range(0, len(grid), stacked) for x in range(across)
    ]
    for spare in columns[count:]:
        for axes in spare:
            axes.remove()
    return figure, columns[:count]


def legend(figure: Any, handles: dict[str, Any]) -> None:
    """Below the panels, in as few even rows as fit."""
    if handles:
        inches = 0.34 + 0.065 * max(map(len, handles))
        fitting = max(1, int(figure.bbox.width / figure.dpi / inches))
        across = math.ceil(len(handles) / math.ceil(len(handles) / fitting))
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=across)


def picture(figure: Figure, name: str, title: str, caption: str) -> Picture:
    pdf, full, small = io.BytesIO(), io.BytesIO(), io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    figure.savefig(full, format="png", dpi=200, pil_kwargs={"compress_level": 0})
    image = Image.open(full).convert("RGB").quantize(256)  # A third of the bytes.
    image.save(small, "png", optimize=True, dpi=(200, 200))
    return Picture(name, title, caption, small.getvalue(), pdf.getvalue())
