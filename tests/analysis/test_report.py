import re
from html.parser import HTMLParser

import pytest
import torch
from sklearn.metrics import confusion_matrix, f1_score

import hetlab
from hetlab.analysis import report
from hetlab.analysis.formatting import format_score
from hetlab.analysis.relations import relation_importance
from tests.support.graphs import make_data

MARKUP = "<script>alert('$x$')</script>\"&"


class Page(HTMLParser):
    """The cells of each table by its id, every tag, and every address."""

    def __init__(self, path):
        super().__init__()
        self.tables, self.tags, self.addresses, self.in_cell = {}, set(), [], False
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.addresses += [attributes[key] for key in ("src", "href") if key in attributes]
        if tag == "table":
            self.rows = self.tables[attributes["id"]] = []
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell = self.in_cell and tag not in ("td", "th")

    def handle_data(self, data):
        if self.in_cell:
            self.rows[-1][-1] += data


def percent(share):
    return f"{100 * share:.2f}"


def small_graph(name="a"):
    return make_data({name: (90, 3), "b": (20, 2)}, {("b", name, name): 120})


def test_a_report_is_one_file_with_every_part(planted):
    page = Page(planted.path / "report.html")
    assert list(page.tables) == ["scores", "classes", "confusion", "relations", "types"]
    assert [address[:19] for address in page.addresses] == ["data:image/svg+xml;"] * 2
    assert page.tables["scores"][1][1].startswith(percent(planted.scores["macro_f1"]))
    assert page.tables["scores"][3][::2] == ["accuracy", "75.00"]
    assert page.tables["relations"][1][0] == "device -[used_by]-> account"
    assert page.tables["types"][2] == ["device", "800", "4", "weight, risk, colour"]


def test_figures_match_scikit_learn_and_users_text_stays_text(tmp_path):
    data = small_graph(MARKUP)
    data.classes, data[MARKUP].feature_columns = [MARKUP, "y", "z"], [MARKUP] * 3
    run = hetlab.fit(data, max_epochs=3, out=tmp_path, report="quick")
    page, store = Page(tmp_path / "report.html"), data[MARKUP]
    assert "script" not in page.tags
    assert len(page.addresses) == 1
    assert "fall without it" not in page.tables["relations"][0]

    truth, decided = store.y[store.test_mask], run.predictions.array.argmax(1)[store.test_mask]
    assert page.tables["confusion"][1:] == [
        [name, *map(str, row)]
        for name, row in zip(data.classes, confusion_matrix(truth, decided), strict=True)
    ]
    majority = store.y[store.train_mask].mode().values.expand(len(truth))
    ours, theirs = (f1_score(truth, each, average=None) for each in (decided, majority))
    assert {row[0]: (row[4], row[6]) for row in page.tables["classes"][1:]} == {
        name: (percent(ours[k]), percent(theirs[k])) for k, name in enumerate(data.classes)
    }


@pytest.mark.parametrize(
    ("labels", "tables", "figures"),
    [
        (torch.linspace(0, 9, 90), ["scores"], 3),
        (torch.arange(270).view(90, 3) % 7 < 2, ["scores", "classes"], 2),
        (torch.arange(90) // 2, ["scores", "classes", "confusion"], 2),
    ],
    ids=["regression", "multilabel", "many classes"],
)
def test_other_targets(labels, tables, figures, tmp_path):
    data = small_graph()
    data["a"].y, data.classes = labels, []
    page = Page(hetlab.fit(data, max_epochs=2).report(tmp_path / "page.html"))
    assert (list(page.tables), len(page.addresses)) == ([*tables, "relations", "types"], figures)
    if "confusion" in tables:
        header, *rows = page.tables["confusion"]
        assert (len(rows), header[-1]) == (21, "(other)")
        assert sum(int(cell) for row in rows for cell in row[1:]) == 30


def test_relation_importance_stops_when_its_time_is_up(planted):
    importance = relation_importance(planted.on(), seconds=0)
    assert [each.fall for each in importance.relations] == [None] * 2


def test_a_failing_report_loses_nothing_and_an_old_one_is_set_aside(tmp_path, monkeypatch, caplog):
    (tmp_path / "report.html").write_text("old")
    monkeypatch.setattr(report, "write_report", lambda *arguments: 1 / 0)
    run = hetlab.fit(small_graph(), max_epochs=1, out=tmp_path)
    assert "The run is saved, but its report failed: ZeroDivisionError" in caplog.text
    assert hetlab.load(tmp_path).scores == run.scores
    assert [path.parent.name for path in tmp_path.rglob("report.html")] == ["earlier_1"]


def test_a_single_run_has_a_report_and_a_sweep_only_on_request(hetlab_command, tmp_path):
    train = "train", "dataset.nodes=100", "trainer.max_epochs=1"
    printed = hetlab_command(*train, "hydra.run.dir=single")
    assert re.search(r"Report: .*single.report\.html", printed)
    hetlab_command(*train, "report=auto,quick", "hydra.sweep.dir=sweep", "-m")
    assert [path.parent.name[0] for path in tmp_path.glob("sweep/*/report.html")] == ["1"]


def test_large_scores_are_written_out():
    shown = [format_score("mae", value) for value in (148020.4, -1013.2, 0.12345)]
    assert shown == ["148,020", "-1,013", "0.1235"]
