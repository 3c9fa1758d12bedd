import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import factorcorr as fc
from factorcorr.tables import read_matrix, read_table, write_result, write_table

ENDINGS = ".csv", ".tsv", ".txt", ".csv.gz", ".xlsx", ".parquet", ".npy"
AWKWARD = ["=1+1", "+x", "-y", "@z", "'=q", "{=A1}", "http://a.example", 'a;=b,"c"', "Crédit 株"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_barely_valid_matrix_reads_back_exactly(tmp_path, rng, ending):
    rough = np.triu(rng.uniform(-1, 1, (9, 9)), 1)
    repair = fc.nearest(pd.DataFrame(rough + rough.T + np.eye(9), AWKWARD, AWKWARD))
    write_result(repair, path := tmp_path / f"out{ending.upper()}")
    back = read_matrix(path).data
    np.testing.assert_array_equal(back, repair.correlation())
    np.linalg.cholesky(back)
    assert list(back) == (AWKWARD if ending != ".npy" else list(range(1, 10)))


@given(arrays(float, (3, 5), elements=st.floats(allow_infinity=False)))
def test_any_double_survives_csv(values):
    values[:, 0] = 0.5
    write_table(pd.DataFrame(values, list("xyz"), list("abcde")), stream := io.BytesIO())
    np.testing.assert_array_equal(
        read_table(io.BytesIO(stream.getvalue()), as_is=True).data, values
    )


def test_labels_like_formulas_stay_text(tmp_path):
    labels = [*AWKWARD, "<r><t>x</t></r>"]
    frame = pd.DataFrame({"=name": labels, "size": -1.5}, labels)
    write_table(frame, tmp_path / "out.xlsx")
    cells = [row[:2] for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_rows(2)]
    assert [cell.value.strip() for cell, _ in cells] == labels
    assert all(cell.data_type == "s" and not cell.hyperlink for row in cells for cell in row)
    write_table(frame, tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row[:2])
    assert rows[1][2] == "-1.5"


def test_a_workbook_marks_what_was_filled_and_changed(tmp_path):
    known = np.outer(loadings := np.linspace(0.4, 0.9, 8), loadings)
    np.fill_diagonal(known, 1)
    known[0, 7] = known[7, 0] = np.nan
    known[1, 2] = known[2, 1] = 0.35
    fixed = np.zeros((8, 8), bool)
    fixed[3, 4] = True
    model = fc.complete(known, fixed=fixed, rank=1)
    write_result(model, tmp_path / "out.xlsx", given=known, preface="From a test.")
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert book.sheetnames == ["Matrix", "Loadings", "Summary"]
    assert book["Loadings"]["B2"].value == model.loadings[0, 0]

    def colour(row, col):
        return book["Matrix"].cell(row + 2, col + 2).fill.fgColor.rgb

    *_, (filled,), (changed,) = book["Summary"].iter_rows()
    assert colour(0, 7) == colour(7, 0) == filled.fill.fgColor.rgb
    assert colour(1, 2) == changed.fill.fgColor.rgb != colour(0, 7)
    assert colour(3, 4) == colour(4, 3) == colour(0, 0) == "00000000"
    assert book["Summary"]["A2"].value == "From a test."


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_full_disk_leaves_the_old_file(tmp_path, rng, ending):
    resource = pytest.importorskip("resource")
    (path := tmp_path / f"out{ending}").write_bytes(b"old")
    write_table(np.eye(2), tmp_path / f"imports{ending}")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, before[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_table(rng.normal(size=(100, 100)), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert path.read_bytes() == b"old"
    assert len(list(tmp_path.iterdir())) == 2


def test_what_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(fc.InputError, match="must end in one of"):
        write_table(np.eye(2), tmp_path / "out.xls")
    with pytest.raises(fc.InputError, match="too large for a workbook"):
        write_table(np.ones((1, 20_000)), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
