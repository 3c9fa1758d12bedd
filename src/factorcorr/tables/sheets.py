"""A result as a workbook to hand on."""

import datetime
import io
import math
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pandas as pd

from factorcorr.core.decomposition import Decomposition
from factorcorr.core.errors import InputError
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.repair import Repair
from factorcorr.tables.comparison import UNCHANGED, changes_table, given_cells
from factorcorr.tables.limits import MOST_SHEET_CELLS
from factorcorr.tables.progress import writing
from factorcorr.tables.workbook import MATRIX_SHEET, SUMMARY_SHEET

_FILLED, _CHANGED = 1, 2
_COLOURS = {_FILLED: "#CFE5F7", _CHANGED: "#FDE3C0"}
_MOST_ROWS, _MOST_COLUMNS = 2**20 - 1, 2**14 - 1
_MOST_LISTED = 10_000


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table, and for each cell whether it was filled or changed."""

    name: str
    frame: Any
    marks: np.ndarray | None = None
    index: bool = True


class _Exact(float):
    """XlsxWriter prints 16 digits, and a double needs up to 17."""

    def __format__(self, specification: str) -> str:
        return repr(self)


def check_sheet_size(height: int, width: int) -> None:
    """Refuse a table that a sheet cannot hold."""
    if height > _MOST_ROWS or width > _MOST_COLUMNS or height * width > MOST_SHEET_CELLS:
        raise InputError(
            f"A table of {height:,} × {width:,} is too large for a workbook. Use csv or parquet."
        )


def main_matrix(result: FactorModel | Repair | Decomposition, covariance: bool) -> Any:
    """Return the matrix that a result is wanted for."""
    if isinstance(result, Decomposition):
        return pd.DataFrame(result.low_rank(), copy=False)
    in_units = covariance or isinstance(result, Repair)
    return pd.DataFrame(result.covariance() if in_units else result.correlation(), copy=False)


def loadings_table(result: FactorModel | Decomposition) -> Any:
    """Return a row for each variable or column, with its loadings and what else is known of it."""
    names = [f"F{at + 1}" for at in range(result.rank)]
    if isinstance(result, Decomposition):
        return pd.DataFrame(result.right_vectors * result.singular_values, result.col_labels, names)
    table = pd.DataFrame(np.asarray(result.loadings), result.labels, names)
    table["uniqueness"] = np.asarray(result.uniqueness)
    if result.coverage is not None:
        table["mean"], table["scale"] = np.asarray(result.mean), np.asarray(result.scale)
        table["rows used"] = result.coverage.rows_used
    return table


def result_sheets(
    result: FactorModel | Repair | Decomposition, given: Any, covariance: bool, preface: str
) -> list[Sheet]:
    """Return the sheets of a result's workbook."""
    matrix = main_matrix(result, covariance)
    check_sheet_size(*matrix.shape)
    marks, legend = _marks(result, given)
    sheets = [Sheet(MATRIX_SHEET, matrix, marks)]
    if isinstance(result, Repair):
        sheets.append(Sheet("Changes", changes_table(result, None, _MOST_LISTED), index=False))
    else:
        sheets.append(Sheet("Loadings", loadings_table(result)))
    if isinstance(result, Decomposition):
        sheets.append(Sheet("Outliers", result.outliers()[:_MOST_ROWS], index=False))
    lines = [*preface.splitlines(), *result.summary().splitlines()]
    keys = np.array([0] * len(lines) + list(legend))[:, None]
    summary = pd.DataFrame({"Summary": lines + list(legend.values())})
    return [*sheets, Sheet(SUMMARY_SHEET, summary, keys, index=False)]


def write_sheets(sheets: list[Sheet], file: IO[bytes], progress: bool) -> None:
    """Write a workbook. Text is always written as text, never as a formula or a link."""
    import xlsxwriter

    for sheet in sheets:
        check_sheet_size(*sheet.frame.shape)
    # XlsxWriter leaves its archive and scratch files open after an error, so it gets its own.
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        book = xlsxwriter.Workbook(packed, options)
        try:
            for sheet in sheets:
                _write_sheet(book, sheet, progress)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            for page in book.worksheets():
                with suppress(OSError):
                    page.row_data_fh.close()
    file.write(packed.getbuffer())


def _marks(result: Any, given: Any) -> tuple[np.ndarray | None, dict[int, str]]:
    filled = "Blue cells of the matrix were blank, and have been filled in."
    changed = "Orange cells of the matrix differ from those given."
    if isinstance(result, FactorModel) and result.coverage is not None:
        seen = np.concatenate([met for _, met in result.coverage.meetings.strips()])
        return _FILLED * ~seen, {_FILLED: "Blue cells are pairs that no row holds together."}
    if given is None and not isinstance(result, Repair):
        return None, {}
    before = given_cells(result, given)
    if isinstance(result, Decomposition):
        moved, changed = result.sparse.toarray() != 0, "Orange cells held an outlier."
    else:
        moved = abs(np.asarray(result.correlation()) - before) > UNCHANGED
    marks = np.where(np.isnan(before), np.uint8(_FILLED), np.uint8(_CHANGED) * moved)
    return marks, {_FILLED: filled, _CHANGED: changed}


def _write_sheet(book: Any, sheet: Sheet, progress: bool) -> None:
    page, frame, left = book.add_worksheet(sheet.name), sheet.frame, int(sheet.index)
    bold = book.add_format({"bold": True})
    sizes = np.abs(frame.select_dtypes("float").to_numpy()[:200])
    ordinary = sizes.size and 0.05 <= np.fmax.reduce(sizes, axis=None) < 1e9
    digits = {"num_format": "0.000"} if ordinary else {}
    plain = [None, *(book.add_format({"bg_color": colour}) for colour in _COLOURS.values())]
    styles = [book.add_format(digits)]
    styles += [book.add_format(digits | {"bg_color": colour}) for colour in _COLOURS.values()]
    page.freeze_panes(1, left)
    page.set_column(left, left + frame.shape[1] - 1, 120 if sheet.name == SUMMARY_SHEET else 12)
    if sheet.index:
        page.set_column(0, 0, min(40, 2 + max(8, *(len(str(each)) for each in frame.index[:200]))))
    for column, label in enumerate(frame.columns, left):
        _write_cell(page, 0, column, label, bold)
    rows = frame.to_numpy(None if all(dtype.kind == "f" for dtype in frame.dtypes) else object)
    unmarked = [0] * frame.shape[1]
    for row, label in enumerate(writing(frame.index, progress)):
        if sheet.index:
            _write_cell(page, row + 1, 0, label, bold)
        marks = unmarked if sheet.marks is None else sheet.marks[row].tolist()
        for column, (cell, mark) in enumerate(zip(rows[row].tolist(), marks, strict=True), left):
            if type(cell) is float and math.isfinite(cell):
                page.write_number(row + 1, column, _Exact(cell), styles[mark])
            else:
                _write_cell(page, row + 1, column, cell, plain[mark])


def _write_cell(page: Any, row: int, column: int, cell: Any, style: Any) -> None:
    if isinstance(cell, float) and math.isnan(cell):
        return
    if (
        isinstance(cell, int | float | np.number)
        and not isinstance(cell, bool)
        and abs(float(cell)) < 1e15
    ):
        page.write_number(row, column, _Exact(cell), style)
        return
    text = str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.date) else str(cell)
    if text.startswith("<r>") and text.endswith("</r>"):
        text += " "  # XlsxWriter would copy such text into the sheet as markup.
    page.write_string(row, column, text, style)
