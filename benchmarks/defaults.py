"""Compare settings for unknown data by validation macro-F1 on five graphs. Test scores are unused.

Needs the OULAD tables (see docs/tutorial.md). Prints the table of docs/defaults.md.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import hetlab

SHOP = Path(__file__).parents[1] / "examples/shop/generate.py"
# One presentation, a seventh of the enrolments, so that a run takes seconds.
OULAD = """
nodes:
  enrolment:
    file: studentInfo.csv
    keep: &presentation {code_presentation: 2013B}
    id: [code_module, code_presentation, id_student]
    join: [studentRegistration.csv]
    numeric: [num_of_prev_attempts, studied_credits, date_registration]
    categorical: [gender, region, highest_education, imd_band, age_band, disability]
  submission:
    file: studentAssessment.csv
    keep: *presentation
    join: [{file: assessments.csv, by: id_assessment}]
    numeric: [date_submitted, is_banked, score]
  assessment:
    file: assessments.csv
    keep: *presentation
    id: id_assessment
    numeric: [date, weight]
    categorical: assessment_type
  course:
    file: courses.csv
    keep: *presentation
    id: [code_module, code_presentation]
    numeric: module_presentation_length
  student: {id: id_student}
edges:
  - {name: by, from: submission, to: enrolment}
  - {name: for, from: submission, to: assessment}
  - {name: in, from: enrolment, to: course}
  - {name: of, from: enrolment, to: student}
  - {name: in, from: assessment, to: course}
target: {node: enrolment, label: final_result}
"""
# Given in full, so that they also replace the tuned settings of imdb and dblp.
START = {
    "layers": 2,
    "feature_dropout": 0,
    "projection_dropout": 0,
    "dropout": 0,
    "degrees": True,
    "class_balance": 0.5,
    "lr": 0.01,
    "weight_decay": 5e-5,
}
PAPER = {"layers": 5, "feature_dropout": 0.8, "projection_dropout": 0.8, "dropout": 0.2}
CHANGES = [
    {},
    {"layers": 3},
    {"layers": 5},
    {"degrees": False},
    {"class_balance": 0},
    {"class_balance": 1},
    {"lr": 0.005},
    {"feature_dropout": 0.2},
    {"projection_dropout": 0.2},
    {"projection_dropout": 0.5},
    {"dropout": 0.2},
    {"dropout": 0.2, "layers": 3},
    *({"dropout": 0.2, "model": model} for model in ("hetgtcn", "hetgat", "hetgcn")),
    PAPER | {"degrees": False, "class_balance": 0, "lr": 0.005},
]


def graphs(oulad, scratch):
    """Each graph's data, and its number of seeds."""
    shutil.copytree(oulad, scratch / "oulad", ignore=shutil.ignore_patterns("*.yaml", "*Vle.csv"))
    (scratch / "oulad").chmod(0o700)
    (scratch / "oulad/graph.yaml").write_text(OULAD)
    subprocess.run([sys.executable, SHOP, scratch / "shop"], check=True, capture_output=True)
    named = {name: (name, 2) for name in ("demo", "imdb", "dblp")}
    return {"OULAD": (scratch / "oulad", 1), "shop": (scratch / "shop", 2), **named}


def score(data, runs, changes):
    run = hetlab.fit(data, runs=runs, max_epochs=300, patience=50, **START | changes)
    return 100 * run.validation_scores["macro_f1"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("oulad", type=Path, help="the folder with the OULAD tables")
    parser.add_argument("--rows", type=int, nargs="+", default=range(len(CHANGES)))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        columns = graphs(given.oulad, Path(scratch))
        print("| Change |", " | ".join(columns), "| Mean |\n" + "|---" * (len(columns) + 2) + "|")
        for changes in (CHANGES[row] for row in given.rows):
            scores = [score(data, runs, changes) for data, runs in columns.values()]
            name = " ".join(f"{key}={str(value).lower()}" for key, value in changes.items())
            cells = " | ".join(f"{each:.1f}" for each in [*scores, fmean(scores)])
            print(f"| {f'`{name}`' if name else 'None'} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
