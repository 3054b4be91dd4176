"""`hetlab train`: Hydra's command line, sweeps included."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from hetlab.config.compose import CONF, expand_depth, explaining_mistakes, resolve
from hetlab.errors import HetlabError


def main(arguments: Sequence[str]) -> None:
    arguments = expand_depth(arguments)
    sys.argv = ["hetlab train", *arguments]
    # Hydra then raises its errors in place of printing them, and they can be put more shortly.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with explaining_mistakes(arguments):
        hydra.main(str(CONF), "train", version_base="1.3")(_job)()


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


def _train(settings: dict, path: Path, sweep: bool) -> None:
    from hetlab.analysis.report import report_after_training
    from hetlab.cli.display import show_result, show_seed
    from hetlab.config.build import build_run
    from hetlab.training.folder import RunFolder

    run, folder = build_run(settings), RunFolder(path)
    try:
        result = run.train(folder, on_seed=show_seed)
    except KeyboardInterrupt:
        message = f"Interrupted. Finished seeds and the best checkpoint so far are in {path}"
        print(message, file=sys.stderr)
        raise
    show_result(result, path)
    if not (sweep and settings["report"] == "auto"):
        report_after_training(folder, run.data.graph, settings["report"])
    if folder.report.exists():
        print(f"Report: {folder.report}")
