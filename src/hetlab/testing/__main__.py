"""Run the conformance suite on a model's YAML file."""

import argparse
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from hetlab.errors import HetlabError
from hetlab.testing import CHECKS, Candidate, ConformanceError


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m hetlab.testing", description=__doc__)
    parser.add_argument("config", type=Path, help="as in conf/model/my_model.yaml")
    parser.add_argument(
        "--demo-score",
        type=float,
        default=Candidate.demo_score,
        help="the macro-F1 to reach on the demo graph (default: %(default)s)",
    )
    options = parser.parse_args(arguments)
    try:
        candidate = Candidate.from_file(options.config, options.demo_score)
    except HetlabError as error:
        sys.exit(f"Error: {error}")

    failures = 0
    for check in CHECKS:
        try:
            remark = check(candidate)
        except Exception as error:
            failures += 1
            print(f"FAILED {check.__name__}: {error}")
            if not isinstance(error, ConformanceError | HetlabError):
                traceback.print_exc()
        else:
            print(f"passed {check.__name__}" + (f" ({remark})" if remark else ""))
    if failures:
        sys.exit(f"{failures} of {len(CHECKS)} checks failed.")


if __name__ == "__main__":
    main()
