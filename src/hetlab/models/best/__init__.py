"""`model=best`: unlike models side by side, blended on validation. See docs/best.md."""

from hetlab.models.best.ensemble import Best

__all__ = ["Best"]
