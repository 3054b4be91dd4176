"""Which columns of one table hold the key of another."""

from dataclasses import dataclass

from hetlab.data.tables.draft.survey import Facts, Survey, without_id_words, words
from hetlab.data.tables.nodes import left_join
from hetlab.data.tables.table import Table

_MATCH_BY_NAME = 0.5
_MATCH_BY_VALUE = 0.95
"""The share of a column's filled rows that must be ids of a table, for it to be a link."""
_END_WORDS = {"from", "to", "src", "dst", "source", "target", "parent", "child", "manager"}


@dataclass(eq=False)
class Link:
    columns: list[str]
    to: Survey
    unknown: int
    """How many rows hold an id that `to` lacks."""
    through: "Link | None" = None
    """The link whose table supplies some of the columns."""
    guessed: bool = False
    """Whether the only evidence is that whole numbers overlap."""


def find_links(survey: Survey, surveys: list[Survey]) -> list[Link]:
    keyed = [other for other in surveys if other.key]
    links = []
    for facts in survey.columns.values():
        if facts.name != survey.label and facts.filled:
            single = [other for other in keyed if len(other.key) == 1]
            links += _single_links(survey, facts, single)[:1]
    composite = [other for other in keyed if len(other.key) > 1 and other is not survey]
    for other in composite:
        columns = [name for name in map(survey.namesake, other.key) if name]
        if len(columns) == len(other.key):
            links += _verified(survey.table, columns, other, _MATCH_BY_NAME)
    for step in list(links):
        for other in composite:
            if all(link.to is not other for link in links):
                links += _indirect_links(survey, step, other)
    return links


def _single_links(survey: Survey, facts: Facts, others: list[Survey]) -> list[Link]:
    """The tables whose one-column key this column may hold, the likeliest first."""
    is_key = survey.key == [facts.name]
    others = sorted(others, key=lambda other: (-len(other.columns), -other.rows))
    others = [other for other in others if not (is_key and other is survey)]
    by_name, by_text, by_number = [], [], []
    for other in others:
        if _names_table(facts.name, other):
            by_name += _verified(survey.table, [facts.name], other, _MATCH_BY_NAME)
        elif facts.kind in (None, "categorical") and not facts.whole_numbers:
            if facts.distinct > 1:
                by_text += _verified(survey.table, [facts.name], other, _MATCH_BY_VALUE)
        elif facts.whole_numbers and _is_end(survey, facts):
            by_number += _verified(survey.table, [facts.name], other, _MATCH_BY_VALUE)
    for link in by_number:
        link.guessed = True
    return by_name + by_text + sorted(by_number, key=lambda link: (link.unknown, link.to.rows))


def _names_table(name: str, other: Survey) -> bool:
    """`movie_id`, `movie` and `sequel_movie_id` name the table movies, whatever its key's name."""
    subject = f"_{without_id_words(name)}"
    titles = {without_id_words(other.key[0]), other.name, other.singular} - {""}
    return any(subject.endswith(f"_{title}") for title in titles)


def _is_end(survey: Survey, facts: Facts) -> bool:
    """Whether whole numbers are likely to be ids, although their name does not say whose."""
    if not _END_WORDS.isdisjoint(words(facts.name)):
        return True
    if survey.key == [facts.name]:
        return survey.label is not None and len(survey.columns) <= 3
    unnamed = not any(each.named_as_id for each in survey.columns.values())
    return len(survey.columns) == 2 and len(survey.key) != 1 and unnamed


def _indirect_links(survey: Survey, step: Link, other: Survey) -> list[Link]:
    """A link whose key is partly this table's and partly that of the table at `step`."""
    own = [survey.namesake(name) for name in other.key]
    if step.columns == survey.key or step.to is survey or set(own) <= {None, *step.columns}:
        return []
    pairs = zip(own, other.key, strict=True)
    columns = [found for mine, name in pairs if (found := mine or step.to.namesake(name))]
    if len(columns) < len(other.key):
        return []
    widened = left_join(survey.table, step.columns, step.to.table, step.to.key)
    links = _verified(widened, columns, other, _MATCH_BY_VALUE)
    for link in links:
        link.through = step
    return links


def _verified(table: Table, columns: list[str], other: Survey, least: float) -> list[Link]:
    """The link, if enough of the values are keys of the other table."""
    cells = [table[name].sql for name in columns]
    keys = ", ".join(f"{other.table[name].sql} AS k{i}" for i, name in enumerate(other.key))
    same = " AND ".join(f"{cell} = k{i}" for i, cell in enumerate(cells))
    ((filled, found),) = table.db.run(
        f"SELECT count(*), count(k0) FROM {table.sql} "
        f"LEFT JOIN (SELECT DISTINCT {keys} FROM {other.table.sql}) ON {same} "
        f"WHERE {' AND '.join(f'{cell} IS NOT NULL' for cell in cells)}"
    ).fetchall()
    return [Link(columns, other, filled - found)] if found and found >= least * filled else []
