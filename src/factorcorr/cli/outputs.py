"""Where a command's results go. Every target is checked before the work begins."""

import os
import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import click

from factorcorr import tables
from factorcorr.core.decomposition import Decomposition
from factorcorr.core.errors import InputError
from factorcorr.core.memory import check_dense
from factorcorr.core.repair import Repair
from factorcorr.tables.sheets import check_sheet_size, loadings_table
from factorcorr.tables.writing import check_ending


@dataclass(frozen=True)
class Outputs:
    """The output options of a command."""

    output: tuple[str, ...] = ()
    loadings: str | None = None
    outliers: str | None = None
    report: str | None = None
    save: str | None = None
    json: bool = False
    covariance: bool = False

    @classmethod
    def take(cls, settings: dict[str, Any]) -> Self:
        """Remove the output options from a command's settings."""
        names = [field.name for field in fields(cls) if field.name in settings]
        return cls(**{name: settings.pop(name) for name in names})

    @property
    def paths(self) -> list[str]:
        """Every target."""
        return [*self._tables, *(path for path in (self.report, self.save) if path is not None)]

    @property
    def _tables(self) -> list[str]:
        others = self.loadings, self.outliers
        return [*self.output, *(path for path in others if path is not None)]

    def check(self, inputs: list[str]) -> None:
        """Refuse targets that cannot be written, or that would overwrite an input or each other."""
        if "-" in (self.report, self.save):
            raise click.UsageError("--report and --save need a file name.")
        if self.paths.count("-") + self.json > 1:
            raise click.UsageError("Only one result can go to standard output.")
        files = [path for path in self.paths if path != "-"]
        for at, path in enumerate(files):
            if any(_overwrites(path, source) for source in inputs):
                raise InputError(
                    f"{path} is an input, and is never overwritten. Choose another name."
                )
            if os.path.realpath(path) in map(os.path.realpath, files[:at]):
                raise InputError(f"Two results would go to {path}.")
            if os.path.isdir(path) or not path or not Path(path).resolve().parent.is_dir():
                raise InputError(f"{path!r} must name a file in a folder that exists.")
            if path in self._tables:
                check_ending(path)

    def check_size(self, height: int, width: int) -> None:
        """Refuse a matrix that is too large to write."""
        if self.output:
            check_dense((height, width), "-o cannot be used, though --save and --loadings can: it")
        if any(path.lower().endswith(".xlsx") for path in self.output):
            check_sheet_size(height, width)

    def write(self, result: Any, given: Any, preface: str, progress: bool) -> None:
        """Write each target, and say so."""
        if self.save is not None:
            from factorcorr.core.storage import save

            save(result, self.save)
            _announce("result", self.save)
        for path in self.output:
            tables.write_result(
                result,
                _target(path),
                given=given,
                covariance=self.covariance,
                preface=preface,
                progress=progress,
            )
            _announce(self._matrix_name(result), path)
        if self.loadings is not None:
            tables.write_table(loadings_table(result), _target(self.loadings), progress=progress)
            _announce("loadings", self.loadings)
        if self.outliers is not None:
            listed = result.outliers()
            tables.write_table(listed, _target(self.outliers), index=False, progress=progress)
            _announce("outliers", self.outliers)
        if self.report is not None:
            from factorcorr.plots.page import write_report

            write_report(result, self.report, given=given, preface=preface)
            _announce("report", self.report)

    def _matrix_name(self, result: Any) -> str:
        if isinstance(result, Decomposition):
            return "low-rank part"
        in_units = self.covariance or (isinstance(result, Repair) and result.is_covariance)
        return "covariance matrix" if in_units else "correlation matrix"


def _overwrites(target: str, source: str) -> bool:
    """Tell whether `target` is an input under any name, or would land inside a data set."""
    if os.path.isdir(source):
        return Path(target).resolve().is_relative_to(Path(source).resolve())
    try:
        read = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
        return os.path.isfile(target) and os.path.samestat(read, os.stat(target))
    except OSError:
        return False


def _target(path: str) -> Any:
    return sys.stdout.buffer if path == "-" else path


def _announce(what: str, path: str) -> None:
    if path == "-":
        sys.stdout.buffer.flush()
    else:
        click.echo(f"Wrote the {what} to {path}.", err=True)
