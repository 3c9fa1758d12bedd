import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from factorcorr import InputError
from factorcorr.tables import limits, read_matrix, read_panel, read_table, sources

READERS = read_matrix, read_panel, read_table
CELLS = [
    "",
    "",
    "1",
    "0",
    "2",
    ".5",
    "-0,25",
    "1e999",
    "NA",
    "A",
    "B",
    "id",
    "2024-01-02",
    '"',
    " ",
]


def read_or_refuse(data):
    """Count the readers that refuse. Any other exception, or a warning, fails the test."""
    refused = 0
    for reader in READERS:
        try:
            reading = reader(io.BytesIO(data))
        except InputError:
            refused += 1
        else:
            assert reading.data.shape == tuple(map(len, reading.axes))
    return refused


@settings(max_examples=80)
@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=5), max_size=6), st.sampled_from(",;\t "))
def test_any_arrangement_of_cells_is_read_or_refused(rows, delimiter):
    read_or_refuse("\n".join(map(delimiter.join, rows)).encode())


def saved(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


FRAME = pd.DataFrame(np.eye(3) + 0.1, list("abc"), list("abc"))


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(FRAME.to_csv().encode()),
        saved(FRAME.to_excel),
        saved(FRAME.to_parquet),
        saved(lambda stream: np.save(stream, FRAME)),
    ],
    ids=["gzip", "xlsx", "parquet", "npy"],
)
def test_a_file_that_is_cut_short_is_refused(data):
    assert read_or_refuse(data) == 0
    for length in np.linspace(10, len(data) - 1, 8, dtype=int):
        assert read_or_refuse(data[:length]) == len(READERS)


def far_cell(stream):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(stream)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (saved(far_cell), "1,048,576 × 16,384 cells"),
        (b"1," * 100_000 + b"\n1" * 100_000, "the limit is 250,000,000"),
        (b"%%MatrixMarket matrix array real general\n100000 100000\n1\n", "cut short"),
        (b"%%MatrixMarket matrix coordinate real general\n2000000000 5 1\n1 1 1\n", "a side"),
        (saved(lambda stream: np.save(stream, np.array([[print]], object))), "real numbers"),
        (b"\xd0\xcf\x11\xe0 old", "Save it as plain xlsx"),
    ],
    ids=["far cell", "one long line", "dense", "sparse", "pickle", "xls"],
)
def test_a_small_file_cannot_ask_for_a_huge_table(data, message):
    with pytest.raises(InputError, match=message):
        read_table(io.BytesIO(data))


def test_unpacking_stops_at_the_limit(monkeypatch):
    for module in limits, sources:
        monkeypatch.setattr(module, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="the limit"):
        read_table(io.BytesIO(gzip.compress(b"1,2\n" * 1000)))
