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
    from hetlab.studies.tuning.trials import Trial, Trials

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
    search = tuning.search
    fixed = f", holding {', '.join(tuning.fixed)} fixed" if tuning.fixed else ""
    with even_if_unread():
        print(f"Searching {', '.join(search.space)}{fixed}, in {search.folder}")
    try:
        for trial in search.until(total):
            if trial is search.record.best:
                tuning.write_winner(trial.settings)
            with even_if_unread():
                print(_line(trial, search.record, total))
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        raise
    record = search.record
    if record.best is None:
        raise HetlabError(f"No trial finished. The first failed with: {record.trials[0].reason}")
    command = tuning.write_winner(record.best.settings)
    if len(record.trials) < total:
        print(f"The space holds no more than these {len(record.trials)} trials.")
    _show_winner(record.best, record)
    print(f"Train it, and see its test scores, with:\n{command}")


def _line(trial: "Trial", record: "Trials", total: int) -> str:
    score = _score(trial, record)
    outcome = f"{score} ({trial.reason})" if trial.reason else f"validation {record.score} {score}"
    mark = ", the best so far" if trial is record.best else ""
    return f"trial {trial.number + 1}/{total}: {outcome}{mark}"


def _show_winner(best: "Trial", record: "Trials") -> None:
    from hetlab.cli.display import show_table

    shown = record.trials[0], best
    rows = [(name, *(_value(each.settings[name]) for each in shown)) for name in best.settings]
    rows.append((f"validation {record.score}", *(_score(each, record) for each in shown)))
    print(f"\nThe best of {len(record.trials)} trials is trial {best.number + 1}.")
    show_table(("setting", "before", "best"), rows)


def _score(trial: "Trial", record: "Trials") -> str:
    from hetlab.analysis.formatting import format_score

    return trial.state if trial.score is None else format_score(record.score, trial.score)


def _value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
