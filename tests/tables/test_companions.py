import numpy as np
import pytest

from factorcorr import InputError
from factorcorr.tables import as_fixed, read_beside, read_matrix, read_table

NAN = np.nan


@pytest.fixture
def matrix(file):
    return read_matrix(file(",A,B,C,D\nA,1\nB,.2,1\nC,.3,.4,1\nD,.1,.1,.1,1\n"))


@pytest.mark.parametrize(
    "text",
    [
        ",C,A,B\nB,3,2,\nC,,,\nA,,,\n",
        ",a,c\nb,2,3\n",
        "x,y,w\nB,A,2\nB,C,3\n",
        "NA,NA,NA,NA\n2,NA,3,NA\nNA,NA,NA,NA\nNA,NA,NA,NA\n",
    ],
)
def test_each_form_lines_up_with_the_matrix(file, matrix, text):
    frame = read_beside(file(text), matrix).frame()
    assert frame.stack().dropna().to_dict() == {("B", "A"): 2, ("B", "C"): 3}
    assert list(frame) == list("ABCD")


def test_the_size_of_the_matrix_tells_whether_a_triangle_has_its_diagonal(file, matrix):
    assert read_beside(file("1\n1 1\n0 0 1\n"), matrix).data.loc["D", "C"] == 1


@pytest.mark.parametrize(
    "text", ["1\n2\n3\n4\n", "name,weight\nD,4\nA,1\nB,2\nC,3\n", "A,1\nB,2\nC,3\nD,4\n"]
)
def test_one_column_gives_a_value_for_each_variable(file, matrix, text):
    assert read_beside(file(text), matrix).data.to_dict() == {"A": 1, "B": 2, "C": 3, "D": 4}


def test_a_rectangular_matrix(file):
    table = read_table(file(",a,b\nx,1.5,2\ny,3,4\nz,5,6\n"))
    found = read_beside(file(",b,a\nz,1,2\nx,3,4\n"), table, symmetric=False)
    np.testing.assert_array_equal(found.data, [[4, 3], [NAN, NAN], [2, 1]])


def test_fixed_entries_are_a_mask_or_values(file, matrix):
    mask = as_fixed(read_beside(file(",A,B\nA,FALSE,TRUE\nB,TRUE,FALSE\n"), matrix))
    assert np.argwhere(mask.toarray()).tolist() == [[0, 1], [1, 0]]
    assert as_fixed(read_beside(file("C,A,.5\n"), matrix)).cell(0) == "('C', 'A')"
    peg = read_beside(file("C,A,1\n"), matrix)
    with pytest.raises(InputError, match="--fixed-as"):
        as_fixed(peg)
    assert as_fixed(peg, "values").values.tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"), [("A,E,2\n", "names 'E'"), ("1,2\n2,1\n", "2 rows without")]
)
def test_a_file_for_another_matrix_is_refused(file, matrix, text, message):
    with pytest.raises(InputError, match=message):
        read_beside(file(text), matrix)
