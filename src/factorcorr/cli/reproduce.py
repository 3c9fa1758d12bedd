"""The command that reruns the thesis's tables."""

from itertools import groupby
from typing import Any

import click

_TITLES = {"npls": "NPLS", "anpls1": "ANPLS1", "anpls3": "ANPLS3", "oracle": "ORACLE"}


@click.command()
@click.option(
    "--table",
    "tables",
    multiple=True,
    type=click.Choice([f"6.{number}" for number in range(1, 9)]),
    help="A table to rerun; may be repeated.  [default: all]",
)
@click.option(
    "--tuning",
    type=click.Choice(["auto", "thesis"]),
    default="auto",
    show_default=True,
    help="How NPLS and ANPLS get their penalty: from the data, or by the thesis's rule (slower).",
)
@click.option(
    "-n",
    type=click.IntRange(20, 5000),
    default=1000,
    show_default=True,
    help="The number of variables.",
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Seeds the data."
)
def reproduce(tables: tuple[str, ...], tuning: Any, n: int, seed: int) -> None:
    """Rerun the thesis's tables beside its published figures.

    Each cell gives the relative error of the whole matrix in percent, and the rank in brackets.
    The published figures are for 1000 variables; the published time is that of ANPLS3.

    \b
    Examples:
      factorcorr reproduce --table 6.4
      factorcorr reproduce --table 6.1 --tuning thesis
    """  # noqa: D301
    import numpy as np

    from factorcorr.reproduce import run, settings

    for table, group in groupby(enumerate(settings()), lambda numbered: numbered[1].table):
        if tables and table not in tables:
            continue
        for place, (number, setting) in enumerate(group):
            if place == 0:
                click.echo(_heading(setting, n))
            rng = np.random.default_rng([seed, number])
            click.echo(_line(setting, run(setting, n=n, tuning=tuning, random_state=rng)))
        click.echo()


def _heading(setting: Any, n: int) -> str:
    share = "missing" if setting.table in ("6.7", "6.8") else "sampled"
    titles = "".join(f"{title:^25}" for title in _TITLES.values())
    pairs = f"{'here':>12}{'thesis':>12} " * len(_TITLES)
    return (
        f"Table {setting.table}: n = {n}, r = {setting.rank}, nl = {setting.n_large}\n"
        f"{'':12}{titles}{'default':^12}{'seconds':^17}\n"
        f"{'SL':>3}{share:>9}{pairs}{'here':>12}{'default':>9}{'thesis':>8}"
    )


def _line(setting: Any, here: dict[str, Any]) -> str:
    def cell(outcome: Any) -> str:
        return (
            f"{outcome.error:.2f}{f' ({outcome.rank})' if outcome.rank is not None else ''}".rjust(
                12
            )
        )

    pairs = "".join(f"{cell(here[name])}{cell(setting.published[name])} " for name in _TITLES)
    times = f"{here['default'].seconds:9.2f}{setting.published['anpls3'].seconds:8.0f}"
    return f"{setting.specific_ratio:3}{setting.percent:8}%{pairs}{cell(here['default'])}{times}"
