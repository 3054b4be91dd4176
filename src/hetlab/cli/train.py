"""`hetlab train`: Hydra's command line, sweeps included."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig

from hetlab.cli import discard_output
from hetlab.cli.startup import import_libraries
from hetlab.config.compose import CONF, expand_depth, explaining_mistakes, resolve
from hetlab.errors import HetlabError

_PATHS = ("dataset.path", "dataset.labels", "hydra.run.dir", "hydra.sweep.dir")


def main(arguments: Sequence[str]) -> None:
    arguments = expand_depth([with_quoted_path(each) for each in arguments])
    # Hydra takes no flag between two overrides.
    arguments.sort(key=lambda each: each not in ("-m", "--multirun"))
    sys.argv = ["hetlab train", *arguments]
    # Hydra then raises its errors in place of printing them, and they can be put more shortly.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with explaining_mistakes(arguments):
        hydra.main(str(CONF), "train", version_base="1.3")(_job)()


def with_quoted_path(argument: str) -> str:
    """Hydra's grammar refuses a path with an accent or brackets, and reads `2024` as a number."""
    key, _, value = argument.partition("=")
    hydras_own = re.search(r"""^['"]|,|\$\{|\\[ =()]|^(null)?$""", value)
    if key not in _PATHS or hydras_own:
        return argument
    return f"{key}={QuotedString(value, Quote.single).with_quotes()}"


def _job(config: DictConfig) -> None:
    job = HydraConfig.get()
    path = Path(job.runtime.output_dir)
    try:
        _train(resolve(config, job.overrides.task), path, sweep=job.mode == RunMode.MULTIRUN)
    except (HetlabError, OSError) as error:
        with suppress(OSError):
            path.rmdir()  # Hydra made it, and it is still empty unless training began.
        if job.mode != RunMode.MULTIRUN:
            sys.exit(f"Error: {error}")  # Hydra would put a line of its own before an exception.
        print(f"Error in job {job.job.num}: {error}", file=sys.stderr)
        raise HetlabError("Not every job of the sweep finished; see above.") from error


@contextmanager
def even_if_unread() -> Iterator[None]:
    """Training goes on when the reader of its output leaves, as `head` does."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        discard_output()


def _train(settings: dict[str, Any], path: Path, sweep: bool) -> None:
    import_libraries()
    from hetlab.analysis.report import report_after_training
    from hetlab.cli.display import show_result, show_seed
    from hetlab.config.build import build_run
    from hetlab.training.folder import RunFolder

    run, folder = build_run(settings), RunFolder(path)
    try:
        result = run.train(folder, on_seed=even_if_unread()(show_seed))
    except KeyboardInterrupt:
        message = f"Interrupted. Finished seeds and the best checkpoint so far are in {path}"
        print(message, file=sys.stderr)
        raise
    with even_if_unread():
        show_result(result, path)
    if not (sweep and settings["report"] == "auto"):
        report_after_training(folder, run.data.graph, settings["report"])
    if folder.report.exists():
        with even_if_unread():
            print(f"Report: {folder.report}")
