import csv

import numpy as np
import pytest

from hetlab.training.predictions import write_csv


@pytest.mark.parametrize("rows", [0, 1, 1024, 2500])
def test_every_number_and_text_comes_back(tmp_path, rows):
    bits = np.random.default_rng(0).integers(2**32, size=(rows, 3), dtype=np.uint32)
    numbers = bits.view(np.float32)
    ids = [["", "a,b", 'x"', "two\nlines ", " ", "null"][row % 6] for row in range(rows)]
    columns = {"id": ids, "count": np.arange(rows), "last": ids}
    write_csv(columns | dict(zip("abc", numbers.T, strict=True)), tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(newline="") as file:
        header, *found = csv.reader(file)
    assert header == ["id", "count", "last", "a", "b", "c"]
    assert [row[:3] for row in found] == [[each, str(k), each] for k, each in enumerate(ids)]
    read = np.array([row[3:] for row in found], np.float32).reshape(-1, 3)
    np.testing.assert_array_equal(read, numbers)


def test_a_table_without_numbers_is_written(tmp_path):
    write_csv({"id": ["a", ""]}, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_bytes() == b'id\r\na\r\n""\r\n'
