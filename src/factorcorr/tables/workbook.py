"""A sheet of an xlsx workbook as a grid."""

import datetime
import io
import re
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from factorcorr.core.errors import InputError
from factorcorr.core.types import IntArray
from factorcorr.tables import numbers
from factorcorr.tables.grid import NUMBER, Grid
from factorcorr.tables.limits import MOST_SHEET_CELLS, check_cells
from factorcorr.tables.options import Options

#: The first and last sheet of a workbook that `write_workbook` made.
MATRIX_SHEET, SUMMARY_SHEET = "Matrix", "Summary"

_FILLED_CELL = re.compile(rb"""\sr=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>/]*>""")
_SHARED_STRINGS = re.compile(rb"""uniqueCount=["'](\d{1,30})""")


def read_workbook(data: bytes, options: Options, notes: list[str]) -> Grid:
    """Return the sheet that was asked for, or else the only one that holds a table."""
    _check_extent(data)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if options.sheet is not None:
        names = [choose(str(options.sheet), names)]
    elif names[:1] == [MATRIX_SHEET] and names[-1] == SUMMARY_SHEET:
        names = names[:1]
    else:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    contents = {name: _rows(book, name) for name in names}
    if len(names) > 1:
        names = [name for name in names if _holds_table(contents[name])] or names[:1]
    name = choose(None, names)
    if len(sheets) > 1:
        notes.append(f"Read the sheet {name!r}.")
    return _grid(contents[name], options.decimal)


def choose(wanted: str | None, names: list[str]) -> str:
    """Return the sheet with this name or number, or the only one."""
    listed = ", ".join(map(repr, names))
    if not names:
        raise InputError("The file has no visible sheet.")
    if wanted is None:
        if len(names) > 1:
            raise InputError(f"Several sheets hold a table: {listed}. Choose one with --sheet.")
        return names[0]
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    known = numbered | {name.strip().casefold(): name for name in names}
    if (name := known.get(wanted.strip().casefold())) is None:
        raise InputError(f"There is no sheet {wanted!r}. The sheets are {listed}.")
    return name


def _rows(book: Any, name: str) -> list[list[Any]]:
    return book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)


def _holds_table(rows: list[list[Any]]) -> bool:
    return (_grid(rows, ".").kinds == NUMBER).sum() >= 3


def _check_extent(data: bytes) -> None:
    """Refuse a stray cell far out: calamine allocates the rectangle, and aborts if it cannot."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            xml = archive.read(member)
            if (count := _SHARED_STRINGS.search(xml[:2000])) and int(count[1]) > MOST_SHEET_CELLS:
                raise InputError("The workbook is damaged: it claims too many strings.")
            letters, last_row = set(), 0
            for start in range(0, len(xml), 2**22):
                if cells := _FILLED_CELL.findall(xml, start, start + 2**22 + 200):
                    columns, rows = zip(*cells, strict=True)
                    letters |= set(columns)
                    last_row = max(last_row, *map(int, set(rows)))
            last_column = max(map(_column_number, letters), default=0)
            check_cells(last_row, last_column, MOST_SHEET_CELLS)


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**power for power, code in enumerate(letters.upper()[::-1]))


def _grid(rows: list[list[Any]], decimal: str | None) -> Grid:
    # One more empty column, as text has, leaves room to shift a header that lacks its corner.
    cells = np.full((len(rows), max(map(len, rows), default=0) + 1), "", object)
    cells[:, :-1] = rows or cells[:, :-1]
    flat = cells.ravel()
    typed = np.fromiter((type(cell) in (float, int, bool) for cell in flat), bool, flat.size)
    values, kinds = np.empty(flat.size), np.full(flat.size, NUMBER, np.uint8)
    values[typed] = flat[typed]
    rest = np.flatnonzero(~typed)
    text = pa.array([_spelled(cell) or None for cell in flat[rest]], pa.string())
    decimal = decimal or numbers.decimal_mark(
        [text], points_group=False, place=lambda cell: f"row {rest[cell] // cells.shape[1] + 1}"
    )
    values[rest], kinds[rest] = numbers.parse(text, decimal)

    def spell(rows: IntArray, columns: IntArray) -> Any:
        return pa.array([_spelled(cell) for cell in cells[rows, columns]], pa.string())

    return Grid.of(values.reshape(cells.shape), kinds.reshape(cells.shape), spell)


def _spelled(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ")
    return str(cell)
