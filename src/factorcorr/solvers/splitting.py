"""A plain ADMM for (4.6), (4.7) and (5.5)-(5.7), with full decompositions of dense matrices.

It is the reference for the faster solvers, and takes over where ``S ⪰ 0`` binds. Each penalty
and constraint acts on its own copy of L or S, so that every step has a closed form.
"""

import math
from dataclasses import dataclass

import numpy as np

from factorcorr.core.info import Info, Status
from factorcorr.core.types import Callback, FloatArray
from factorcorr.solvers.anderson import Anderson

_RELAXATION = 1.6
_MEMORY, _RIDGE = 10, 1e-8
_BALANCE_EVERY = 20
_LIGHTEST = 0.1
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
        values, left = np.linalg.eigh((matrix + matrix.T) / 2)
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
    # Each copy plus its scaled multiplier: state[0] holds those of L, and state[1] those of S.
    state: FloatArray = np.zeros((2, 2, *known.shape))
    state[0] = start
    first_beta = beta = min(1.0, float(5 * p.penalty / size)) or 1.0
    accelerator, status, iteration = (
        Anderson(state.size, _MEMORY, _RIDGE),
        Status.ITERATION_LIMIT,
        0,
    )

    while iteration < max_iter and status is Status.ITERATION_LIMIT:
        iteration += 1
        svd, copies = _proximal(p, state, beta)
        duals = state - copies
        centres = (copies - duals).mean(axis=1)
        centres += (p.target - centres.sum(axis=0)) / (2 * beta * softness + 2)
        step = centres[:, None] - copies

        # The step is both how far the copies disagree and, times beta, the multipliers.
        length, force = float(norm(step)), float(norm(duals)) + 1e-6 * size
        callback(error := length / min(size, force))
        doublings = math.log2(beta / first_beta)
        change = 1.0
        if iteration % (_BALANCE_EVERY if iteration < 1000 else 10 * _BALANCE_EVERY) == 0:
            change = 2.0 if force > size else 0.5 if force < _LIGHTEST * size else 1.0
        if error <= tol:
            status = Status.CONVERGED
        elif doublings >= _MOST_DOUBLINGS and error > math.sqrt(tol):
            status = Status.INFEASIBLE
        elif change != 1 and abs(doublings + math.log2(change)) <= _MOST_DOUBLINGS:
            beta, state, accelerator = (
                beta * change,
                copies + duals / change,
                Anderson(state.size, _MEMORY, _RIDGE),
            )
        else:
            state = accelerator(state, _RELAXATION * step)

    low_rank, sparse = copies[:, 0]
    noisy, used = known & ~fixed, sparse != 0
    objective = p.weight[noisy] @ (p.target - low_rank - sparse)[noisy] ** 2 / 2
    objective += p.penalty * (svd[1].sum() - np.sum(p.correction * low_rank))
    objective += np.where(sparse > 0, p.high, p.low)[used] @ sparse[used]
    return svd, sparse, Info(status, iteration, error, float(objective))


def _proximal(
    p: DenseProblem, state: FloatArray, beta: float
) -> tuple[tuple[FloatArray, ...], FloatArray]:
    """Apply each penalty or constraint to its copy. Return the SVD of L as well."""
    copies, amount = state.copy(), p.penalty / beta
    svd = thresholded(state[0, 0] + amount * p.correction, amount, p.psd)
    copies[0, 0] = svd[0] * svd[1] @ svd[2].T
    copies[0, 1] = state[0, 1].clip(-p.low_rank_bound, p.low_rank_bound)
    sparse = state[1, 0] - state[1, 0].clip(p.low / beta, p.high / beta)
    copies[1, 0] = sparse.clip(-p.sparse_bound, p.sparse_bound)
    if p.psd:
        vectors, values, _ = thresholded(state[1, 1], 0.0, True)
        copies[1, 1] = vectors * values @ vectors.T
    return svd, copies
