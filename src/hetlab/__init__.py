"""Node classification on heterogeneous and multi-relational graphs."""

from typing import TYPE_CHECKING

from hetlab.errors import HetlabError

if TYPE_CHECKING:
    from hetlab.api import TrainedRun, fit, load

__version__ = "0.4.0"
__all__ = ["HetlabError", "TrainedRun", "fit", "load"]


def __getattr__(name: str) -> object:
    """Import the API on first use: it brings in torch, which `hetlab --help` has no need of."""
    if name not in __all__:
        raise AttributeError(f"module 'hetlab' has no attribute {name!r}")
    import hetlab.api

    return getattr(hetlab.api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
