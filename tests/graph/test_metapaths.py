import pytest

from hetlab.errors import HetlabError
from hetlab.graph.metapaths import MetaPath, choose_metapaths, derive_metapaths
from tests.support.dense import small_graph

SCHEMA = small_graph().schema


def labels(paths):
    return [path.label(SCHEMA) for path in paths]


def test_a_step_takes_every_relation_between_its_types_unless_it_names_one():
    paths = choose_metapaths(SCHEMA, [list("abc"), ["a", ["again", "b"]], list("abc")], 2, 12)
    assert paths == [MetaPath((0, 1, 2), ((0, 2), (3,))), MetaPath((0, 1), ((2,),))]


def test_derived_paths_keep_relations_apart_while_they_are_few():
    expected = ["a", "a <- a", "a <-[ba]- b", "a <-[again]- b"]
    assert labels(derive_metapaths(SCHEMA, hops=1, most=4)) == expected


def test_past_the_limit_relations_are_merged_and_then_long_paths_left_out():
    merged = ["a", "a <- a", "a <- b", "a <- a <- a", "a <- a <- b", "a <- b <- a", "a <- b <- c"]
    assert labels(derive_metapaths(SCHEMA, hops=2, most=10)) == merged
    assert labels(derive_metapaths(SCHEMA, hops=50, most=5)) == merged[:5]
    assert labels(derive_metapaths(SCHEMA, hops=2, most=1)) == merged[:3]


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ([], "must be lists of node types"),
        ([[]], "must be lists of node types"),
        ([["a", "bb"]], "Unknown node type in model.metapaths: 'bb'. Did you mean 'b'"),
        ([["a", ["agian", "b"]]], "Did you mean 'again'"),
        ([["a", ["b"]]], r"a node type or \[relation, node type\]"),
        ([list("ac")], "needs a relation from 'c' to 'a', and the graph has none"),
        ([list("bab")], "start at the target, 'a'"),
    ],
)
def test_mistakes(named, message):
    with pytest.raises(HetlabError, match=message):
        choose_metapaths(SCHEMA, named, 2, 12)
