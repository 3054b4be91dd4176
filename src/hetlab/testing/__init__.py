"""The conformance suite: what every model must do, hetlab's or yours. See docs/extending.md."""

from hetlab.testing.candidate import Candidate
from hetlab.testing.checks import CHECKS, ConformanceError

__all__ = ["CHECKS", "Candidate", "ConformanceError"]
