"""Small graphs for tests: those that the package ships, and a strategy for random ones."""

from hypothesis import strategies as st

from hetlab.testing.graphs import AWKWARD, Given, awkward, make_data

__all__ = ["AWKWARD", "Given", "awkward", "make_data", "random_data"]


@st.composite
def random_data(draw):
    names = "abcd"[: draw(st.integers(1, 4))]
    types = {
        name: (draw(st.integers(3 if name == "a" else 0, 9)), draw(st.sampled_from([3, 8, 0])))
        for name in names
    }
    ends = st.sampled_from(names)
    links = draw(st.lists(st.tuples(ends, ends, st.integers(0, 25)), min_size=2, max_size=8))
    relations = {(s, f"r{k}", r): edges for k, (s, r, edges) in enumerate(links)}
    return make_data(types, relations, draw(st.integers(0, 999)))
