"""The options that commands share, and help that shows them in sections."""

from collections.abc import Callable
from typing import Any, TypeAlias

import click

Decorator: TypeAlias = Callable[[Any], Any]

MODEL, OUTPUT, READING, SOLVER = "Model", "Output", "Reading (if a message asks)", "Solver"
BESIDE = "FILE[#SHEET]"


class _Option(click.Option):
    def __init__(self, *declarations: Any, section: str, **settings: Any) -> None:
        super().__init__(*declarations, **settings)
        self.section = section


class Verb(click.Command):
    """A command whose options are listed in sections."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write each section."""
        for section in OUTPUT, MODEL, READING, SOLVER:
            shown = [each for each in self.params if getattr(each, "section", None) == section]
            with formatter.section(section):
                formatter.write_dl(
                    [record for each in shown if (record := each.get_help_record(ctx))]
                )


class _OrAuto(click.ParamType):
    """A number, or the word ``auto``."""

    def __init__(self, number: click.ParamType) -> None:
        self._number, self.name = number, f"{number.name}|auto"

    def convert(self, value: Any, param: Any, ctx: click.Context | None) -> Any:
        return value if value == "auto" else self._number.convert(value, param, ctx)


COUNT, NUMBER = _OrAuto(click.INT), _OrAuto(click.FLOAT)


def option(section: str, flags: str, text: str, **settings: Any) -> Decorator:
    """Declare an option; `flags` holds its spellings, separated by spaces."""
    return click.option(*flags.split(), cls=_Option, section=section, help=text, **settings)


def flag(section: str, flags: str, text: str) -> Decorator:
    """Declare an option without a value."""
    return option(section, flags, text, is_flag=True)


def choice(section: str, flags: str, text: str, *choices: str) -> Decorator:
    """Declare an option that takes one of some words."""
    return option(section, flags, text, type=click.Choice(choices))


def together(*decorators: Decorator) -> Decorator:
    """Join decorators, which then apply as if written one above the other."""

    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _line_numbers(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[int]:
    lines: list[int] = []
    for part in ",".join(given).split(",") if given else ():
        first, _, last = part.partition("-")
        within: click.ParamType = click.IntRange(1, 10**9)
        start, stop = (within.convert(end, param, ctx) for end in (first, last or first))
        if not 0 <= stop - start < 10**6:
            raise click.BadParameter(f"{part} must run upward, over at most a million lines.")
        lines += range(start, stop + 1)
    return lines


_MANY: dict[str, Any] = {"multiple": True}

shared = together(
    click.argument("file"),
    option(
        OUTPUT,
        "-o --output",
        "Write the matrix as csv, tsv, xlsx, parquet or npy, by the name's ending; - is standard "
        "output. May be repeated.",
        metavar="OUT",
        **_MANY,
    ),
    option(OUTPUT, "--report", "Write a self-contained page with charts.", metavar="OUT.html"),
    option(OUTPUT, "--save", "Save the result for factorcorr.load.", metavar="OUT.fcz"),
    flag(OUTPUT, "--json", "Also print the summary to standard output, as JSON."),
    option(READING, "--sheet", "The sheet of a workbook, by name or number.", metavar="SHEET"),
    option(READING, "--table", "Which of several stacked tables.", type=int, metavar="N"),
    option(READING, "--header", "The line of column names; 0 if none.", type=int, metavar="LINE"),
    option(
        READING,
        "--skip",
        "Lines to leave out, such as 2 or 1-4,90.",
        metavar="LINES",
        callback=_line_numbers,
        **_MANY,
    ),
    option(READING, "--index", "The column of row labels, or none.", metavar="COLUMN"),
    option(READING, "--drop", "A column to leave out. May be repeated.", metavar="COLUMN", **_MANY),
    option(READING, "--missing", "A code for a gap. May be repeated.", metavar="CODE", **_MANY),
    option(READING, "--delimiter", "A character, tab or space.", metavar="CHAR"),
    choice(READING, "--decimal", "The decimal mark.", ".", ","),
    choice(READING, "--layout", "A table, or a list of cells.", "wide", "long"),
    flag(READING, "--as-is", "Take doubtful rows and values as data."),
    option(SOLVER, "--tol", "The optimality error that counts as converged.", type=float),
    option(SOLVER, "--max-iter", "The iteration limit.", type=int),
    option(SOLVER, "--random-state", "The seed; 0 by default.", type=int),
    option(SOLVER, "-j --n-jobs", "The number of threads; -1 is every core.", type=int),
)
diagonal = option(
    READING, "--diagonal/--no-diagonal", "Whether a bare triangle has its diagonal.", default=None
)
transpose = flag(READING, "--transpose", "Swap rows and columns.")
rank = option(MODEL, "--rank", "The number of factors; by default from the data.", type=COUNT)
loadings = option(OUTPUT, "--loadings", "Write the loadings, a row per variable.", metavar="OUT")
rotate = choice(OUTPUT, "--rotate", "Turn the factors for easy reading.", "varimax", "promax")
penalty = option(MODEL, "--penalty", "The penalty on the low-rank part.", type=NUMBER)
corrections = option(MODEL, "--corrections", "Rounds of the penalty's correction.", type=COUNT)
constraints = together(
    option(MODEL, "--weights", "How much each entry counts.", metavar=BESIDE),
    option(
        MODEL, "--fixed", "Entries that must hold: a mask of 0 and 1, or values.", metavar=BESIDE
    ),
    choice(MODEL, "--fixed-as", "What a file of 0 and 1 for --fixed means.", "mask", "values"),
)
