import io

import numpy as np
import pandas as pd
import pytest

from factorcorr import Entries, InputError
from factorcorr.tables import read_panel, read_table, returns_from_prices
from factorcorr.tables.prices import look_like_prices

DATES = pd.date_range("2024-01-08", periods=10, name="date")
VALUES = np.random.default_rng(0).normal(size=(10, 3)).round(2) * [1, 1, 0] + [0, 0, 1234.5]
VALUES[:, 2] += np.arange(10) % 4 * 1000
VALUES[2, 0] = VALUES[7, 1] = np.nan
PANEL = pd.DataFrame(VALUES, DATES, ["x", "y", "z"])
CLEAN = PANEL.to_csv()
LONG = PANEL.reset_index().melt("date")


def with_total(frame):
    return frame.assign(Total=frame.sum(axis=1))


DATED = {
    "clean": CLEAN,
    "newest first": PANEL[::-1].to_csv(),
    "date last": PANEL.assign(date=DATES).to_csv(index=False),
    "row numbers too": PANEL.reset_index().to_csv(),
    "day first": PANEL.to_csv(date_format="%d/%m/%Y"),
    "month first": PANEL[::-1].to_csv(date_format="%m/%d/%y"),
    "month names": PANEL.to_csv(date_format="%d %b %Y"),
    "offsets": PANEL.to_csv(date_format="%Y-%m-%d 01:00:00+01:00"),
    "thousands": PANEL.to_csv(float_format="{:,.2f}".format),
    "currency": PANEL.to_csv(float_format="${:,.2f}".format),
    "continental": PANEL.to_csv(sep=";", float_format="{:_.2f}".format, date_format="%d/%m/%Y")
    .replace(".", ",")
    .replace("_", "."),
    "titles": "Daily data\nin euros, unadjusted\n\n" + CLEAN + "Source: made up\n",
    "long": LONG.to_csv(index=False),
    "long, variable first": LONG[["variable", "date", "value"]].dropna().to_csv(index=False),
}


@pytest.mark.parametrize("form", DATED)
def test_each_dated_form_gives_the_same_panel(file, form):
    data = read_panel(file(DATED[form])).data
    np.testing.assert_array_equal(data, VALUES)
    assert list(data.columns) == ["x", "y", "z"]
    assert list(data.index) == list(DATES)


@pytest.mark.parametrize("frame", [PANEL, PANEL.reset_index(), LONG])
def test_parquet_and_workbooks(frame):
    frame.to_parquet(parquet := io.BytesIO())
    frame.to_excel(book := io.BytesIO(), index=frame is PANEL)
    for saved in parquet, book:
        data = read_panel(io.BytesIO(saved.getvalue())).data
        np.testing.assert_array_equal(data, VALUES)
        assert list(data.index) == list(DATES)


@pytest.mark.parametrize(
    "text",
    [
        PANEL.to_csv(index=False),
        PANEL.to_csv(index=False, header=False),
        PANEL.reset_index(drop=True).to_csv(),
        PANEL.set_axis(pd.Index([7, 3, 9, 1, 4, 8, 2, 6, 5, 11], name="subject_id")).to_csv(),
        PANEL.set_axis(pd.Index(range(202401, 202411), name="Month"))[::-1].to_csv(),
        PANEL.set_axis([10107, 14593, 11850], axis=1).to_csv(),
        pd.DataFrame(VALUES).to_csv(index=False),
        pd.DataFrame(VALUES).to_csv(),
    ],
)
def test_labels_of_any_kind_are_not_taken_for_data(file, text):
    np.testing.assert_array_equal(read_panel(file(text)).data, VALUES)


def test_answers_to_a_survey_are_not_taken_for_labels(file, rng):
    answers = rng.integers(1, 6, (40, 4))
    answers[0] = 1, 2, 3, 4
    for header in True, False:
        text = pd.DataFrame(answers, columns=list("abcd")).to_csv(index=False, header=header)
        np.testing.assert_array_equal(read_panel(file(text)).data, answers)


def test_a_row_of_gaps_keeps_its_place(file):
    assert read_table(file("1.5,2,3\n,,\n4,5,6.5\n")).data.shape == (3, 3)
    assert read_table(file("user,a,b\nu1,,\nu2,1,2\nu3,3,4\nu4,,\n")).data.shape == (4, 2)


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (CLEAN + "Average,1,2,3\n", "Line 12.*--skip 12", {"skip": 12}),
        (CLEAN.replace("z\n", "z\nTransform:,5,5,2\n"), "Line 2.*--skip 2", {"skip": 2}),
        (CLEAN + "Beta,1,2,3\n", "'Beta' in line 12 is not a date", {"skip": 12}),
        (CLEAN + "2024-01-17,1,2,3\n", "both line 11 and line 12", {"skip": 12}),
        (CLEAN + "2024-01-18,0.3", "line 12 has 2", {"skip": 12}),
        (CLEAN + "2024-01-18,shut,shut,shut\n", "'shut' in line 12", {"skip": 12}),
        (pd.DataFrame([*VALUES, np.nansum(VALUES, 0)]).to_csv(index=False), "totals", {"skip": 12}),
        (
            PANEL.assign(u=1, v=2).pipe(with_total).to_csv(),
            "sums up",
            {"drop": ["u", "v", "Total"]},
        ),
        (PANEL.to_csv(na_rep="-99.99"), "-99.99 in line 4", {"missing": -99.99}),
        (PANEL.assign(note="fine").to_csv(), "'note' holds text.*--drop", {"drop": "note"}),
        (
            pd.DataFrame([*VALUES, np.nanmean(VALUES, 0)]).to_csv(index=False),
            "totals",
            {"skip": 12},
        ),
        (
            PANEL.set_axis(
                pd.MultiIndex.from_product([[2023, 2024], range(1, 6)], names=["year", "month"])
            ).to_csv(),
            "--drop 'month'",
            {"drop": "month"},
        ),
        (PANEL.T.to_csv(), "--transpose", {"transpose": True}),
        (
            PANEL.set_axis(pd.Index(range(50, 80, 3), name="k")).to_csv(),
            "--index 'k'",
            {"index": "k"},
        ),
        ("Price,x,y,z\nTicker,S,S,S\nDate,,,\n" + CLEAN[11:], "--header 1", {"header": 1}),
    ],
)
def test_a_message_names_the_line_and_an_option_that_settles_it(file, text, message, remedy):
    with pytest.raises(InputError, match=message):
        read_panel(file(text))
    np.testing.assert_array_equal(read_panel(file(text), **remedy).data, VALUES)


def test_an_ordinary_99_is_not_a_code(file, rng):
    scores = rng.integers(40, 99, (30, 3))
    scores[4, 1] = 99
    np.testing.assert_array_equal(read_panel(file(pd.DataFrame(scores).to_csv())).data, scores)


@pytest.mark.parametrize(
    ("text", "mark"), [("a;b\n1.234;5\n2.500;7\n", "."), ("a;b\n1,234;5\n2,500;7\n", ",")]
)
def test_a_mark_that_may_group_thousands_needs_a_choice(file, text, mark):
    with pytest.raises(InputError, match=r"line 2.*--decimal"):
        read_panel(file(text))
    assert read_panel(file(text), decimal=mark).data.iloc[0, 0] == 1.234
    assert read_panel(file(text), decimal=".,".replace(mark, "")).data.iloc[0, 0] == 1234


def test_dates_whose_order_is_in_doubt_need_a_format(file):
    text = "date,a,b\n03/01/2024,1.5,2\n01/02/2024,3.5,4\n02/03/2024,5.5,6\n04/02/2024,7.5,9\n"
    with pytest.raises(InputError, match="--date-format"):
        read_panel(file(text))
    assert read_panel(file(text), date_format="%d/%m/%Y").data["b"].tolist() == [2, 4, 9, 6]
    assert read_panel(file(text), date_format="%m/%d/%Y").data["b"].tolist() == [4, 6, 2, 9]


def test_a_long_panel_with_two_values_for_a_cell_is_refused(file):
    with pytest.raises(InputError, match="Line 2 and line 32 both give 'x'"):
        read_panel(file(LONG.to_csv(index=False) + "2024-01-08,x,5\n"))


def test_a_list_of_ratings_stays_a_list(file):
    cells = [(user, item, user + item / 10) for user in (5, 3, 8) for item in (2, 9, 4)]
    text = "".join("{},{},{}\n".format(*cell) for cell in cells)
    with pytest.raises(InputError, match="--layout"):
        read_table(file(text))
    assert read_table(file(text), layout="wide").data.shape == (9, 3)
    for reading in (
        read_table(file(text), layout="long"),
        read_table(file("user,item,stars\n" + text)),
    ):
        assert isinstance(reading.data, Entries)
        assert reading.frame().loc[8, 9] == 8.9


def test_a_file_of_many_chunks_reads_exactly(rng):
    values = rng.normal(size=(700, 200))
    values[rng.random(values.shape) < 0.1] = np.nan
    frame = pd.DataFrame(values).add_prefix("v").rename(index="row, {}".format)
    reading = read_table(io.BytesIO(frame.to_csv(na_rep="NA").encode()))
    pd.testing.assert_frame_equal(reading.data, frame, check_exact=True)


def test_no_return_spans_a_gap():
    days = pd.to_datetime(
        ["2024-01-04", "2024-01-05", "2024-01-08", "2024-01-09", "2024-01-10", "2024-09-02"]
    )
    prices = pd.DataFrame({"a": [100, 110, np.nan, 50, 60, 600]}, days)
    returns = returns_from_prices(prices)
    np.testing.assert_allclose(returns["a"], [0.1, np.nan, np.nan, 0.2, np.nan])
    assert returns.index.equals(days[1:])
    with pytest.raises(InputError, match=r"0 at \(2024-01-09.*'a'\): a price must be positive"):
        returns_from_prices(prices.replace(50, 0))


def test_prices_are_told_from_observations(rng):
    steps = pd.DataFrame(rng.normal(size=(200, 5)))
    assert look_like_prices(100 + steps.cumsum())
    assert not look_like_prices(100 + steps)


def test_a_code_for_gaps_leaves_labels_and_weights_alone(file):
    panel = read_panel(file("id,8,9\n8,1,9\n9,9,2\n10,3,4\n"), missing=9).data
    assert (list(panel), list(panel.index), panel.count().sum()) == ([8, 9], [8, 9, 10], 4)
    listed = read_table(file("user,item,stars,weight\n9,a,9,1\n9,b,2,9\n8,a,3,1\n"), missing=9)
    np.testing.assert_array_equal(listed.data.values, [np.nan, 2, 3])
    assert listed.weights.tolist() == [1, 9, 1]


def test_a_first_row_that_counts_is_never_lost_in_silence(file):
    products = pd.DataFrame(np.outer([1, 5, 2, 7], np.arange(1, 11)))
    assert read_table(file(products.iloc[:, :3].to_csv(header=False, index=False))).data.shape == (
        4,
        3,
    )
    text = products.to_csv(header=False, index=False)
    with pytest.raises(InputError, match="--header 0"):
        read_table(file(text))
    np.testing.assert_array_equal(read_table(file(text), header=0).data, products)
