"""The thesis's computable quantities and bounds, as answers to three questions.

- Can this be recovered? `incoherence`, `sparsity_degree`, `recoverability`, `recovery_guarantee`.
- Is this solution the only one? `tangent_space`, `dual_certificate`.
- How good is it? `rank_correction_error`, `sparsity_correction_error`, `decomposition_rate`,
  `correlation_rate`, `lasso_penalty`, `lasso_bound`, `penalty_ratio` and the tail bounds.
"""

from factorcorr.theory.certificate import Certificate, dual_certificate
from factorcorr.theory.lasso_bounds import LassoBound, lasso_bound, lasso_penalty, penalty_ratio
from factorcorr.theory.parts import TangentSpace, tangent_space
from factorcorr.theory.rates import (
    Rate,
    correlation_rate,
    decomposition_rate,
    rank_correction_error,
    sparsity_correction_error,
)
from factorcorr.theory.recovery import (
    Incoherence,
    RecoveryGuarantee,
    incoherence,
    recoverability,
    recovery_guarantee,
    sparsity_degree,
)
from factorcorr.theory.tails import bernstein_deviation, bernstein_tail, subgaussian_tail

__all__ = [
    "Certificate",
    "Incoherence",
    "LassoBound",
    "Rate",
    "RecoveryGuarantee",
    "TangentSpace",
    "bernstein_deviation",
    "bernstein_tail",
    "correlation_rate",
    "decomposition_rate",
    "dual_certificate",
    "incoherence",
    "lasso_bound",
    "lasso_penalty",
    "penalty_ratio",
    "rank_correction_error",
    "recoverability",
    "recovery_guarantee",
    "sparsity_correction_error",
    "sparsity_degree",
    "subgaussian_tail",
    "tangent_space",
]
