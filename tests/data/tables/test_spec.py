import pytest

from hetlab.data.tables.spec import load_spec
from hetlab.errors import HetlabError
from tests.support.tables import item_spec, write


def edge(keys):
    return item_spec(rest=f"{'  tag:' * ('tag' in keys)}\nedges: [{{name: e, {keys}}}]")


def test_names_stay_text_and_settings_are_inherited(tmp_path):
    graph = item_spec("numeric: [007, no, 1.10], decimal: '.'", rest="read: {decimal: ','}")
    spec = load_spec(write(tmp_path, graph=graph))
    assert spec.nodes["item"].numeric == ["007", "no", "1.10"]
    assert spec.nodes["item"].file == tmp_path.resolve() / "items.csv"
    assert (spec.nodes["item"].decimal, spec.target.decimal) == (".", ",")


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (item_spec("numerc: [a]"), r"nodes\.item: Unknown key 'numerc'\. Did you mean 'numeric'"),
        (item_spec("text: a, text: b"), "'text' is given twice"),
        (item_spec("text: [a"), "not valid YAML"),
        (item_spec("encoding: klingon"), "should be a text encoding"),
        (item_spec(target="task: binary"), r"target\.task: should be 'multiclass'.*not 'binary'"),
        (item_spec(target="split: {group: a, date: b}"), "only one of"),
        (item_spec(target="split: {shares: [1, 0, 1]}"), "above 0"),
        (item_spec(rest="  tag: {}"), "'tag' has no `file` and no edges"),
        (edge("from: itme, to: tag"), "Unknown node type 'itme'. Did you mean 'item'"),
        (edge("from: item"), r"`edges\.1\.to` is required"),
        (edge("from: item, to: tag"), "needs `to_id`"),
        (edge("from: tag, to: item"), "needs a `file`"),
        (edge("from: item, to: item, file: e.csv"), "both ends"),
        (edge("from: item, to: item, to_id: [a, b]"), "as many columns"),
        ("id,label\n1,a\n", "must be a graph.yaml"),
        ("", "must be a graph.yaml"),
    ],
    ids=range(16),
)
def test_mistakes(tmp_path, graph, message):
    with pytest.raises(HetlabError, match=f"(?s)graph.yaml.*{message}"):
        load_spec(write(tmp_path, graph=graph))
