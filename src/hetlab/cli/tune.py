"""`hetlab tune`: search a model's settings on validation."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hetlab.cli import even_if_unread
from hetlab.cli.startup import import_libraries
from hetlab.cli.train import with_quoted_path
from hetlab.errors import HetlabError, require

if TYPE_CHECKING:
    from hetlab.studies.tuning.command import Tuning

_DEFAULT_TRIALS = "50"


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        "hetlab tune",
        description="Search a model's settings on validation. The same command resumes a search.",
        epilog="Example: hetlab tune model=hetgtan dataset=imdb trials=50 'space.hidden=[64,256]'",
    )
    parser.add_argument(
        "settings",
        nargs="*",
        metavar="KEY=VALUE",
        help=f"trials (in all; default: {_DEFAULT_TRIALS}), space.KEY (the values to try), or a "
        "setting of `hetlab train`, which is then held fixed",
    )
    parser.add_argument("--config-dir", type=Path, help="a folder with your own model and space")
    given = parser.parse_intermixed_args(arguments)
    own = {"trials": _DEFAULT_TRIALS, "hydra.run.dir": ""}
    overrides = []
    for setting in given.settings:
        key, _, value = setting.partition("=")
        if key in own:
            own[key] = value
        else:
            overrides.append(with_quoted_path(setting))
    trials, folder = own.values()
    require(trials.isdecimal() and int(trials) > 0, "trials", "a whole number from 1", trials)

    import_libraries()
    from hetlab.studies.tuning.command import Tuning

    tuning = Tuning(overrides, Path(folder).expanduser() if folder else None, given.config_dir)
    _search(tuning, int(trials))


def _search(tuning: "Tuning", total: int) -> None:
    from hetlab.analysis.formatting import format_score
    from hetlab.cli.display import show_table
    from hetlab.studies.tuning.trials import summary

    def score(trial: dict[str, Any]) -> str:
        return trial["state"] if trial["score"] is None else format_score(name, trial["score"])

    search, name = tuning.search, tuning.search.task.monitor
    fixed = f", holding {', '.join(tuning.fixed)} fixed" if tuning.fixed else ""
    with even_if_unread():
        print(f"Searching {', '.join(search.space)}{fixed}, in {search.folder}")
    try:
        for trial in map(summary, search.until(total)):
            value, reason = score(trial), trial["reason"]
            line = f"{value} ({reason})" if reason else f"validation {name} {value}"
            if (best := search.trials.best) and best.number == trial["number"]:
                tuning.write_winner(trial["settings"])
                line += ", the best so far"
            with even_if_unread():
                print(f"trial {trial['number'] + 1}/{total}: {line}")
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        raise
    trials = [summary(each) for each in search.trials.study.trials]
    if (best := search.trials.best) is None:
        raise HetlabError(f"No trial finished. The first failed with: {trials[0]['reason']}")
    shown = trials[0], trials[best.number]
    command = tuning.write_winner(shown[1]["settings"])
    if len(trials) < total:
        print(f"The space holds no more than these {len(trials)} trials.")
    rows = [(key, *(_value(each["settings"][key]) for each in shown)) for key in search.space]
    print(f"\nThe best of {len(trials)} trials is trial {best.number + 1}.")
    show_table(("setting", "before", "best"), [*rows, (f"validation {name}", *map(score, shown))])
    print(f"Train it, and see its test scores, with:\n{command}")


def _value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
