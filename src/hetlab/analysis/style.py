"""The look that all reports share. Imports no torch."""

import base64
from pathlib import Path
from typing import Any

from hetlab import __version__
from hetlab.analysis.formatting import format_score
from hetlab.files import atomic_path

# Okabe and Ito's colours, which colour-blind readers can tell apart, then grey for the rest.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#222222", "#bbbbbb")


def data_address(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def write_page(template: str, values: dict[str, Any], path: Path) -> None:
    """One HTML file, with no script and nothing to fetch. `template` is a path in the package."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("hetlab", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(score=format_score, colours=COLOURS, version=__version__)
    templates.filters["count"] = "{:,}".format
    with atomic_path(path) as scratch:
        scratch.write_text(templates.get_template(template).render(values), "utf-8")
