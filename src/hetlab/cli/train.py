"""`hetlab train`: Hydra's command line, sweeps included."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig

from hetlab.cli import even_if_unread
from hetlab.cli.startup import import_libraries
from hetlab.config.compose import CONF, expand_depth, explaining_mistakes, resolve
from hetlab.errors import HetlabError

if TYPE_CHECKING:
    from hetlab.training.cluster import Place
    from hetlab.training.run import Run

_PATHS = ("dataset.path", "dataset.labels", "hydra.run.dir", "hydra.sweep.dir", "study.root")
_SWEEPING = ("-m", "--multirun", "hydra.mode=MULTIRUN")
_SHOWING = {"-h", "--help", "--hydra-help", "--version", "-c", "--cfg", "-i", "--info"}


def main(arguments: Sequence[str]) -> None:
    arguments = expand_depth([with_quoted_path(each) for each in arguments])
    # Hydra then raises its errors in place of printing them, and they can be put more shortly.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    single = [each for each in arguments if each not in _SWEEPING]
    sweeps = single != arguments or any(re.match(r"\+*experiment=", x) for x in arguments)
    if sweeps and not _SHOWING & {each.partition("=")[0] for each in arguments}:
        _sweep(single)
        return
    sys.argv = ["hetlab train", *single]
    with explaining_mistakes(arguments):
        hydra.main(str(CONF), "train", version_base="1.3")(_job)()


def _sweep(arguments: Sequence[str]) -> None:
    from hetlab.cli.sweep import run_sweep

    parser = argparse.ArgumentParser("hetlab train -m", add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", type=lambda text: Path(text).absolute())
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_intermixed_args(arguments)
    if options.config_name:
        raise HetlabError("--config-name is for one run. Give a sweep its settings as key=value.")
    if options.config_dir and not options.config_dir.is_dir():
        raise HetlabError(f"--config-dir must be a folder, not {options.config_dir}.")
    run_sweep(options.overrides, options.config_dir)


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
        settings = resolve(config, job.overrides.task)
        if settings["resume"] and not any("hydra.run.dir=" in each for each in job.overrides.hydra):
            raise HetlabError("resume=true needs the run's folder: add hydra.run.dir=DIR.")
        _train(settings, path)
    except (HetlabError, OSError) as error:
        _remove_if_empty(path)
        sys.exit(f"Error: {error}")  # Hydra would put a line of its own before an exception.


def _train(settings: dict[str, Any], path: Path) -> None:
    import_libraries()
    from hetlab.analysis.report import report_after_training
    from hetlab.cli.display import show_result, show_seed
    from hetlab.config.build import build_run
    from hetlab.training.folder import RunFolder

    run, folder = build_run(settings, may_distribute=True), RunFolder(path)
    if run.place and run.place.rank:
        _assist(settings, path, run.place)
        return
    try:
        with _among_processes(run, settings, path):
            result = run.train(folder, on_seed=even_if_unread()(show_seed))
    except KeyboardInterrupt:
        print(
            f"Interrupted. Finished seeds and the best checkpoint so far are in {path}\n"
            f"To go on, add to the command: resume=true hydra.run.dir={shlex.quote(str(path))}",
            file=sys.stderr,
        )
        raise
    with even_if_unread():
        show_result(result, path)
    report_after_training(folder, run.data.graph, settings["report"])
    if folder.report.exists():
        with even_if_unread():
            print(f"Report: {folder.report}")


def _among_processes(run: Run, settings: dict[str, Any], path: Path) -> AbstractContextManager:
    from hetlab.training.cluster import together

    if not run.place:
        return nullcontext()
    gpu, devices = None, run.trainer["devices"]
    if run.trainer["accelerator"] == "cuda":
        gpu = (devices if isinstance(devices, list) else range(devices))[run.place.local_rank]
    return together(run.place, gpu, partial(_assist, settings, path))


def _assist(settings: dict[str, Any], path: Path, place: Place) -> None:
    """Any process but the first. It speaks only of its own errors, or for its machine."""
    import_libraries()
    from hetlab.config.build import build_run
    from hetlab.training.cluster import LostProcess

    try:
        run = replace(build_run(settings, may_distribute=True), place=place)
        with _among_processes(run, settings, path):
            run.assist(on_start=partial(_remove_if_empty, path))
    except LostProcess as error:
        sys.exit(1 if place.local_rank else f"Error: {error}")
    except (HetlabError, OSError) as error:
        sys.exit(f"Error in process {place.rank}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        _remove_if_empty(path)


def _remove_if_empty(path: Path) -> None:
    """Hydra makes a folder in each process that it runs, and only the first one's is written to."""
    with suppress(OSError):
        path.rmdir()
