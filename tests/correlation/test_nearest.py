"""`nearest` against known answers and independent solvers."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import factorcorr as fc
from factorcorr.core.info import Concern
from factorcorr.solvers import entry_operator, semidefinite_least_squares

NAN = np.nan
INVALID = np.array([[1, 0.9, -0.4], [0.9, 1, 0.8], [-0.4, 0.8, 1]])
CHAIN = np.array([[1, 0.9, NAN], [0.9, 1, 0.8], [NAN, 0.8, 1]])


def mirrored(square, diagonal=1):
    matrix = np.triu(square, 1)
    return matrix + matrix.T + diagonal * np.eye(len(square), dtype=square.dtype)


def sample(rng, size, rows=None):
    rows = rows or 3 * size
    data = rng.normal(size=(size, 2)) @ rng.normal(size=(2, rows)) + rng.normal(size=(size, rows))
    return mirrored(np.corrcoef(data))


def scrambled(rng, size):
    return mirrored(rng.uniform(-1, 1, (size, size)))


def some_pairs(rng, size, share):
    return mirrored(rng.random((size, size)) < share, False)


def assert_valid(repair, fixed=None, lower=-1, upper=1, min_eigenvalue=1e-8, **_):
    matrix = repair.correlation()
    off = ~np.eye(len(matrix), dtype=bool)
    assert_array_equal(matrix, matrix.T)
    assert_array_equal(matrix.diagonal(), 1)
    assert ((matrix >= lower) & (matrix <= upper))[off].all()
    assert np.linalg.eigvalsh(matrix)[0] >= min_eigenvalue
    if fixed is not None:
        held = fixed & ~np.isnan(repair.original())
        assert_array_equal(matrix[held], repair.original()[held])


def by_cvxpy(matrix, weights=1.0, fixed=None, lower=-1, upper=1, min_eigenvalue=0, fill=False):
    size, known, target = len(matrix), ~np.isnan(matrix), np.nan_to_num(matrix)
    weights = np.outer(weights, weights) if np.ndim(weights) == 1 else weights
    unknown, pairs = cp.Variable((size, size), symmetric=True), np.triu_indices(size, 1)
    constraints = [
        unknown >> min_eigenvalue * np.eye(size),
        cp.diag(unknown) == 1,
        unknown[pairs] >= np.broadcast_to(lower, matrix.shape)[pairs],
        unknown[pairs] <= np.broadcast_to(upper, matrix.shape)[pairs],
    ]
    if fixed is not None:
        held = np.nonzero(np.triu(fixed & known, 1))
        constraints.append(unknown[held] == target[held])
    distance = cp.norm(cp.multiply(np.sqrt(weights * known), unknown - target), "fro")
    goal = cp.Maximize(cp.log_det(unknown)) if fill else cp.Minimize(distance)
    cp.Problem(goal, constraints).solve("CLARABEL")
    return unknown.value


def mixed_problem(rng, size, kinds):
    """Return an invalid matrix, with constraints that some valid matrix meets."""
    valid = sample(rng, size)
    matrix, options = mirrored(valid + 0.4 * rng.normal(size=valid.shape)), {}
    if "weights" in kinds:
        options["weights"] = mirrored(rng.uniform(0.1, 10, valid.shape))
    if "importance" in kinds:
        options["weights"] = rng.uniform(0.1, 10, size)
    if "fixed" in kinds:
        options["fixed"] = some_pairs(rng, size, 0.25)
        matrix = np.where(options["fixed"], valid, matrix)
    if "lower" in kinds:
        options["lower"] = valid - 0.2
    if "upper" in kinds:
        options["upper"] = valid + 0.2
    if "floor" in kinds:
        options["min_eigenvalue"] = np.linalg.eigvalsh(valid)[0] / 2
    if "blanks" in kinds:
        matrix[some_pairs(rng, size, 0.15)] = NAN
    return matrix, options


KINDS = ["weights", "importance", "fixed", "lower", "upper", "floor", "blanks"]
MIXES = ["importance floor", "importance fixed", "weights lower upper", "fixed blanks floor"]


def test_three_perfect_correlations_that_disagree():
    repair = fc.nearest([[1, 1, 1], [1, 1, -1], [1, -1, 1]])
    assert_allclose(repair.correlation()[np.triu_indices(3, 1)], [0.5, 0.5, -0.5], atol=1e-7)
    assert repair.distance == pytest.approx(np.sqrt(1.5))


def test_highams_example():
    repair = fc.nearest([[1, 1, 0], [1, 1, 1], [0, 1, 1]])
    assert repair.distance == pytest.approx(0.527790464, abs=1e-7)


@pytest.mark.parametrize("floor", [1e-12, 1e-4, 0.3, 0.999])
@pytest.mark.parametrize("options", [{}, {"upper": 0.6}])
def test_the_floor_truly_holds(floor, options):
    repair = fc.nearest(INVALID, min_eigenvalue=floor, **options)
    assert_valid(repair, min_eigenvalue=floor, **options)
    assert np.linalg.eigvalsh(repair.correlation())[0] < floor + 1e-6
    np.linalg.cholesky(repair.correlation())


@pytest.mark.parametrize("kinds", ["", *KINDS, *MIXES, " ".join(KINDS[:1] + KINDS[2:])])
def test_agrees_with_cvxpy(rng, kinds):
    matrix, options = mixed_problem(rng, 9, kinds)
    repair, known = fc.nearest(matrix, **options), ~np.isnan(matrix)
    assert_valid(repair, **options)
    assert repair.distance > 0.1
    assert_allclose(repair.correlation()[known], by_cvxpy(matrix, **options)[known], atol=2e-4)


def test_agrees_closely_with_the_admm(rng):
    size = 30
    matrix, weights = scrambled(rng, size), mirrored(rng.uniform(0.5, 2, (size, size)))
    pairs, diagonal = np.triu_indices(size, 1), np.arange(size)
    root = np.sqrt(weights[pairs])
    rows, cols = np.r_[diagonal, pairs[0]], np.r_[diagonal, pairs[1]]
    reference = semidefinite_least_squares(
        entry_operator(*pairs, size, root),
        root * matrix[pairs],
        B=entry_operator(rows, cols, size),
        d=np.r_[np.ones(size), np.full(len(root), -0.3)],
        n_equalities=size,
        tol=1e-9,
    )
    repair = fc.nearest(matrix, weights=weights, lower=-0.3)
    assert_allclose(repair.correlation(), reference.matrix, atol=1e-6)
    assert repair.info.objective == pytest.approx(
        np.sum(weights * (reference.matrix - matrix) ** 2)
    )


@pytest.mark.parametrize("rows", [40, 1000])
def test_both_solvers_agree_on_a_large_matrix(rng, rows):
    # Large enough for single precision; the two cases have the smaller side at opposite ends.
    matrix = mirrored(sample(rng, 160, rows) + 0.03 * rng.normal(size=(160, 160)))
    plain, bounded = fc.nearest(matrix), fc.nearest(matrix, lower=-0.999)
    assert_valid(plain)
    assert 0 < plain.info.iterations < 8 < bounded.info.iterations
    assert_allclose(plain.correlation(), bounded.correlation(), atol=1e-6)


@pytest.mark.parametrize("size", [10, 32])
@pytest.mark.parametrize("kind", ["entries", "variables", "block"])
def test_weights_over_six_orders_of_magnitude_meet_the_optimality_conditions(rng, kind, size):
    matrix, heavy = scrambled(rng, size), np.arange(size) < size // 2
    weights = {
        "entries": mirrored(10 ** rng.uniform(-3, 3, (size, size))),
        "variables": np.outer(*[10 ** rng.uniform(-3, 3, size)] * 2),
        "block": np.where(np.outer(heavy, heavy), 1e6, 1.0),
    }[kind]
    repair = fc.nearest(matrix, weights=weights)
    assert_valid(repair)
    # The multiplier is the gradient, with the diagonal that makes it complementary.
    result = repair.correlation()
    multiplier = weights * (result - matrix)
    multiplier -= np.diag((multiplier * result).sum(axis=1))
    scale = np.sqrt(multiplier.diagonal())
    assert np.linalg.eigvalsh(multiplier / np.outer(scale, scale))[0] > -1e-4


def test_a_blank_in_a_chain_is_the_product():
    repair = fc.nearest(CHAIN)
    assert repair.distance == 0
    assert repair.correlation()[0, 2] == pytest.approx(0.72, abs=1e-12)
    assert [(found.concern, found.variables) for found in repair.findings] == [
        (Concern.IMPLIED, (0, 2))
    ]


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_the_inverse_is_zero_at_the_blanks(rng, share):
    blank = some_pairs(rng, 40, share)
    repair = fc.nearest(np.where(blank, NAN, sample(rng, 40)))
    assert repair.distance == 0
    assert_allclose(np.linalg.inv(repair.correlation())[blank], 0, atol=1e-5)


def test_blanks_heed_their_bounds_and_the_floor(rng):
    valid, blank = sample(rng, 7), some_pairs(rng, 7, 0.4)
    matrix, free = np.where(blank, NAN, valid), fc.nearest(np.where(blank, NAN, valid))
    smallest = np.linalg.eigvalsh(free.correlation())[0]
    for options in {"lower": valid - 0.01}, {"min_eigenvalue": 1.01 * smallest}:
        repair = fc.nearest(matrix, **options)
        assert_valid(repair, **options)
        assert repair.distance == 0
        assert np.abs(repair.correlation() - free.correlation()).max() > 1e-3
        reference = by_cvxpy(matrix, fixed=~blank, fill=True, **options)
        assert_allclose(repair.correlation(), reference, atol=2e-4)


def test_blanks_beside_a_block_that_needs_repair():
    matrix = np.full((5, 5), NAN)
    matrix[:3, :3], matrix[2, 3], matrix[3, 4] = INVALID, 0.5, -0.6
    repair = fc.nearest(matrix)
    assert_valid(repair)
    block, result = fc.nearest(INVALID).correlation(), repair.correlation()
    assert_allclose(result[:3, :3], block, atol=1e-6)
    assert_allclose(result[:3, 3:], np.outer(block[2], [0.5, -0.3]), atol=1e-5)


def test_blanks_beside_a_known_perfect_correlation():
    result = fc.nearest(
        [[1, 1, NAN, NAN], [1, 1, 0.5, NAN], [NAN, 0.5, 1, 0.4], [NAN, NAN, 0.4, 1]]
    )
    assert_valid(result)
    assert_allclose(result.correlation()[0], [1, 1, 0.5, 0.2], atol=1e-4)


def test_an_entry_without_weight_is_a_blank():
    weights = [[1, 1, 0], [1, 1, 1], [0, 1, 1]]
    assert fc.nearest(INVALID, weights=weights).correlation()[0, 2] == pytest.approx(0.72)
    valid = np.where(np.isnan(CHAIN), 0.5, CHAIN)
    assert_array_equal(fc.nearest(valid, weights=weights).correlation(), valid)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_peg_holds_exactly_and_is_explained(rng, sign):
    matrix = scrambled(rng, 6)
    matrix[1, 4] = matrix[4, 1] = sign
    peg = np.abs(matrix) == 1
    repair = fc.nearest(matrix, fixed=peg)
    result = repair.correlation()
    assert_array_equal(result[1], sign * result[4])
    assert_valid(repair, fixed=peg, min_eigenvalue=-1e-14)
    assert [(found.concern, found.variables) for found in repair.findings] == [
        (Concern.SINGULAR, (1, 4))
    ]
    assert f"because (1, 4) is fixed at {sign}" in repair.summary()
    # A heavy weight all but fixes the entry, and goes through none of the same code.
    heavy = fc.nearest(matrix, weights=np.where(peg, 1e9, 1.0))
    assert_allclose(result, heavy.correlation(), atol=2e-3)


@pytest.mark.parametrize("source", ["few rows", "earlier repair"])
def test_a_fixed_block_with_no_room_above_the_floor(rng, source):
    matrix, fixed = scrambled(rng, 14), np.zeros((14, 14), bool)
    singular = source == "few rows"
    matrix[:7, :7] = sample(rng, 7, 4) if singular else fc.nearest(matrix[:7, :7]).correlation()
    fixed[:7, :7] = True
    repair = fc.nearest(matrix, fixed=fixed)
    assert_valid(repair, fixed=fixed, min_eigenvalue=-1e-11 if singular else 0.99e-8)
    assert [found.variables for found in repair.findings] == [tuple(range(7))] * singular


def test_bounds_that_only_a_singular_matrix_meets():
    repair = fc.nearest(INVALID, upper=-0.5)
    assert_allclose(repair.correlation(), 1.5 * np.eye(3) - 0.5, atol=1e-9)
    assert repair.findings[0].concern is Concern.SINGULAR


@pytest.mark.parametrize("max_iter", [1, 3])
@pytest.mark.parametrize("kinds", ["", "importance", "fixed", "lower upper floor", "fixed blanks"])
def test_an_early_stop_warns_once_and_is_valid(rng, kinds, max_iter):
    matrix, options = mixed_problem(rng, 25, kinds)
    with pytest.warns(fc.ConvergenceWarning) as caught:
        repair = fc.nearest(matrix, max_iter=max_iter, tol=1e-12, **options)
    assert len(caught) == 1
    assert not repair.info.converged
    assert repair.info.iterations == max_iter
    assert_valid(repair, **options)


def test_a_fixed_triangle_that_cannot_exist():
    with pytest.raises(
        fc.InfeasibleError, match=r"variables 0, 1, 2: \(0, 1\) = 0.9, \(0, 2\) = 0,"
    ):
        fc.nearest(np.nan_to_num(CHAIN), fixed=np.ones((3, 3), bool))


def test_a_conflict_round_a_cycle_is_found_among_many_constraints(rng):
    matrix, fixed = sample(rng, 60) / 4 + 0.75 * np.eye(60), some_pairs(rng, 60, 0.05)
    cycle = np.array([7, 19, 33, 52])
    fixed[cycle] = fixed[:, cycle] = False
    for row, col, value in zip(cycle, np.roll(cycle, 1), [0.71, 0.71, 0.71, -0.71], strict=True):
        matrix[row, col] = matrix[col, row] = value
        fixed[row, col] = True
    with pytest.raises(fc.InfeasibleError, match="variables 7, 19, 33, 52:"):
        fc.nearest(matrix, fixed=fixed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"upper": -0.5001}, r"variables 0, 1, 2: \(0, 1\) <= -0.5001"),
        ({"upper": -1}, "variables 0, 1, 2"),
        ({"lower": 0.5, "upper": 0.4}, r"\(0, 1\) would have to be at least 0.5 and at most 0.4"),
        ({"lower": 0.8, "min_eigenvalue": 0.3}, r"at least 0.3 .* variables \d, \d:"),
        ({"fixed": fc.Entries([0], [1], [1.0], (3, 3)), "min_eigenvalue": 1e-6}, "variables 0, 1:"),
        ({"fixed": fc.Entries([0], [1], [1.2], (3, 3))}, "at least 1.2 and at most 1"),
        ({"fixed": fc.Entries([0, 1], [1, 0], [0.1, 0.2], (3, 3))}, "cannot be both"),
        ({"fixed": fc.Entries([0, 0, 1], [1, 2, 2], [1, 0.2, 0.3], (3, 3))}, "variables 0, 1, 2"),
    ],
)
def test_contradictions_are_named(options, message):
    with pytest.raises(fc.InfeasibleError, match=message):
        fc.nearest(INVALID, **options)


@given(st.integers(0, 2**32), st.integers(2, 12), st.sets(st.sampled_from(KINDS)))
def test_any_repair_is_valid_and_needs_no_second(seed, size, kinds):
    matrix, options = mixed_problem(np.random.default_rng(seed), size, kinds)
    repair = fc.nearest(matrix, **options)
    assert_valid(repair, **options)
    again = fc.nearest(repair.correlation(), **options)
    assert_array_equal(again.correlation(), repair.correlation())
    assert again.info.iterations == again.distance == 0


@given(st.integers(0, 2**32), st.sets(st.sampled_from(KINDS[2:])))
def test_the_order_of_the_variables_does_not_matter(seed, kinds):
    rng = np.random.default_rng(seed)
    matrix, options = mixed_problem(rng, 7, kinds)
    order = np.ix_(*[rng.permutation(7)] * 2)
    shuffled = {key: value[order] if np.ndim(value) else value for key, value in options.items()}
    expected = fc.nearest(matrix, **options).correlation()[order]
    assert_allclose(fc.nearest(matrix[order], **shuffled).correlation(), expected, atol=1e-4)


def test_a_cycle_of_known_entries_that_is_only_just_consistent():
    # Four steps of 45° round a circle: the one valid filling is singular, with blanks of zero.
    half = np.sqrt(0.5)
    matrix = mirrored(
        np.array([[0, half, NAN, -half], [0, 0, half, NAN], [0, 0, 0, half], [0] * 4])
    )
    repair = fc.nearest(matrix)
    assert_valid(repair)
    assert_allclose(repair.correlation(), np.nan_to_num(matrix), atol=1e-5)


def test_a_large_stressed_block_stays_fixed(rng):
    matrix, block = sample(rng, 90, 70), np.outer(*[np.arange(90) < 30] * 2)
    matrix = mirrored(np.where(block, 0.8, matrix))
    repair = fc.nearest(matrix, fixed=block)
    assert_valid(repair, fixed=block)
    heavy = fc.nearest(matrix, weights=np.where(block, 1e5, 1.0))
    assert heavy.distance < repair.distance < 1.001 * heavy.distance
