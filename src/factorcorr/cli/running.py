"""One command from start to end: check, read, solve, tell and write."""

import shutil
import sys
import textwrap
import warnings
from contextlib import ExitStack
from typing import Any

import click

import factorcorr
from factorcorr.cli.digest import as_json
from factorcorr.cli.errors import UNSOLVED
from factorcorr.cli.inputs import input_paths, read_problem
from factorcorr.cli.outputs import Outputs
from factorcorr.core.errors import ConvergenceWarning, UndeterminedWarning


def run(verb: str, options: dict[str, Any]) -> None:
    """Run a verb on files. What is left of the options after reading goes to the verb."""
    settings = {name: value for name, value in options.items() if _is_given(name, value)}
    outputs, rotation = Outputs.take(settings), settings.pop("rotate", None)
    outputs.check(input_paths(settings))
    progress = sys.stderr.isatty()
    with ExitStack() as stack:
        problem = read_problem(verb, settings, stack)
        _tell("\n".join(problem.account))
        width = problem.data.shape[1]
        outputs.check_size(problem.data.shape[0] if verb == "decompose" else width, width)
        with warnings.catch_warnings():
            # The summary says the same, in its place.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.simplefilter("ignore", UndeterminedWarning)
            solve = getattr(factorcorr, verb)
            result = solve(problem.data, **problem.arguments, **settings, progress=progress)
        if rotation is not None:
            result = result.rotated(rotation)
        _tell(result.summary())
        outputs.write(result, problem.data, "\n".join(problem.account), progress)
    if outputs.json:
        click.echo(as_json(verb, result, problem.account, outputs.paths))
    elif not outputs.paths:
        _tell("Nothing was written. Add -o OUT.csv, -o OUT.xlsx or --report OUT.html.")
    if not result.info.converged:
        _tell("The result is valid, but it is not optimal. A larger --max-iter may help.")
        click.get_current_context().exit(UNSOLVED)


def _is_given(name: str, value: Any) -> bool:
    is_off = value is False and name != "diagonal"
    return not (value is None or is_off or value in ((), []))


def _tell(text: str) -> None:
    lines = text.splitlines()
    if sys.stderr.isatty():
        width = min(shutil.get_terminal_size().columns, 100)
        lines = [
            textwrap.fill(line, width, subsequent_indent="  ", break_on_hyphens=False)
            for line in lines
        ]
    click.echo("\n".join(lines), err=True)
