"""`hetlab train`: Hydra's command line, sweeps included."""

import argparse
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig

from hetlab.cli import even_if_unread
from hetlab.cli.startup import import_libraries
from hetlab.config.compose import CONF, explaining_mistakes, resolve, with_shorthands
from hetlab.errors import HetlabError

_PATHS = ("dataset.path", "dataset.labels", "hydra.run.dir", "hydra.sweep.dir", "study.root")
_SWEEPING = ("-m", "--multirun", "hydra.mode=MULTIRUN")
_SHOWING = {"-h", "--help", "--hydra-help", "--version", "-c", "--cfg", "-i", "--info"}


def main(arguments: Sequence[str]) -> None:
    arguments = with_shorthands([with_quoted_path(each) for each in arguments])
    # Hydra then raises its errors in place of printing them, and they can be put more shortly.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    single = [each for each in arguments if each not in _SWEEPING]
    sweeps = single != arguments or any(re.match(r"\+*experiment=", x) for x in arguments)
    if sweeps and not _SHOWING & {each.partition("=")[0] for each in arguments}:
        _sweep(single)
        return
    # Lightning adds overrides to the command of a further process, so flags go before them all.
    single.sort(key=lambda each: "=" in each and not each.startswith("-"))
    command = [*sys.argv[: max(len(sys.argv) - len(arguments), 1)], *single]
    sys.argv = ["hetlab train", *single]
    with explaining_mistakes(arguments):
        hydra.main(str(CONF), "train", version_base="1.3")(lambda config: _job(config, command))()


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


def _job(config: DictConfig, command: list[str]) -> None:
    sys.argv, job = command, HydraConfig.get()
    path = Path(job.runtime.output_dir)
    try:
        settings = resolve(config, [*job.overrides.task, *job.overrides.hydra])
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
    from hetlab.config import build
    from hetlab.train import train
    from hetlab.training.folder import RunFolder

    data, folder = build.data(settings["dataset"]), RunFolder(path)
    with _among_processes(settings, path) as (settings, speaks):
        show = even_if_unread()(show_seed) if speaks else lambda seed: None
        result = train(settings, path, data, on_seed=show)
    if speaks:
        with even_if_unread():
            show_result(result, path)
        report_after_training(folder, data.labelled_graph, settings["report"])
        if folder.report.exists():
            with even_if_unread():
                print(f"Report: {folder.report}")


@contextmanager
def _among_processes(settings: dict[str, Any], path: Path) -> Iterator[tuple[dict[str, Any], bool]]:
    """Gives the settings, and whether this process is the first. Others say only what fails."""
    import torch

    from hetlab.config.checking import checked
    from hetlab.training import cluster, devices

    trainer, rank, local_rank = checked(settings, may_distribute=True)["trainer"], 0, 0
    try:
        with ExitStack() as stack:
            if trainer.get("strategy") == "ddp":
                accelerator = devices.accelerator(trainer["accelerator"])
                gpus = torch.cuda.device_count() if accelerator == "cuda" else 0
                launcher, trainer = cluster.launcher_of(trainer, gpus)
                counts = {key: trainer[key] for key in ("devices", "num_nodes")}
                stack.enter_context(cluster.together(launcher, accelerator=accelerator, **counts))
                if rank := launcher.global_rank():
                    local_rank = launcher.local_rank()
                    _remove_if_empty(path)
            yield settings | {"trainer": trainer}, rank == 0
    except KeyboardInterrupt:
        if rank == 0:
            print(
                f"Interrupted. Finished seeds and the best checkpoint so far are in {path}\n"
                f"To go on, add to the command: resume=true hydra.run.dir={shlex.quote(str(path))}",
                file=sys.stderr,
            )
        raise
    except cluster.LostProcess as error:
        sys.exit(1 if local_rank else f"Error: {error}")
    except (HetlabError, OSError) as error:
        if rank == 0:
            raise
        sys.exit(f"Error in process {rank}: {error}")


def _remove_if_empty(path: Path) -> None:
    """Hydra makes a folder in each process that it runs, and only the first one's is written to."""
    with suppress(OSError):
        path.rmdir()
