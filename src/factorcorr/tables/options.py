"""The choices that settle what a file leaves open."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from factorcorr.core.arguments import check_choice
from factorcorr.core.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read a file. Each field is also a command-line option, such as ``--date-format``.

    None is needed unless a message asks for it. Lines and columns count from 1.

    Attributes
    ----------
    sheet : str, optional
        The name or number of a workbook's sheet.
    table : int, optional
        Which of several stacked tables to read.
    header : int, optional
        The line that holds the column names, or 0 if none does.
    skip : collection of int
        Lines to leave out.
    index : str, optional
        The name or number of the column that holds the row labels, or ``"none"``.
    drop : collection of str
        The names or numbers of columns to leave out.
    missing : collection of str or float
        Codes or words that mark a missing value, beside the usual ones.
    delimiter : str, optional
        The character between cells, or ``"tab"`` or ``"space"``.
    decimal : {".", ","}, optional
        The decimal mark.
    date_format : str, optional
        The format of the dates, such as ``"%d/%m/%Y"``.
    layout : {"wide", "long"}, optional
        Whether the file is a table or a list of cells.
    diagonal : bool, optional
        Whether a triangle without labels includes the diagonal.
    transpose : bool
        Swap the rows and columns of a table.
    as_is : bool
        Take doubtful rows, columns and values as data: totals, short rows, codes like -999.
    """

    sheet: str | None = None
    table: int | None = None
    header: int | None = None
    skip: Collection[int] = ()
    index: str | None = None
    drop: Collection[str] = ()
    missing: Collection[str | float] = ()
    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    layout: str | None = None
    diagonal: bool | None = None
    transpose: bool = False
    as_is: bool = False

    def __post_init__(self) -> None:
        for name in "skip", "drop", "missing":
            if isinstance(value := getattr(self, name), str | int | float):
                object.__setattr__(self, name, (value,))
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.layout is not None:
            check_choice("layout", self.layout, ("wide", "long"))
        delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.delimiter or "")
        object.__setattr__(self, "delimiter", delimiter := delimiter or self.delimiter)
        if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
            raise InputError(
                f"delimiter must be one ASCII character, 'tab' or 'space', not {delimiter!r}."
            )

    @property
    def codes(self) -> list[float]:
        """Those of `missing` that are numbers."""
        found = []
        for code in self.missing:
            with suppress(ValueError):
                found.append(float(str(code).replace(",", ".")))
        return found
