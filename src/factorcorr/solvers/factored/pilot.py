"""The pilot fit, which grows the rank for as long as the residual is more than noise.

It gives the convex problem its starting point, its corrections and its penalties.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from factorcorr.core.info import RankChoice
from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.cells import possible_cells
from factorcorr.solvers.factored.edge import Evidence, examine, noise_edge, top_eigenvalue
from factorcorr.solvers.factored.problem import Correction, Problem, Smooth, principal, strengths
from factorcorr.solvers.factored.terms import Term
from factorcorr.solvers.lanczos import lanczos
from factorcorr.solvers.lbfgs import descend

#: Noise below this share of a typical entry counts as none.
NOISELESS = 1e-9
_MOST_REPAIRS = 2
_MOST_ROUNDS = 40
_PATIENCE = 4
#: Above this second eigenvalue of the pattern's random walk, information spreads slowly.
_SLOW_MIXING = 0.75
_ROUND_STEPS = 40


@dataclass(frozen=True, eq=False)
class Fit:
    """Factors on their principal axes, the loss to refit them with, and the noise they leave."""

    factors: FloatArray
    loss: Term
    noise: float

    @property
    def rank(self) -> int:
        """The number of columns."""
        return self.factors.shape[1]


Allowance = Callable[[Fit, Evidence], float]


@dataclass(eq=False)
class Pilot:
    """Ridge-regularised fits to one data term, whose weights average one over known cells.

    `bound` caps the diagonal of a semidefinite fit, and `tick` is called at each step.
    """

    data: Term
    height: int | None
    rng: np.random.Generator
    bound: float = math.inf
    tick: Callable[[], None] = lambda: None
    steps: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        cells, known = self.data.cells, self.data.weight > 0
        self.size, self.known = cells.size, int(np.count_nonzero(known))
        self.degrees = cells.multiply(known.astype(float), np.ones(cells.size))
        self.share = min(1.0, max(self.known, 1) / max(possible_cells(self.size, self.height), 1))
        self.floor = NOISELESS * (self.data.typical_size or 1.0)
        sides = [self.size] * 2 if self.height is None else [self.height, self.size - self.height]
        self.largest_rank = min(sides)
        #: The spectral norm of unit noise in every cell.
        self.width = math.sqrt(sides[0]) + math.sqrt(sides[1])
        self._sides = sides

    def freedom(self, rank: int) -> float:
        """Return the known cells that are left once `rank` factors have been fitted."""
        rotations = rank * (rank - 1) // 2 if self.height is None else rank**2
        return self.known - float(np.minimum(self.degrees, rank).sum()) + rotations

    def inflation(self, rank: int) -> float:
        """Return by how much the noise exceeds the residual, which fitting has shrunk."""
        return math.sqrt(self.known / max(self.freedom(rank), 0.2 * self.known, 1e-3))

    def assess(self, factors: FloatArray) -> Fit:
        """Return the noise that `factors` leave, and the loss that suits it."""
        squares = 2 * self.data.loss(self.data.cells.predict(factors), slice(None))
        noise = math.sqrt(squares / max(self.known, 1)) * self.inflation(factors.shape[1])
        return Fit(factors, self.data, max(noise, self.floor))

    def refit(self, fit: Fit, *, accuracy: float = 1e-2, shrink: float = 1.0) -> Fit:
        """Minimise the loss until the noise level stops falling."""
        unsettled = 0
        for _ in range(_MOST_ROUNDS):
            before = fit.noise
            fit, settled = self._round(fit, accuracy, shrink)
            unsettled = 0 if fit.noise < 0.95 * before else unsettled + 1
            if (settled and fit.noise > 0.8 * before) or unsettled == _PATIENCE:
                break
        return fit

    def _round(self, fit: Fit, accuracy: float, shrink: float) -> tuple[Fit, bool]:
        """Descend at one noise level. Return the new fit, and whether the descent settled.

        The ridge on a column is that of a Gaussian prior on its rows. It makes the column
        collapse exactly when it cannot be told from noise.
        """
        sizes = strengths(fit.factors, self.height)
        alive = sizes > 0.05 * shrink * self._edge(fit) / self.share + self.floor
        factors, sizes = fit.factors[:, alive], sizes[alive]
        ridge = shrink * self._shrinkage(sizes, self._edge(fit)) * self._tails(factors)
        problem = Problem(self.size, self.height, (fit.loss,), bound=self.bound)
        smooth = Smooth(problem, problem.losses, ridge)
        factors, settled = self._descend(smooth, factors, accuracy * self.size * fit.noise**2)
        return self.assess(principal(factors, self.height)), settled

    def extend(self, fit: Fit, directions: FloatArray, **options: float) -> Fit:
        """Add a column along each direction, sized by a Newton step, and refit."""
        pulls = self.data.cells.multiply(fit.loss.forces(fit.factors), directions)
        gains = np.einsum("ik,ik->k", directions, pulls)
        added = directions * np.sqrt(
            np.abs(gains) / np.maximum(self.data.along(directions), 1e-300)
        )
        factors = principal(np.hstack([fit.factors, added]), self.height)
        return self.refit(replace(fit, factors=factors), **options)

    def examine(self, fit: Fit) -> Evidence:
        """Compare the residual's spectrum with the noise edge."""
        forces = fit.loss.forces(fit.factors)
        found = examine(self.data.cells, forces, self.rng)
        # What the fit leaves is confined to fewer dimensions than the flipped copy.
        return found._replace(ratios=found.ratios / self.confinement(fit.rank))

    def grow(
        self, most: int | None = None, allowance: Allowance | None = None
    ) -> tuple[Fit, RankChoice]:
        """Add factors until the residual is noise, or there are `most`.

        `allowance` gives a multiple of the edge that noise may reach, if it is not independent.
        """
        most = self.largest_rank if most is None else most
        fit = self.assess(np.zeros((self.size, 0)))
        for _ in range(_MOST_REPAIRS):
            fit, left = self._grown(fit, most, allowance)
            # Rows that were misfitted can have hidden a factor.
            rank, noise, fit = fit.rank, fit.noise, self.repaired(fit)
            if fit.rank < rank or fit.noise > 0.98 * noise:
                break
        # The corrections hold later solves near this fit, so its slowest rows must have settled.
        fit = self._round(fit, accuracy=1e-3, shrink=1.0)[0] if fit.rank else fit
        return fit, self.explain(fit, left)

    def repaired(self, fit: Fit) -> Fit:
        """Drop factors that only make up for a local minimum.

        Where the known cells form a chain, such as a band, a stretch can settle mirrored. A
        spare factor lets it turn back, and is then no longer needed.
        """
        if fit.rank < 2 or self.share > 0.75 or self._mixing() < _SLOW_MIXING:
            return fit
        fit = self.refit(fit, accuracy=1e-6)
        while fit.rank > 1:
            leaner = self.refit(self.assess(fit.factors[:, :-1]), accuracy=1e-6)
            if not self._as_good(leaner, fit):
                break
            fit = leaner
        return fit

    def _as_good(self, leaner: Fit, fit: Fit) -> bool:
        """Tell whether the factors that `leaner` lacks gain no more than they would on noise."""
        excess = self._squares(leaner, fit) - self._squares(fit, fit)
        per_factor = (1.1 * fit.noise * self.width) ** 2 / (2 if self.height is None else 1)
        return excess < (fit.rank - leaner.rank) * per_factor

    def _squares(self, fit: Fit, judge: Fit) -> float:
        """Return the sum of squared residuals, as the loss of `judge` would count them."""
        return 2 * self.data.loss(self.data.cells.predict(fit.factors), slice(None))

    def _mixing(self) -> float:
        known, roots = (self.data.weight > 0).astype(float), np.sqrt(self.degrees)
        inverse = 1 / np.maximum(roots, 1)
        spectrum = lanczos(
            lambda vector: inverse * self.data.cells.multiply(known, inverse * vector),
            self.rng.standard_normal(self.size),
            8,
            outside=roots[:, None] / np.linalg.norm(roots),
        )
        return float(spectrum.values[0])

    def _grown(self, fit: Fit, most: int, allowance: Allowance | None) -> tuple[Fit, FloatArray]:
        left, earlier_noise = np.zeros(0), math.inf
        while fit.rank < most and fit.noise > self.floor and self.freedom(fit.rank) > 0:
            found = self.examine(fit)
            # The edge's own spread shrinks as size^(-2/3), by the Tracy-Widom law.
            margin = 1.04 + 1.2 * self.size ** (-2 / 3)
            if fit.rank >= 10:
                # Real spectra fade slowly. Once the fit has spent a third of the data, only a
                # clear factor is worth more of it.
                margin *= 1 + 2 * max(0.7 - self.freedom(fit.rank) / self.known, 0)
            left = found.ratios / (margin * (allowance(fit, found) if allowance else 1.0))
            crawling = fit.rank >= 10 and left[0] < 1.3 and fit.noise > 0.995 * earlier_noise
            if left[0] <= 1 or crawling:
                break
            earlier_noise = fit.noise
            # Part of a cluster of factors would settle slowly, so a cluster joins whole.
            batch = max(_batch(fit.rank), int(np.sum(left > left[0] / 2)))
            count = min(max(1, int(np.sum(left > 1.1))), batch, most - fit.rank)
            larger = self.extend(fit, found.directions(count))
            if larger.rank <= fit.rank:
                break
            fit, left = larger, np.zeros(0)
        return fit, left

    def fill(self, fit: Fit, rank: int) -> Fit:
        """Add factors until there are `rank`, whether or not they stand out from the noise."""
        while fit.rank < rank and fit.noise > self.floor:
            found = self.examine(fit)
            count = min(rank - fit.rank, _batch(fit.rank), max(1, int(np.sum(found.ratios > 0))))
            larger = self.extend(fit, found.directions(count), shrink=0.01)
            if larger.rank <= fit.rank:
                break
            fit = larger
        return fit

    def explain(self, fit: Fit, left: FloatArray) -> RankChoice:
        """Give the evidence for a fit's rank. `left` is the residual's spectrum over its edge."""
        sizes, edge = strengths(fit.factors, self.height), self._edge(fit) / self.share
        seen = sizes + self._shrinkage(sizes, self._edge(fit)) / self.share
        spectrum = tuple(map(float, np.concatenate([seen, edge * left[left > 0][:3]])))
        if fit.noise <= self.floor:
            reason = "It fits the known entries exactly."
        elif fit.rank:
            reason = "What is left at this rank cannot be told from noise."
        else:
            reason = "The known entries cannot be told from noise."
        return RankChoice(reason, spectrum, edge)

    def penalty(self, fit: Fit) -> float:
        """Return a penalty just above the noise's spectral norm, which meets condition (5.9)."""
        cells, forces = self.data.cells, fit.loss.forces(fit.factors)
        edge = noise_edge(cells, forces, self.rng) * self.inflation(fit.rank)
        # Dependent noise can pass the edge. The rank is settled, so stay above that as well.
        top = max(edge, top_eigenvalue(cells, forces, self.rng))
        return 1.1 * max(top, 100 * self.floor * self.width * math.sqrt(self.share))

    def correction(self, factors: FloatArray, penalty: float) -> Correction | None:
        """Return the F under which `penalty` shrinks each factor by the best amount."""
        if not factors.size or not penalty:
            return None
        # F shrinks all rows alike, so it goes easy on a factor that lies mostly in long ones.
        excess = np.sum(factors**2 / self._tails(factors), axis=0) / np.sum(factors**2, axis=0)
        shrinkage = self._shrinkage(strengths(factors, self.height), penalty) / excess
        return Correction.along(factors, 1 - shrinkage / penalty, self.height)

    def confinement(self, rank: int) -> float:
        """Return the top of a residual's spectrum over that of its flipped copy, for pure noise."""
        return (
            self.inflation(rank)
            * sum(math.sqrt(max(n - rank, 1)) for n in self._sides)
            / self.width
        )

    def _edge(self, fit: Fit) -> float:
        return fit.noise * self.width * math.sqrt(self.share)

    def _shrinkage(self, sizes: FloatArray, edge: float) -> FloatArray:
        """Return the penalty on factors of these strengths, for noise of spectral norm `edge`.

        It is φ with τ = 1, on the scale of the noise and not of the largest factor. It removes a
        factor at the edge, and tends to the shrinkage of least squared error for strong ones.
        """
        halfway = edge / self.share * sum(self._sides) / self.width**2
        return edge * halfway / (sizes + halfway)

    def _by_side(self, rows: FloatArray) -> list[FloatArray]:
        """Split a value per row of the factors into a rectangle's two sides, or a square's one."""
        return np.split(rows, [] if self.height is None else [self.height])

    def _tails(self, factors: FloatArray) -> FloatArray:
        """Return each row's share of the ridge. A long row is no draw from a Gaussian prior."""
        sides = self._by_side(factors**2)
        lengths = np.concatenate([side @ (1 / (side.mean(axis=0) + 1e-300)) for side in sides])
        rank = factors.shape[1]
        usual = rank + 3 * math.sqrt(2 * rank) + 1e-300  # Far out in the tail of a χ² variable.
        return usual / np.maximum(lengths, usual)[:, None]

    def _descend(self, smooth: Smooth, start: FloatArray, enough: float) -> tuple[FloatArray, bool]:
        """Descend until two steps running gain less than `enough`."""
        iterates = descend(smooth, start, smooth.compliance(start))
        last, gains = next(iterates), [math.inf]
        for at in iterates:
            # From the slopes, which huge outliers do not swamp as they do the values.
            gains.append(float(np.vdot(at.gradient + last.gradient, last.point - at.point)) / 2)
            last = at
            self.steps += 1
            self.tick()
            if max(gains[-2:]) < enough:
                break
            if len(gains) > _ROUND_STEPS:
                return last.point, False
        return last.point, True


def _batch(rank: int) -> int:
    """Return how many factors may be added at once."""
    return max(8, rank // 2)
