import csv
from datetime import UTC, datetime

import numpy as np
import pytest

from hetlab.data.tables.formats import read_table
from hetlab.data.tables.spec import Source
from hetlab.data.tables.table import database
from hetlab.data.tables.values import DATES, NUMBERS, parse
from hetlab.errors import HetlabError


@pytest.fixture(scope="module")
def db():
    with database() as db:
        yield db


@pytest.fixture
def parsed(db, tmp_path):
    def parsed(notation, cells, other=None, separator=",", memory=None, **settings):
        rows = zip(range(len(cells)), cells, other or [""] * len(cells), strict=True)
        with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=separator).writerows([("id", "a", "b"), *rows])
        table = read_table(db, Source(file=tmp_path / "t.csv", **settings))
        return parse(table, ["a", "b"], notation, memory)["a"].tolist()

    return parsed


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        (",", ["1234567.5", "-0.25"]),
        (",", ["1,234,567.5", "-.25"]),
        (",", ["12,34,567.5", "-0.25"]),
        (",", ["1.2345675E+06", "-2.5e-1"]),
        (";", ["1234567.5", "-0.25"]),
        (";", ["1234567,5", "-0,25"]),
        (";", ["1.234.567,5", "-0,25"]),
        (";", ["1\u00a0234\u00a0567,5", "-0,250"]),
        ("\t", ["1'234'567.5", "-0.25"]),
    ],
)
def test_number_spellings(parsed, separator, cells):
    assert parsed(NUMBERS, cells, separator=separator) == [1234567.5, -0.25]


def test_missing_markers(parsed):
    values = parsed(NUMBERS, ["", "NA", "n/a", "NaN", "?", "-999", "3"], missing=["-999"])
    np.testing.assert_array_equal(values, [np.nan] * 6 + [3])


def test_three_decimals_are_ambiguous_only_where_they_could_be_thousands(parsed):
    assert parsed(NUMBERS, ["1.234", "5"]) == [1.234, 5]
    for separator, cell in ((";", "1.234"), (";", "1,234"), (",", "1,234")):
        with pytest.raises(HetlabError, match=rf"'a', row 3: '{cell}' can be read in two.*decimal"):
            parsed(NUMBERS, ["5", cell], separator=separator)
    assert parsed(NUMBERS, ["1.234"], separator=";", decimal=",") == [1234]
    assert parsed(NUMBERS, ["1,234"], ["0,5"], separator=";") == [1.234]


@pytest.mark.parametrize("cell", ["about 3", "$3", "#DIV/0!", "1,2,3", "1_000", "2,5"])
def test_text_among_numbers(parsed, cell):
    with pytest.raises(
        HetlabError, match=r"t\.csv, column 'a', row 4: .* is not a number"
    ) as error:
        parsed(NUMBERS, ["1.5", "2.5", cell])
    assert repr(cell) in str(error.value)


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999"])
def test_infinity(parsed, cell):
    with pytest.raises(HetlabError, match=f"row 3: '{cell}' is infinite"):
        parsed(NUMBERS, ["1", cell])


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "1999-12-31"],
        ["2024/2/1", "1999.12.31"],
        ["01/02/2024", "31/12/1999"],
        ["2/1/2024", "12/31/1999"],
        ["01.02.24", "31.12.99"],
        ["1 Feb 2024", "December 31, 1999"],
        ["01-FEB-24", "31 December 1999"],
        ["20240201", "19991231"],
        ["45323", "36525"],
        ["1706745600", "946598400000"],
    ],
)
def test_date_spellings(parsed, cells):
    assert parsed(DATES, cells) == [seconds(2024, 2, 1), seconds(1999, 12, 31)]


def test_times_of_day(parsed):
    cells = ["2024-02-13T15:30:00+02:00", "2024-02-13 13:30", "13/02/2024 1:30 PM"]
    cells += ["13.02.2024 13:30:00", "Feb 13, 2024 13:30", "45335.5625"]
    assert parsed(DATES, cells) == [seconds(2024, 2, 13, 13, 30)] * 6


@pytest.mark.parametrize("cell", ["2024-02-30", "soon", "13/13/2024", "19", "13/01/2024 25:00"])
def test_not_a_date(parsed, cell):
    with pytest.raises(HetlabError, match=f"row 3: '{cell}' is not a date"):
        parsed(DATES, ["2024-01-01", cell])


def test_day_or_month_first(parsed):
    with pytest.raises(HetlabError, match=r"row 3: '01/02/2024' can be read in two.*date_order"):
        parsed(DATES, ["01/01/2024", "01/02/2024"])
    assert parsed(DATES, ["01/02/2024"], date_order="month_first") == [seconds(2024, 1, 2)]
    assert parsed(DATES, ["01/02/2024"], ["13/02/2024"]) == [seconds(2024, 2, 1)]


def test_conventions_of_training_settle_later_doubts_but_yield_to_evidence(parsed):
    memory = {}
    parsed(DATES, ["31/01/2024"], memory=memory)
    parsed(NUMBERS, ["1.5"], memory=memory)
    assert parsed(DATES, ["01/02/2024"], memory=dict(memory)) == [seconds(2024, 2, 1)]
    assert parsed(DATES, ["1/2/2024", "1/31/2024"], memory=dict(memory))[0] == seconds(2024, 1, 2)
    assert parsed(NUMBERS, ["1,234"], memory=dict(memory)) == [1234]
    with pytest.raises(HetlabError, match="two ways"):
        parsed(NUMBERS, ["1,234"], separator=";", memory=dict(memory))


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        (",", ["$1,234.50", "-$0.25", "NA"]),
        (";", ["1.234,50\u00a0€", "-0,25 €", ""]),
        (",", ["123450%", "-25%", "-"]),
    ],
)
def test_a_column_in_one_unit(parsed, separator, cells):
    found = parsed(NUMBERS, cells, separator=separator)
    np.testing.assert_allclose(found, [1234.5, -0.25, np.nan])


@pytest.mark.parametrize("cells", [["$5", "€5"], ["5%", "5"], ["$5", "$five"], ["5%", "5%5"]])
def test_mixed_units_are_refused(parsed, cells):
    with pytest.raises(HetlabError, match="is not a number"):
        parsed(NUMBERS, cells)


@pytest.mark.parametrize("cell", ["Mon, 10 Aug 2020", "Monday, August 10, 2020", "10AUG2020"])
def test_long_and_packed_dates(parsed, cell):
    assert parsed(DATES, [cell]) == [seconds(2020, 8, 10)]
