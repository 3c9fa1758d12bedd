"""A plain ADMM for (4.6), (4.7) and (5.5)-(5.7), with full decompositions of dense matrices.

It is the reference for the faster solvers, and takes over where ``S ⪰ 0`` binds. Each penalty
and constraint acts on its own copy of L or S, so that every step has a closed form.
"""

import math
from dataclasses import dataclass

import numpy as np

from factorcorr.core.info import Info, Status
from factorcorr.core.types import Callback, FloatArray

_RELAXATION = 1.6
_BALANCE_EVERY = 10
#: The weight may move this many doublings from its start.
_MOST_DOUBLINGS = 24


@dataclass(frozen=True, eq=False)
class DenseProblem:
    """Minimise ``sum(weight * (target - L - S)**2) / 2`` plus the penalties.

    They are ``penalty * (|L|_* - <correction, L>)`` and, in each cell, ``high * S`` above zero
    and ``low * S`` below. An infinite weight fixes a cell. With `psd`, L and S are semidefinite.
    """

    target: FloatArray
    weight: FloatArray
    penalty: float
    correction: FloatArray | float
    low: FloatArray
    high: FloatArray
    psd: bool
    low_rank_bound: float
    sparse_bound: float


def thresholded(matrix: FloatArray, amount: float, psd: bool) -> tuple[FloatArray, ...]:
    """Return the SVD of `matrix` with `amount` taken off its spectrum, and the rest dropped."""
    if psd:
        values, left = np.linalg.eigh(matrix)
        left, values, right = left[:, ::-1], values[::-1], left[:, ::-1]
    else:
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        right = right.T
    rank = int(np.sum(values > amount))
    return left[:, :rank], values[:rank] - amount, right[:, :rank]


def split(
    problem: DenseProblem, start: FloatArray, tol: float, max_iter: int, callback: Callback
) -> tuple[tuple[FloatArray, ...], FloatArray, Info]:
    """Return the SVD of L, and S, from `start` as L.

    The optimality error is the larger of the relative primal and dual residuals.
    """
    p, norm = problem, np.linalg.norm
    known, fixed = p.weight > 0, np.isinf(p.weight)
    softness = np.divide(1, p.weight, out=np.full(known.shape, np.inf), where=known)
    size = norm(p.target[known]) or 1.0
    # copies[0] are those of L, and copies[1] those of S.
    copies = np.zeros((2, 2, *known.shape))
    copies[0], duals = start, np.zeros_like(copies)
    first_beta = beta = min(1.0, 5 * p.penalty / size) or 1.0
    status, iteration = Status.ITERATION_LIMIT, 0

    while iteration < max_iter and status is Status.ITERATION_LIMIT:
        iteration += 1
        centres = (copies - duals).mean(axis=1)
        centres += (p.target - centres.sum(axis=0)) / (2 * beta * softness + 2)
        inputs = duals + _RELAXATION * centres[:, None] + (1 - _RELAXATION) * copies
        amount = p.penalty / beta
        svd = thresholded(inputs[0, 0] + amount * p.correction, amount, p.psd)
        sparse = inputs[1, 0] - inputs[1, 0].clip(p.low / beta, p.high / beta)
        previous, copies = copies, inputs.copy()
        copies[0, 0] = svd[0] * svd[1] @ svd[2].T
        copies[0, 1] = inputs[0, 1].clip(-p.low_rank_bound, p.low_rank_bound)
        copies[1, 0] = sparse.clip(-p.sparse_bound, p.sparse_bound)
        if p.psd:
            vectors, values, _ = thresholded(inputs[1, 1], 0.0, True)
            copies[1, 1] = vectors * values @ vectors.T
        duals = inputs - copies

        primal = norm(copies - centres[:, None]) / size
        dual = norm(copies - previous) / (norm(duals) + 1e-6 * size)
        callback(error := float(max(primal, dual)))
        doublings = math.log2(beta / first_beta)
        if error <= tol:
            status = Status.CONVERGED
        elif doublings >= _MOST_DOUBLINGS and primal > 1e3 * max(dual, tol) * tol**0.25:
            status = Status.INFEASIBLE
        elif iteration % _BALANCE_EVERY == 0 and not 0.2 * dual < primal < 5 * dual:
            change = 2.0 if primal > dual else 0.5
            # Changing less often as time goes on lets the weight settle.
            if abs(doublings + math.log2(change)) <= _MOST_DOUBLINGS and (
                iteration < 1000 or iteration % 200 == 0
            ):
                beta, duals = beta * change, duals / change

    low_rank, sparse = copies[:, 0]
    noisy, used = known & ~fixed, sparse != 0
    objective = p.weight[noisy] @ (p.target - low_rank - sparse)[noisy] ** 2 / 2
    objective += p.penalty * (svd[1].sum() - np.sum(p.correction * low_rank))
    objective += np.where(sparse > 0, p.high, p.low)[used] @ sparse[used]
    return svd, sparse, Info(status, iteration, error, float(objective))
