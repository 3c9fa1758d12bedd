"""One row of one table: draw its data, and run each estimator on them.

``published.csv`` holds the figures of Wu Bin's thesis (National University of Singapore, 2014):
the relative error of the whole matrix in percent, the rank, and seconds on a 2009 processor.
"""

import csv
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from factorcorr import simulate
from factorcorr.core.arguments import check_choice, check_integer, generator
from factorcorr.core.entries import Entries
from factorcorr.core.errors import InputError, UndeterminedWarning
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.types import FloatArray, Seed
from factorcorr.correlation.completion import complete
from factorcorr.panel.estimation import estimate
from factorcorr.reproduce.tuning import tuned_by_deviation
from factorcorr.solvers.factored.building import pair_term
from factorcorr.solvers.factored.problem import Problem, Smooth
from factorcorr.solvers.spg import spectral_projected_gradient

ESTIMATORS = ("npls", "anpls1", "anpls3", "oracle", "default")
#: For Example 2, the rows and the least overlap that is trusted, both per variable.
_PANELS = {"6.7": (6, 3.5), "6.8": (1, 0.8)}


class Outcome(NamedTuple):
    """An estimator's relative error in percent, its rank, and its time."""

    error: float
    rank: int | None
    seconds: float


@dataclass(frozen=True)
class Setting:
    """A row of a table. `percent` is of pairs sampled or, in 6.7 and 6.8, of cells missing."""

    table: str
    rank: int
    n_large: int
    specific_ratio: int
    percent: int
    published: dict[str, Outcome]


def settings() -> list[Setting]:
    """Return the rows of Tables 6.1-6.8, with their published figures."""
    lines = files(__package__).joinpath("published.csv").read_text(encoding="utf-8").splitlines()
    return [
        Setting(
            row["table"],
            int(row["rank"]),
            int(row["n_large"]),
            int(row["specific_ratio"]),
            int(row["percent"]),
            {
                name: Outcome(
                    float(row[f"{name}_error"]),
                    int(rank) if (rank := row.get(f"{name}_rank")) else None,
                    float(row[f"{name}_seconds"]),
                )
                for name in ESTIMATORS[:-1]
            },
        )
        for row in csv.DictReader(lines)
    ]


def run(
    setting: Setting,
    *,
    n: int = 1000,
    tuning: Literal["auto", "thesis"] = "auto",
    random_state: Seed = 0,
) -> dict[str, Outcome]:
    """Draw the data of one setting, and run every estimator on them.

    Parameters
    ----------
    setting : Setting
        One of `settings`.
    n : int
        The number of variables. The thesis uses 1000.
    tuning : {"auto", "thesis"}
        How NPLS and ANPLS get their penalty: from the data, or by the rule of §6.4.1.
    random_state : int or numpy.random.Generator
        The source of the data.

    Returns
    -------
    dict of Outcome
        By the names in `ESTIMATORS`. "oracle" is told the rank and starts at random, as in the
        thesis. "default" is `complete` or, for Tables 6.7 and 6.8, `estimate`, given only the data.
    """
    check_choice("tuning", tuning, ("auto", "thesis"))
    rng, n = generator(random_state), check_integer("n", n, 20)
    truth, known, data = _draw(setting, n, rng)
    if not len(known):
        raise InputError(f"n={n} is too small: no pair overlaps enough in Table {setting.table}.")
    noise_norm = float(np.linalg.norm(known.values - truth[known.rows, known.cols]))

    def estimates() -> Iterator[FactorForm]:
        if tuning == "thesis":
            stages = tuned_by_deviation(known, noise_norm, rng)
            yield from (FactorForm.strict(next(islice(stages, skip, None))) for skip in (0, 0, 1))
        else:
            yield from (complete(known, corrections=k, tol=1e-4).form for k in (0, 1, 3))
        yield FactorForm.strict(_oracle(known, setting.rank, rng))
        yield (complete(known) if data is None else estimate(data)).form

    outcomes, start = {}, time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=UndeterminedWarning):
        for name, form in zip(ESTIMATORS, estimates(), strict=True):
            seconds = time.perf_counter() - start
            error = 100 * np.linalg.norm(form.dense() - truth) / np.linalg.norm(truth)
            outcomes[name] = Outcome(float(error), form.loadings.shape[1], seconds)
            start = time.perf_counter()
    return outcomes


def _draw(
    setting: Setting, n: int, rng: np.random.Generator
) -> tuple[FloatArray, Entries, FloatArray | None]:
    """Return the true matrix, the known pairs and, for Example 2, the observations."""
    share, rank, large, ratio = (
        setting.percent / 100,
        setting.rank,
        setting.n_large,
        setting.specific_ratio,
    )
    if setting.table not in _PANELS:
        sample = simulate.example1(
            n, rank, n_large=large, specific_ratio=ratio, share=share, random_state=rng
        )
        return sample.correlation(), sample.known, None
    length, trusted = _PANELS[setting.table]
    panel = simulate.example2(
        n,
        rank,
        n_rows=length * n,
        n_large=large,
        specific_ratio=ratio,
        missing=share,
        random_state=rng,
    )
    # The true variances are one, and the thesis takes pairwise covariances for correlations.
    seen, values = (~np.isnan(panel.data)).astype(float), np.nan_to_num(panel.data)
    overlap, sums = seen.T @ seen, values.T @ seen
    rows, cols = np.nonzero(np.triu(overlap >= trusted * n, 1))
    covariance = (values.T @ values - sums * sums.T / overlap) / (overlap - 1)
    known = Entries(rows, cols, covariance[rows, cols].clip(-1, 1), (n, n))
    return panel.correlation(), known, panel.data


def _oracle(known: Entries, rank: int, rng: np.random.Generator) -> FloatArray:
    n, terms = known.shape[0], (pair_term(known, 1.0),)
    function, start = Smooth(Problem(n, None, terms), terms), rng.standard_normal((n, rank))
    return spectral_projected_gradient(function, start, 1.0, tol=1e-5, max_iter=2000)[0]
