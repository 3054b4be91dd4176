import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from PIL import Image, ImageColor

from hetlab.cli.report import report_on
from hetlab.studies.record import Figure, Table
from hetlab.studies.report.names import style
from tests.support import reports
from tests.training.test_tracking import records as wandb_records

NAMES = [
    "<script>alert(1)</script>",
    r"[x] a|b *c* _d_ ~~e~~ `f` &amp; \input{/etc/hostname} $\bad{$ 5% #1 ^ --",
    "=1+1",
    "données 数据 λ\nline",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """More rows than a page holds, and users' text wherever it can stand."""
    folder = tmp_path_factory.mktemp("study")
    cells = [
        reports.cell(folder, {"model": model, "dataset": NAMES[1], "depth": depth}, [0.1 * k, 0.5])
        for k, model in enumerate([*NAMES, "hetgtan"])
        for depth in range(1, 10)
    ]
    cells[0].reason = NAMES[1]
    tables = Table("scores", NAMES[1], ["model"], ["dataset"]), Table("scores", columns=["depth"])
    figures = [Figure("curves", NAMES[1], x="depth")]
    reports.study(folder, cells, *tables, name="../a b", title=NAMES[0], figures=figures)
    report_on(folder, None, None)
    return folder


def test_users_text_stays_text_in_markdown_and_csv(folder):
    shown = [row[0] for row in reports.markdown_tables(folder)[1][1:5]]
    assert shown == [" ".join(name.split()) for name in NAMES]
    kinds = {x.type for token in reports.markdown_tokens(folder) for x in token.children or ()}
    assert kinds == {"text", "strong_open", "strong_close", "image"}
    models = {record["model"] for record in reports.records(folder / "report" / "a_b_scores.csv")}
    assert models == {*NAMES, "hetgtan", "'=1+1"} - {"=1+1"}


def test_the_page_runs_and_fetches_nothing(folder):
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed((folder / "report" / "report.html").read_text("utf-8"))
    assert set(NAMES) <= set(texts)
    assert not {name for name, _ in tags} & {"script", "link", "iframe"}
    (source,) = [value for _, pairs in tags for key, value in pairs if key in ("src", "href")]
    assert source.startswith("data:image/png;base64,")


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no LaTeX")
def test_the_latex_compiles_and_prints_users_text(folder):
    run = {"cwd": folder / "report", "check": True, "capture_output": True, "text": True}
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "report.tex"], **run)
    text = subprocess.run(["pdftotext", "report.pdf", "-"], **run).stdout
    assert all(part in text for part in (NAMES[0], r"\input{/etc/hostname}", "5% #1", "U+6570"))


def test_a_figure_has_its_models_colour_and_embeds_its_font(folder):
    png, pdf = (folder / "report" / f"a_b_curves.{suffix}" for suffix in ("png", "pdf"))
    colours = {colour for _, colour in Image.open(png).convert("RGB").getcolors()}
    wanted = ImageColor.getrgb(style("hetgtan")["color"])
    assert min(sum(abs(a - b) for a, b in zip(x, wanted, strict=True)) for x in colours) < 10
    assert png.stat().st_size < 100_000
    assert b"/FontFile2" in pdf.read_bytes() and b"/Type3" not in pdf.read_bytes()


def test_tables_and_figures_go_to_wandb(folder, tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("WANDB")}
    environment |= {"HOME": str(tmp_path), "WANDB_ERROR_REPORTING": "false"}
    command = ["report", folder, "--out", tmp_path / "out", "logger=wandb", "logger.mode=offline"]
    subprocess.run([sys.executable, "-m", "hetlab", *command], env=environment, check=True)
    (path,) = tmp_path.glob("out/wandb/offline-run-*/*.wandb")
    logged = list(wandb_records(path))
    (run,) = [record.run for record in logged if record.HasField("run")]
    assert (run.job_type, list(run.tags)) == ("report", ["study:a_b"])
    keys = {x.key or x.nested_key[0] for record in logged for x in record.history.item}
    assert keys >= {"a_b_scores", "a_b_scores-2", "a_b_curves"}
    table = next(path.parent.rglob("a_b_scores_*.table.json")).read_text("utf-8")
    assert '"hetgtan"' in table and "45.0" in table
