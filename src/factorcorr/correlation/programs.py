"""Problems (6.3) and (6.5) for given correlations, posed to each of the three solvers."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from factorcorr.core.info import Info
from factorcorr.core.memory import check_dense
from factorcorr.core.progress import Monitor
from factorcorr.core.samples import Sample
from factorcorr.core.types import FloatArray
from factorcorr.solvers.admm import entry_operator, proximal_admm
from factorcorr.solvers.factored import engine
from factorcorr.solvers.factored.problem import Problem, Smooth, principal
from factorcorr.solvers.spg import spectral_projected_gradient


@dataclass(frozen=True, eq=False)
class Programs:
    """The solvers, with their settings. Each maps a problem and a start to factors and `Info`."""

    sample: Sample
    tol: float
    max_iter: int
    rng: np.random.Generator
    monitor: Monitor

    def factored(
        self, problem: Problem, start: FloatArray, keep_rank: bool = False
    ) -> tuple[FloatArray, Info]:
        """Solve (6.3) in factors, or (6.5) with `keep_rank`."""
        solution = engine.solve(
            problem,
            start,
            tol=self.tol,
            max_iter=self.max_iter,
            rng=self.rng,
            keep_rank=keep_rank,
            callback=self.monitor,
        )
        return solution.factors, solution.info

    def admm(self, problem: Problem, start: FloatArray) -> tuple[FloatArray, Info]:
        """Solve (6.3) as a case of (6.6), in the thesis's orthonormal basis."""
        n, noisy, fixed = problem.size, self.sample.noisy, self.sample.fixed
        check_dense((6 * n, n), "The ADMM's workspace")
        scale, every, root = np.sqrt(2 * self.sample.weights), np.arange(n), math.sqrt(2)
        constraints = [
            entry_operator(fixed.rows, fixed.cols, n, root),
            entry_operator(every, every, n, -1.0),
        ]
        solution = proximal_admm(
            entry_operator(noisy.rows, noisy.cols, n, scale),
            scale * noisy.values,
            problem.penalise(np.eye(n)),
            scipy.sparse.vstack(constraints),
            np.append(root * fixed.values, np.full(n, -problem.bound)),
            len(fixed),
            start @ start.T,
            self.tol,
            self.max_iter,
            self.rng,
            self.monitor,
        )
        sizes = np.sum(solution.factors**2, axis=0)
        factors = solution.factors[:, sizes > self.tol * sizes.max(initial=0.0)]
        return factors, replace(solution.info, objective=solution.info.objective / 2)

    def spg(self, problem: Problem, start: FloatArray) -> tuple[FloatArray, Info]:
        """Solve (6.5) in its form (6.9)."""
        factors, info = spectral_projected_gradient(
            Smooth(replace(problem, bound=math.inf), problem.losses),
            start,
            math.sqrt(problem.bound),
            tol=self.tol,
            max_iter=self.max_iter,
            callback=self.monitor,
        )
        return principal(factors, None), info
