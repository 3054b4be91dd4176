"""`hetlab explain`: the relations that a run relies on, and the causes of one prediction."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import hetlab
from hetlab.cli.predict import run_parser
from hetlab.cli.startup import import_libraries
from hetlab.errors import HetlabError

if TYPE_CHECKING:
    from hetlab.analysis.explain import Column, Explanation, Neighbour
    from hetlab.analysis.relations import RelationImportance


def main(arguments: Sequence[str]) -> None:
    parser = run_parser("explain", "Show which relations matter, and what drove one prediction.")
    parser.add_argument(
        "--node", nargs="+", metavar="ID", help="a target node; a composite id as A,B or A B"
    )
    parser.add_argument("--class", dest="class_name", help="default: the predicted class")
    parser.add_argument("--top", type=int, default=10, help="how many causes to list (10)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    parser.add_argument("--report", action="store_true", help="also write the run's report.html")
    given = parser.parse_args(arguments)
    if given.class_name and not given.node:
        raise HetlabError("--class needs a --node to explain.")

    import_libraries()
    run = hetlab.load(given.run, given.seed, given.device)
    data = run.on(given.data)
    node = given.node and run.explain(given.node, data, class_name=given.class_name, top=given.top)
    importance = run.relation_importance(data)
    report = run.report() if given.report else None
    if given.json:
        print(json.dumps({**asdict(importance), "node": node and asdict(node)}, indent=2))
        return
    _show_relations(importance)
    if node:
        _show_node(node)
    if report:
        print(f"Wrote {report}")


def _show_relations(importance: RelationImportance) -> None:
    from hetlab.analysis.formatting import format_score
    from hetlab.cli.display import show_table

    name = importance.score_name
    if importance.score is None:
        print("Relations. These data have no validation node of the run, so no score is measured.")
    else:
        print(f"Relations. With all, validation {name} is {format_score(name, importance.score)}.")
    rows = [
        (
            each.relation,
            f"{each.edges:,}",
            *("" if x is None else f"{x:.3f}" for x in (each.weight, each.reverse_weight)),
            "" if each.fall is None else format_score(name, each.fall),
        )
        for each in importance.relations
    ]
    show_table(("relation", "edges", "weight", "reverse\nweight", "fall\nwithout"), rows)
    paths = [(path, f"{weight:.3f}") for path, weight in importance.path_weights.items()]
    show_table(("part of the model", "weight"), paths)


def _show_node(node: Explanation) -> None:
    from hetlab.analysis.formatting import format_number
    from hetlab.analysis.search import EXHAUSTIVE
    from hetlab.cli.display import show_table

    def named(node_type: str, node_id: dict[str, str]) -> str:
        return f"{node_type} {','.join(node_id.values())}"

    def number(value: float, sign: str = "-") -> str:
        return format_number(value, sign) if node.class_name is None else f"{value:{sign}.3f}"

    def whose(node_type: str) -> str:
        return f"other {node_type} nodes" if node_type == node.node_type else node_type

    if node.class_name is None:
        figures, answer = ("effect", "prediction without"), "predicted"
    else:
        figures = ("effect (log-odds)", "probability without")
        answer = f"{node.class_name}, probability"
    print(f"{named(node.node_type, node.id)}: {answer} {number(node.estimate)}")
    neighbours = [
        f"{named(each.node_type, each.id)} ({', '.join(each.relations)})"
        for each in node.neighbours
    ]
    columns = [
        f"its own {each.name}" if each.own else f"{whose(each.node_type)}: {each.name}"
        for each in node.columns
    ]

    def show(kind: str, names: list[str], causes: Sequence[Neighbour | Column], count: int) -> None:
        rows = [
            (name, number(cause.effect, "+"), number(cause.without))
            for name, cause in zip(names, causes, strict=True)
        ]
        searched = ", searched in groups" if count > EXHAUSTIVE else ""
        show_table((f"{kind} ({len(rows)} of {count:,}{searched})", *figures), rows)
        if not rows:
            print(f"No single {kind} changes this prediction.")

    show("neighbour", neighbours, node.neighbours, node.neighbour_count)
    show("column", columns, node.columns, node.column_count)
