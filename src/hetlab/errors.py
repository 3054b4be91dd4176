"""Errors that the user can fix. The command prints them without a traceback."""

import difflib
from collections.abc import Iterable


class HetlabError(Exception):
    """A mistake in the user's settings, files or environment."""


class NoSuchCombination(HetlabError):
    """Settings that are each valid, but not together. A sweep skips them."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> HetlabError:
    """The error for a name that is not among the valid ones, with the nearest of them."""
    choices = list(choices)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return HetlabError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def require(holds: bool, parameter: str, rule: str, value: object) -> None:
    """Refuse a value, naming the parameter and the rule that it breaks."""
    if not holds:
        raise HetlabError(f"{parameter} must be {rule}, not {value!r}.")
