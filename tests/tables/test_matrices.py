import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

from factorcorr import Entries, InputError
from factorcorr.tables import read_matrix, read_table

NAMES = ["A", "B", "C", "D"]
MATRIX = np.array(
    [[1, 0.2, -0.35, 0.6], [0.2, 1, 0.5, np.nan], [-0.35, 0.5, 1, 0.125], [0.6, np.nan, 0.125, 1]]
)
FRAME = pd.DataFrame(MATRIX, NAMES, NAMES)
CLEAN = ",A,B,C,D\nA,1,0.2,-0.35,0.6\nB,0.2,1,0.5,\nC,-0.35,0.5,1,0.125\nD,0.6,,0.125,1\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

LABELLED = {
    "clean": CLEAN,
    "corner": "Correlations" + CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r").rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "declared delimiter": "sep=;\n" + GERMAN,
    "stray spaces": CLEAN.replace(",", " ,\xa0 "),
    "title and footer": "Risk, 2024\n\n" + CLEAN + "\nSource: our own\n",
    "padded title": "Correlations,,,,\n,,,,\n" + CLEAN + "Source: our own,,,,\n,,,,\n",
    "export details": "Exported by,Risk\nRows,4\n" + CLEAN + "\nChecked by,Audit\nVersion,2\n",
    "code fence": "```csv\n" + CLEAN + "```\n",
    "margin": "\n" + "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "blank rows": CLEAN.replace("\n", "\n\n"),
    "group names": ",Equity,,Bonds,\n" + CLEAN,
    "comments": CLEAN.replace("D\n", "D,Remark\n").replace("0.6\n", "0.6,checked\n"),
    "markers": CLEAN.replace("0.5,\n", "0.5,#N/A\n").replace(",,", ", n/a ,"),
    "percent": CLEAN.replace("0.125", "12.5%").replace("0.2", "20 %").replace(",1,", ",100%,"),
    "minus signs": CLEAN.replace("-0.35", "−0.35", 1).replace("-0.35", "(0.35)"),
    "header in another case": CLEAN.replace(",A,B,C,D", ",a,b,c,d"),
    "rows in another order": FRAME.iloc[[2, 0, 3, 1]].to_csv(),
    "labels last": FRAME.assign(name=NAMES).to_csv(index=False),
    "header only": FRAME.to_csv(index=False),
    "row labels only": FRAME.to_csv(header=False),
    "row numbers": FRAME.reset_index(drop=True).to_csv(),
    "row numbers and labels": FRAME.reset_index().to_csv(),
    "R's write.table": FRAME.to_csv(sep=" ", na_rep="NA", index_label=False, quoting=2).replace(
        '"NA"', "NA"
    ),
    "markdown": "|"
    + CLEAN.replace(",", "|").replace("\n", "|\n|").replace("D|\n", "D|\n|---|--:|\n")[:-1],
    "numpy": "# A B C D\n" + FRAME.to_string(header=False, index=False),
    "printed": FRAME.to_string(),
    "lower": ",A,B,C,D\nA,1,,,\nB,.2,1,,\nC,-.35,.5,1,\nD,.6,,.125,1\n",
    "lower, ragged": ",A,B,C,D\nA,1\nB,.2,1\nC,-.35,.5,1\nD,.6,,.125,1\n",
    "lower, no diagonal": ",A,B,C,D\nA,,,,\nB,.2,,,\nC,-.35,.5,,\nD,.6,,.125,\n",
    "lower, staircase": ",A,B,C\nB,.2\nC,-.35,.5\nD,.6,,.125\n",
    "lower, spaces": "A B C D\nA\nB .2\nC -.35 .5\nD .6 NA .125\n",
    "lower, names above": "A,B,C,D\n.2\n-.35,.5\n.6,,.125\n",
    "lower, names beside": "A\nB,.2\nC,-.35,.5\nD,.6,,.125\n",
    "upper": ",A,B,C,D\nA,1,.2,-.35,.6\nB,,1,.5,\nC,,,1,.125\nD,,,,1\n",
    "upper, staircase": ",B,C,D\nA,.2,-.35,.6\nB,,.5,\nC,,,.125\n",
    "upper, spaces": "   A  B  C  D\nA  1 .2 -.35 .6\nB     1 .5 NA\nC   1 .125\nD    1\n",
    "journal": "Variable,1,2,3,4\nA,—\nB,.20*,—\nC,−.35**,.50***,—\nD,.60**,,.125,—\n* p < .05\n",
    "long": "a,b,value\nA,B,.2\nA,C,-.35\nB,C,.5\nD,A,.6\nC,D,.125\n",
    "long, no header": "A;B;0,2\nA;C;-0,35\nB;C;0,5\nD;A;0,6\nC;D;0,125\n",
    "long, melted": FRAME.reset_index().melt("index").to_csv(),
}
UNLABELLED = {
    "whole": FRAME.to_csv(header=False, index=False),
    "blank diagonal": ",.2,-.35,.6\n.2,,.5,\n-.35,.5,,.125\n.6,,.125,\n",
    "spaces": FRAME.to_string(header=False, index=False),
    "commented": "# made by our own little script\n" + FRAME.to_string(header=False, index=False),
    "titled": "Six tests of 145 children\n\n" + FRAME.to_string(header=False, index=False),
    "lower": "1\n.2 1\n-.35 .5 1\n.6 NA .125 1\n",
    "lower, no diagonal": "  .2   \r\n -.35  .5 \r\n  .6   NA  .125\r\n",
    "lower, decimal commas": "0,2\n-0,35;0,5\n0,6;;0,125\n",
    "spaces and decimal commas": "0,2\n-0,35 0,5\n0,6 NA 0,125\n",
    "upper": "1 .2 -.35 .6\n1 .5 NA\n1 .125\n1\n",
    "upper, no diagonal": ".2 -.35 .6\n.5 NA\n.125\n",
    "numbered": pd.DataFrame(MATRIX, range(1, 5), range(1, 5)).rename_axis("zone").to_csv(),
    "long": "1,2,.2\n1,3,-.35\n2,3,.5\n4,1,.6\n3,4,.125\n",
}


def whole(reading):
    frame = reading.frame(symmetric=True)
    values = np.fmax(frame.to_numpy(), frame.to_numpy().T)
    np.fill_diagonal(values, np.nan_to_num(values.diagonal(), nan=1.0))
    assert frame.index.equals(frame.columns)
    return values, list(frame.columns)


def assert_is_the_matrix(reading, labels=NAMES):
    values, found = whole(reading)
    assert found == labels
    np.testing.assert_array_equal(values, MATRIX)


@pytest.mark.parametrize("form", LABELLED)
def test_each_labelled_form_gives_the_same_matrix(file, form):
    assert_is_the_matrix(read_matrix(file(LABELLED[form])))


@pytest.mark.parametrize("form", UNLABELLED)
def test_each_unlabelled_form_gives_the_same_matrix(file, form):
    assert_is_the_matrix(read_matrix(file(UNLABELLED[form])), [1, 2, 3, 4])


@pytest.mark.parametrize("index", [True, False])
def test_the_default_labels_of_pandas_are_not_data(file, index):
    text = pd.DataFrame(MATRIX).to_csv(index=index)
    assert_is_the_matrix(read_matrix(file(text)), [0, 1, 2, 3])


@pytest.mark.parametrize(
    "labels",
    [
        ["NA", "EU", "nan", "-"],
        ["007", "1e3", "12", "5%"],
        ["0.25", "0.5", "1", "10"],
        ["A+", "A", "A-", "a"],
        ["a, b", 'say "c"', "d;e", "f  g"],
        [30, 10, 40, 20],
    ],
)
def test_labels_are_kept_as_written(file, labels):
    assert_is_the_matrix(read_matrix(file(pd.DataFrame(MATRIX, labels, labels).to_csv())), labels)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Crédit", "×", "€–Zone", "µ"])
def test_encodings(file, encoding, name):
    assert_is_the_matrix(read_matrix(file(CLEAN.replace("A", name), encoding)), [name, *"BCD"])


def test_an_accent_matches_however_it_is_composed(file):
    text = CLEAN.replace("A", "\xe9", 1).replace("A", "e\u0301")
    assert_is_the_matrix(read_matrix(file(text)), ["\xe9", *"BCD"])


def test_the_content_decides_the_format(tmp_path):
    path = tmp_path / "matrix.dat"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert_is_the_matrix(read_matrix(path))
    FRAME.to_parquet(path)
    assert_is_the_matrix(read_matrix(path))
    for write in np.save, np.savez, scipy.io.mmwrite:
        with path.open("wb") as stream:
            write(stream, np.asfortranarray(MATRIX))
        assert_is_the_matrix(read_matrix(path), [1, 2, 3, 4])


def test_a_sparse_file_stays_sparse_and_lists_each_pair_once(file):
    header = "%%MatrixMarket matrix coordinate real symmetric\n1000000 1000000 2\n"
    text = header + "2 1 0.5\n1000000 7 0\n"
    entries = read_matrix(file(text)).data
    assert isinstance(entries, Entries)
    assert (entries.rows.tolist(), entries.values.tolist()) == ([1, 999_999], [0.5, 0])
    assert entries.cell(1) == "(1000000, 7)"
    assert len(read_table(file(text)).data) == 4


def test_a_list_keeps_repeats_and_weights(file):
    reading = read_matrix(file("n,x,y,r\n100,A,B,.2\n50,B,A,.3\n80,A,C,.1\n"))
    assert reading.data.values.tolist() == [0.2, 0.3, 0.1]
    assert reading.weights.tolist() == [100, 50, 80]
    with pytest.raises(InputError, match="two different values"):
        reading.frame(symmetric=True)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return io.BytesIO(stream.getvalue())


CELLS = [
    [],
    [None, "Correlations"],
    [None, None, *NAMES],
    [None, "A", 1, "0,2", -0.35, 0.6],
    [None, "B", 0.2, 1, 0.5, "#N/A"],
    [None, "C", -0.35, "50%", 1, 0.125],
    [None, "D", 0.6, None, 0.125, 1],
]


def test_the_only_sheet_with_a_table_is_found():
    reading = read_matrix(workbook(Notes=[["Read me"], ["Version", 2]], Data=CELLS))
    assert_is_the_matrix(reading)
    assert "'Data'" in reading.summary()


def test_several_sheets_need_a_choice():
    sheets = {"Old": [[1, 0], [0, 1]], "New": CELLS}
    with pytest.raises(InputError, match=r"'Old', 'New'.*--sheet"):
        read_matrix(workbook(**sheets))
    for sheet in "new", 2:
        assert_is_the_matrix(read_matrix(workbook(**sheets), sheet=sheet))
    with pytest.raises(InputError, match="no sheet 'Newer'"):
        read_matrix(workbook(**sheets), sheet="Newer")


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (
            "x,y\n1,2\n3,4\n5,6\n".replace(",", ",0,") + "\n" + CLEAN,
            "2 tables.*--table",
            {"table": 2},
        ),
        (CLEAN + "Total,1,2,3,4\n", "'Total' in line 6.*--skip 6", {"skip": [6]}),
        (CLEAN.replace("D\n", "D\nunit,%,%,%,%\n"), "line 1.*line 2.*--header 1", {"header": 1}),
        (CLEAN.replace("0.5,\n", "0.5,-99\n"), "-99 in line 3.*--missing=-99", {"missing": -99}),
        (CLEAN.replace(",,", ",tbd,"), "'tbd' in line 5, column 'B'", {"missing": "tbd"}),
        (FRAME.assign(SD=2.5).to_csv(), "--drop 'SD'", {"drop": "SD"}),
        (CLEAN.replace("0.5,\n", "0.5\n"), "line 3 has 4.*--as-is", {"as_is": True}),
    ],
)
def test_a_message_names_the_line_and_an_option_that_settles_it(file, text, message, remedy):
    with pytest.raises(InputError, match=message):
        read_matrix(file(text))
    assert_is_the_matrix(read_matrix(file(text), **remedy))


def test_a_triangle_that_may_be_a_covariance_needs_a_choice(file):
    text = ".5\n.3 .4\n"
    with pytest.raises(InputError, match="--diagonal or --no-diagonal"):
        read_matrix(file(text))
    assert read_matrix(file(text), diagonal=True).data.shape == (2, 2)
    assert read_matrix(file(text), diagonal=False).data.shape == (3, 3)
    assert read_matrix(file("4\n1 9\n")).data.shape == (2, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (",A,B\n", "no table of numbers"),
        ("1,.5,.2\n.5,1,.3\n", "square.*2 rows and 3 columns"),
        (CLEAN.replace("\nD", "\nE"), "'E' in line 5 has no column"),
        (CLEAN.replace("\nD", "\nC"), "'C' labels both line 4 and line 5"),
        (CLEAN.replace(",D", ",C"), "both named 'C'"),
        (CLEAN.replace("\nB", '\n"B'), "quote in line 3 is never closed"),
        ('"two\nlines"' + CLEAN.replace("-0.35,0.5", "-0.35,O.5"), "'O.5' in line 5"),
        (CLEAN.replace("0.6\n", "inf\n"), "line 2, column 'D' is infinite"),
        ("1\n.2 1\n.5\n.6 .1 .3 1\n", "line 3 has 1"),
        (GERMAN.replace("0,6\n", "0.6\n"), "'0.6' in line 2"),
        ("a,b,r,p\nA,B,.2,.01\nA,C,.3,.04\n", "--drop 'p'"),
        ("a,b,r,weight\nA,B,.2,1\nA,C,.3,-1\n", "weight in line 3"),
        ("a,b,r\nOil,Gas,.2\noil,Coal,.3\n", "'Oil' in line 2 and 'oil' in line 3"),
        ("a,b,r\nA,B,about .2\nA,C,.3\nB,C,.1\n", "line 2"),
        ("Variable,M,1,2,3\nAge,40,-,,\nPay,5,.3,-,\nJoy,3,.1,.2,-\n", "--drop 'M'"),
        ("a\x00b,1\n", "not text"),
    ],
)
def test_bad_files(file, text, message):
    with pytest.raises(InputError, match=message):
        read_matrix(file(text))
