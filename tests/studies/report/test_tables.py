import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from hetlab.studies.record import Published, Table
from tests.support.reports import cell, markdown_tables, records, study

SCORES = Table("scores", rows=["model"], columns=["dataset"])
VERDICT = Table("scores", rows=["model"], part="val", baseline="mlp")
HIGH, LOW = [0.90, 0.91, 0.92], [0.50, 0.51, 0.52]


def at(model, dataset="acm", **more):
    return {"model": model, "dataset": dataset, **more}


def test_scores_with_trimming_published_figures_and_corrected_tests(hetlab_command, tmp_path):
    generator = np.random.default_rng(1)
    scores = {
        "hetgtan": [0.2, *generator.normal(0.92, 0.004, 19)],
        "hetgtcn": [*generator.normal(0.919, 0.004, 20)],
        "rgcn": [0.80, 0.81, 0.82],
    }
    cells = [cell(tmp_path, at(model), values) for model, values in scores.items()]
    table = Table("scores", rows=["model"], columns=["dataset"], trimmed=True)
    paper = [Published(at("rgcn"), "macro_f1", 91.0, 0.5)]
    printed = hetlab_command("report", study(tmp_path, cells, table, published=paper, source="X"))

    best, second, third = records(tmp_path / "report" / "s_scores.csv")
    kept = 100 * stats.trimboth(scores["hetgtan"], 0.1)
    assert (float(best["mean"]), float(best["deviation"])) == pytest.approx(
        (kept.mean(), kept.std())
    )
    near, far = (
        stats.ttest_ind(scores["hetgtan"], scores[model], equal_var=False, trim=0.1).pvalue
        for model in ("hetgtcn", "rgcn")
    )
    assert far < 0.01 and near > 0.05
    assert [float(x["p_against_best"]) for x in (second, third)] == pytest.approx([near, 2 * far])

    ((header, *rows),) = markdown_tables(tmp_path)
    assert header == ["model", "seeds", "ACM ours", "ACM published"]
    assert rows[0] == ["HetGTAN", "20", f"*{kept.mean():.2f} ± {kept.std():.2f}*", ""]
    assert "†" not in rows[1][2]
    assert rows[2] == ["R-GCN", "3", "81.00 ± 0.82†", "91.0 ± 0.5"]
    assert "81.00 ± 0.82†" in printed
    for name in ("report.md", "report.html", "report.tex"):
        text = (tmp_path / "report" / name).read_text("utf-8")
        assert all(word in text for word in ("Yuen", "Holm", "top and bottom 10", "81.00", "91.0"))


def test_a_cell_shows_its_own_seeds_or_why_it_has_none(hetlab_command, tmp_path):
    cells = [
        cell(tmp_path, at("a"), [0.5, 0.7, 0.0], seeds=[0, 1]),
        cell(tmp_path, at("b"), [0.99], seeds=[0, 1], status="failed", reason="Out of memory."),
        cell(tmp_path, at("c"), status="skipped"),
        cell(tmp_path, at("d"), status="not_run", epoch_ms=15628.2),
        cell(tmp_path, at("e"), seeds=[0], status="pending"),
        cell(tmp_path, at("f"), [0.4], seeds=[0, 1, 2], status="pending"),
        cell(tmp_path, at("g"), seeds=[0]),
    ]
    printed = hetlab_command("report", study(tmp_path, cells, SCORES))
    assert [row[1:] for row in markdown_tables(tmp_path)[0][1:]] == [
        ["2", "*60.00 ± 10.00*"],
        ["", "failed"],
        ["", "skipped"],
        ["", "not run (15,628 ms/epoch)"],
        ["", "pending"],
        ["1 of 3", "40.00"],
        ["", "missing"],
    ]
    assert "Failed: b. Out of memory." in printed and "Too few seeds" in printed


def test_rivals_share_their_data_and_their_column(hetlab_command, tmp_path):
    grid = [(m, d, k) for m in ("a", "b") for d in ("x", "y") for k in (2, 5)]
    values = [0.9, 0.8, 0.3, 0.4, 0.8, 0.85, 0.35, 0.2]
    cells = [
        cell(tmp_path, at(m, d, depth=k), [value] * (1 + (k == 5)))
        for (m, d, k), value in zip(grid, values, strict=True)
    ]
    table = Table("scores", rows=["dataset", "model"], columns=["depth"])
    hetlab_command("report", study(tmp_path, cells, table))
    assert markdown_tables(tmp_path)[0] == [
        ["data set", "model", "depth 2", "depth 5"],
        ["x", "a", "*90.00 (1)*", "80.00 ± 0.00 (2)"],
        ["x", "b", "80.00 (1)", "*85.00 ± 0.00 (2)*"],
        ["y", "a", "30.00 (1)", "*40.00 ± 0.00 (2)*"],
        ["y", "b", "*35.00 (1)*", "20.00 ± 0.00 (2)"],
    ]


@pytest.mark.parametrize(
    ("measure", "mlp", "gcn", "sentence"),
    [
        (
            "macro_f1",
            LOW,
            HIGH,
            "gcn is best on validation (macro-F1 91.00), and beats mlp (51.00)",
        ),
        ("rmse", HIGH, LOW, "gcn is best on validation (RMSE 0.51; lower is better), and beats"),
        ("macro_f1", HIGH, LOW, "mlp is best on validation (macro-F1 91.00): no other model beats"),
        ("macro_f1", HIGH, [x + 3e-8 for x in HIGH], "mlp is best on validation"),
        ("macro_f1", HIGH, [0.9, 0.91, 0.93], "its lead over mlp (91.00) is not significant"),
        ("macro_f1", LOW[:2], HIGH[:2], "too few seeds"),
        ("macro_f1", [], HIGH, "1 of 2 that finished (macro-F1 91.00). mlp has no result"),
    ],
)
def test_the_verdict_rests_on_validation(hetlab_command, tmp_path, measure, mlp, gcn, sentence):
    cells = [
        cell(tmp_path, at(model), [1 - x for x in val], measure, val)
        for model, val in (("gcn", gcn), ("mlp", mlp))
    ]
    assert sentence in hetlab_command("report", study(tmp_path, cells, VERDICT))


def test_costs(hetlab_command, tmp_path):
    cells = [cell(tmp_path, at("gcn"), HIGH, epoch_ms=12.34, peak_memory_mib=1500.4)]
    paper = [Published(at("gcn"), "peak_memory_mib", 1229)]
    table = Table("efficiency", rows=["model"])
    hetlab_command("report", study(tmp_path, cells, table, published=paper))
    assert markdown_tables(tmp_path)[0] == [
        ["model", "time per epoch (ms)", "peak memory (MiB)", "published", "parameters"],
        ["GCN", "12.3", "1,500", "1,229", "1,234"],
    ]


def test_each_relation_alone_against_its_coefficient(hetlab_command, tmp_path):
    labels = ["p -[a]-> q", "q -[back]-> p", "p -[ab]-> p", "q -[c]-> r", "r -[rev_c]-> q"]
    layers = [0.3, 0.2, 0.4, 0.05, 0.05], [0.4, 0.3, 0.1, 0.1, 0.1]
    whole = {f"layer {k}": dict(zip(labels, x, strict=True)) for k, x in enumerate(layers)}
    runs = {
        None: (0.95, whole),
        "a": (0.9, {"layer 0": dict.fromkeys(labels[:2], 0.5)}),
        "ab": (0.6, {"layer 0": {labels[2]: 1}}),
        "c": (0.7, {}),
    }
    cells = [
        cell(tmp_path, at("emrgnn") | {"dataset.relations": name}, [score], weights=weights)
        for name, (score, weights) in runs.items()
    ]
    paper = [Published({"dataset": "other"}, "pearson_r", 0.11)]
    paper += [Published(at("emrgnn"), "pearson_r", 0.79)]
    printed = hetlab_command(
        "report", study(tmp_path, cells, Table("correlation"), published=paper)
    )
    found = records(tmp_path / "report" / "s_correlation.csv")
    assert [float(each["coefficient"]) for each in found[:3]] == pytest.approx([0.6, 0.25, 0.15])
    r = np.corrcoef([0.9, 0.6, 0.7], [0.6, 0.25, 0.15])[0, 1]
    assert float(found[0]["pearson_r"]) == pytest.approx(r)
    assert f"is {r:.2f} over 3 relations" in printed and "Published: 0.79" in printed


def test_tables_import_no_torch(tmp_path):
    study(tmp_path, [cell(tmp_path, at("a"), HIGH), cell(tmp_path, at("b"), LOW)], SCORES)
    script = "import sys; from hetlab.cli import main; main(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "report", tmp_path], check=True)
