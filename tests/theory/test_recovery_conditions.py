import math

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import factorcorr as fc
from factorcorr import theory

problems = given(st.integers(0, 10**6), st.integers(3, 30), st.integers(3, 30), st.integers(1, 3))


def draw(seed, height, width, rank):
    rng = np.random.default_rng(seed)
    low_rank = rng.normal(size=(height, rank)) @ rng.normal(size=(rank, width))
    return low_rank, rng.normal(size=(height, width)), rng.random((height, width)) < 0.1


@problems
def test_projections_are_those_of_section_2_4(seed, height, width, rank):
    low_rank, other, _ = draw(seed, height, width, rank)
    space, (U, _, Vt) = theory.tangent_space(low_rank), np.linalg.svd(low_rank)
    outside = U[:, rank:] @ U[:, rank:].T @ other @ Vt[rank:].T @ Vt[rank:]
    assert space.rank == rank
    np.testing.assert_allclose(space.project_out(other), outside, atol=1e-9)
    np.testing.assert_allclose(space.project(other), other - outside, atol=1e-9)


@problems
def test_lemma_4_2_holds(seed, height, width, rank):
    low_rank, other, cells = draw(seed, height, width, rank)
    found = theory.recoverability(low_rank, other * cells)
    assert found.mu1 <= found.mu0 * math.sqrt(rank) + 1e-9
    assert np.abs(theory.tangent_space(low_rank).project(1.0 * cells)).max() <= found.overlap


def test_incoherence_at_its_extremes():
    assert theory.incoherence(np.ones((4, 9))) == pytest.approx((1, 1))
    assert theory.incoherence(np.diag([1.0, 0, 0, 0])) == pytest.approx((4, 4))
    with pytest.raises(fc.InputError, match="zero"):
        theory.incoherence(np.zeros((2, 2)))


def test_incoherence_in_blocks_is_exact(rng):
    U, V = (np.linalg.qr(rng.normal(size=(n, 20)))[0] for n in (2500, 1500))
    mu1 = theory.incoherence(theory.TangentSpace(U, np.ones(20), V)).mu1
    assert mu1 == pytest.approx(np.abs(U @ V.T).max() * math.sqrt(2500 * 1500 / 20))


def test_a_result_stands_for_its_low_rank_part():
    model = fc.complete(fc.simulate.example1(40, 2, share=0.8, random_state=0).known)
    dense = model.loadings @ model.loadings.T
    assert theory.incoherence(model) == pytest.approx(theory.incoherence(dense))
    assert theory.recoverability(model, model.residual, psd=True).unfixed == 40 * 39 // 2
    assert theory.tangent_space(model, rank=1).rank == 1


def test_degree_counts_rows_and_columns_but_not_stored_zeros():
    sparse = scipy.sparse.coo_array(([1, 2, 3, 0], ([0, 1, 2, 3], [1, 1, 1, 1])), shape=(4, 3))
    assert theory.sparsity_degree(sparse) == theory.sparsity_degree(sparse.toarray().T) == 3
    assert sparse.nnz == 4


def test_theorem_4_3():
    found = theory.recovery_guarantee((400, 900), 2, mu0=2, mu1=3, degree=4, n_fixed=60_000)
    assert found.overlap == pytest.approx(4 / 20 + 4 / 30 + 16 / 600)
    assert not found.identifiable
    log = math.log(720_000)
    assert found.sample_size == math.ceil(2048 * 9 * 2 * 1300 * 5 / 6 * log**2)
    assert found.sparse_penalty == pytest.approx(np.array([48 / 13, 4]) * 3 * 2**0.5 / 600)
    assert found.probability == pytest.approx(
        1 - 1 / 720_000 - 1.5 * log * (5 / 720_000 + 1 / 1300)
    )
    assert found.degrees_of_freedom == 2596
    assert "far above what works in practice" in found.summary()


def test_theorem_4_4():
    n = 2000
    found = theory.recovery_guarantee((n, n), 1, degree=1, n_fixed=n, psd=True)
    assert found.identifiable
    assert found.sample_size == math.ceil(2048 * (n - 1) * math.log(2 * n * n) ** 2)
    assert found.degrees_of_freedom == n


def test_the_theorems_range_of_rho_is_certified_with_far_fewer_samples(rng):
    signs = rng.choice([-1.0, 1.0], 200)
    low_rank, diagonal = np.outer(signs, signs), np.eye(200)
    found = theory.recoverability(low_rank, diagonal, psd=True)
    known = np.triu(rng.random((200, 200)) < 0.1)
    assert 1000 * known.sum() < found.sample_size
    for rho in found.sparse_penalty:
        options = {"known": known, "fixed": diagonal, "psd": True}
        assert theory.dual_certificate(low_rank, diagonal, rho, **options).unique
