import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import factorcorr as fc
from factorcorr.core.info import Concern
from factorcorr.panel import em, residuals, rows
from factorcorr.panel.blocks import standardise, totals
from factorcorr.panel.columns import Moments, plain_units
from factorcorr.panel.fit import Fit
from factorcorr.simulate import example2

METHODS = ["robust", "likelihood", "pairwise"]


def error(model, truth):
    return np.linalg.norm(model.correlation() - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("method", METHODS)
def test_a_late_start_does_not_shrink_a_variable(panel, method):
    data = panel(2000, 5)
    data[:1500, 0] = np.nan
    model = fc.estimate(data, method=method)
    assert model.scale[0] == pytest.approx(1, abs=0.08)
    assert_allclose(model.correlation()[0, 1:], 0.64, atol=0.06)
    assert_array_equal(model.rows_used, [500, 2000, 2000, 2000, 2000])
    assert "Rows used per variable: from 500 for 0" in model.summary()


@pytest.mark.parametrize("method", METHODS)
def test_a_pair_that_never_meets_is_implied(panel, method):
    data = pd.DataFrame(panel(60, 100)).add_prefix("v")
    data.iloc[:30, 0] = data.iloc[30:, 1] = np.nan
    model = fc.estimate(data, method=method)
    covariance = model.covariance().to_numpy()
    assert_array_equal(covariance, covariance.T)
    np.linalg.cholesky(covariance)
    assert model.correlation().loc["v0", "v1"] == pytest.approx(0.64, abs=0.2)
    assert model.never_together().to_numpy().tolist() == [["v0", "v1"]]
    assert "('v0', 'v1'). Such correlations are implied" in model.summary()
    assert model.undetermined == []


@pytest.mark.parametrize("value", [np.nan, 0.1])
def test_a_degenerate_column_is_named_or_dropped(panel, value):
    data = pd.DataFrame(panel(100, 4), columns=list("ABCD")).assign(C=value)
    with pytest.raises(fc.InputError, match="'C'"):
        fc.estimate(data)
    model = fc.estimate(data, drop_degenerate=True)
    assert model.dropped == ["C"]
    assert "Dropped 1 column" in model.summary()
    assert_allclose(model.covariance(), fc.estimate(data.drop(columns="C")).covariance())
    unlabelled = fc.estimate(data.to_numpy(), drop_degenerate=True)
    assert unlabelled.dropped == [2]
    assert_allclose(unlabelled.scores(data.to_numpy()), model.scores(data))


@pytest.mark.parametrize("method", METHODS)
def test_a_pair_that_the_data_cannot_determine_is_reported(panel, method):
    data = panel(1000, 3)
    data[:500, 0] = data[500:, 2] = np.nan
    with pytest.warns(fc.UndeterminedWarning, match=r"\(0, 2\).*not identified"):
        model = fc.estimate(data, method=method)
    assert model.undetermined == [0, 2]


def test_groups_that_never_meet_are_reported(panel):
    data = panel(400, 12)
    data[:200, :6] = data[200:, 6:] = np.nan
    with pytest.warns(fc.UndeterminedWarning, match="2 groups"):
        model = fc.estimate(data)
    assert_allclose(model.correlation()[6, 7:], 0.64, atol=0.1)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[1, 2], [np.inf, 3], [2, 1]], {}, r"inf at \(1, 0\)"),
        (pd.DataFrame({"a": [1.0, 2], "b": ["x", "y"]}), {}, "'b' of data is not numeric"),
        ([[1, 2, 3]], {}, "1 row"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), {}, "duplicate labels: 'a'"),
        ([[1e200, 1], [-1e200, 2]], {}, "Rescale"),
        (np.ones((3, 2)), {"drop_degenerate": True}, "constant"),
        (np.eye(3), {"rank": 4}, "rank must be an integer from 0 to 3"),
        (np.eye(3), {"half_life": 0}, "half_life"),
        (np.eye(3), {"min_overlap": 2}, "pairwise"),
        (np.eye(3), {"method": "pairwise", "min_overlap": 5}, "most that any pair shares is 3"),
        (np.eye(3), {"start": np.eye(3)}, "start must be a FactorModel"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises(fc.InputError, match=message):
        fc.estimate(data, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [4, 40])
def test_duplicated_columns_and_empty_rows_just_work(panel, method, n):
    data = panel(300, n)
    data[:, 1] = data[:, 0]
    model = fc.estimate(data, method=method)
    np.linalg.cholesky(model.covariance())
    padded = fc.estimate(np.insert(data, [0, 9], np.nan, axis=0), method=method)
    assert_allclose(padded.covariance(), model.covariance(), atol=1e-5)
    if method == "robust":
        assert model.correlation()[0, 1] > 0.9
        assert_allclose(model.correlation()[2, 3], 0.64, atol=0.1)


def test_the_likelihood_never_falls_under_plain_em(rng):
    data = example2(12, 2, n_rows=80, missing=0.4, random_state=rng).data
    with rows.open_rows(data, None) as raw:
        blocks = raw.map(standardise, plain_units(raw.total(Moments.of)))
    problem = em.Problem.of(blocks, blocks.total(totals), None, 3)
    fit, objectives = Fit.of(rng.normal(size=(12, 3)), np.zeros(12), np.ones(12)), []
    for _ in range(100):
        objective, fit = em.step(problem, fit)
        objectives.append(objective)
    assert (np.diff(objectives) < 0).all()


def test_likelihood_agrees_with_a_direct_optimiser(rng, panel):
    data = panel(120, 4) * [1, 2, 3, 4] + 5
    data[rng.random(data.shape) < 0.2] = np.nan
    seen = ~np.isnan(data)

    def covariance(x):
        return np.outer(x[4:8], x[4:8]) + np.diag(np.exp(x[8:]))

    def loss(x):
        total = 0.0
        for mask in np.unique(seen[seen.any(axis=1)], axis=0):
            gaps = data[(seen == mask).all(axis=1)][:, mask] - x[:4][mask]
            block = covariance(x)[np.ix_(mask, mask)]
            total += len(gaps) * np.linalg.slogdet(2 * np.pi * block)[1]
            total += np.sum(gaps.T * np.linalg.solve(block, gaps.T))
        return total / 2

    best = scipy.optimize.minimize(loss, np.repeat([5.0, 1, 0], 4), tol=1e-6)
    model = fc.estimate(data, rank=1, method="likelihood")
    assert_allclose(model.covariance(), covariance(best.x), rtol=1e-4)
    assert_allclose(model.mean, best.x[:4], rtol=1e-4)
    assert model.log_likelihood(data).sum() == pytest.approx(-best.fun, abs=1e-6)
    assert model.info.objective * model.coverage.rows == pytest.approx(best.fun, abs=1e-6)


@pytest.mark.parametrize("method", ["robust", "likelihood"])
def test_the_shortcuts_for_complete_tables_change_nothing(rng, method, monkeypatch):
    data = example2(20, 2, n_rows=300, random_state=rng).data / rng.uniform(0.3, 1, (300, 1))
    quick = fc.estimate(data, rank=2, method=method, half_life=100, tol=1e-9)
    monkeypatch.setattr(em, "condensed", lambda rows, *_: rows)
    monkeypatch.setattr(em, "_regress_alike", em._regress_each)
    general = fc.estimate(data, rank=2, method=method, half_life=100, tol=1e-9)
    assert_allclose(quick.covariance(), general.covariance(), atol=1e-7)
    assert quick.info.objective == pytest.approx(general.info.objective)


def test_a_wide_table_reports_its_true_likelihood(rng):
    data = example2(250, 3, n_rows=203, missing=0.1, random_state=rng).data
    model = fc.estimate(data, method="likelihood")
    assert model.rank == 3
    assert model.info.objective == pytest.approx(-model.log_likelihood(data).mean(), rel=1e-10)


def test_a_heywood_case_is_named(rng):
    target = [[1, 0.85, 0.75], [0.85, 1, 0.5], [0.75, 0.5, 1]]
    data = rng.multivariate_normal(np.zeros(3), target, 3000)
    model = fc.estimate(data, rank=1, method="likelihood")
    assert model.heywood == [0]
    assert model.info.converged


@pytest.mark.parametrize("gaps", ["random", "staggered"])
def test_the_rank_is_found_and_the_pairwise_route_is_beaten(rng, gaps):
    sample = example2(150, 4, n_rows=500, missing=0.7 * (gaps == "random"), random_state=rng)
    if gaps == "staggered":
        sample.data[np.arange(500)[:, None] < rng.integers(450, size=150)] = np.nan
    model, truth = fc.estimate(sample.data), sample.correlation()
    assert (model.rank, model.form.links) == (4, 0)
    two_step = fc.complete(fc.pairwise(sample.data).correlation, rank=4)
    assert error(model, truth) < 0.9 * error(two_step, truth)


@pytest.mark.parametrize("booklets", [False, True])
def test_the_rank_is_found_among_few_variables_with_many_gaps(rng, booklets):
    for _ in range(5):
        data = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 30)) + rng.normal(size=(2000, 30))
        block = (np.arange(30) // 3 - rng.integers(10, size=(2000, 1))) % 10
        data[block > 3 if booklets else rng.random(data.shape) < 0.7] = np.nan
        assert fc.estimate(data).rank == 3


@pytest.mark.parametrize("n", [1, 2, 6, 100])
def test_noise_has_no_factors(rng, n):
    model = fc.estimate(rng.normal(size=(300, n)))
    assert_array_equal(model.correlation(), np.eye(n))


@pytest.mark.parametrize("method", ["robust", "likelihood"])
def test_a_few_variables_need_no_tidy_factor_structure(panel, method):
    data = np.hstack([panel(1000, 2), panel(1000, 2)])
    assert_allclose(fc.estimate(data, method=method).covariance(), np.cov(data.T), atol=0.03)


def test_variables_that_never_meet_at_all_are_reported(panel):
    data = np.where(np.arange(60)[:, None] % 3 == np.arange(3), panel(60, 3), np.nan)
    with pytest.warns(fc.UndeterminedWarning):
        assert fc.estimate(data, rank=1).undetermined == [0, 1, 2]


def test_linked_pairs_go_to_the_residual(rng, panel):
    data = panel(1000, 50)
    data[:, :6] += 0.8 * np.repeat(rng.normal(size=(1000, 3)), 2, axis=1)
    model = fc.estimate(data)
    assert model.rank == 1
    assert_allclose(model.correlation()[[0, 2, 4], [1, 3, 5]], 1.28 / 1.64, atol=0.05)
    assert np.linalg.eigvalsh(model.residual.toarray())[0] > 0
    assert fc.estimate(data, residual="diagonal").form.links == 0


def test_small_groups_are_factors_if_there_is_nothing_else(rng):
    data = np.repeat(rng.normal(size=(800, 12)), 5, axis=1) + rng.normal(size=(800, 60))
    assert fc.estimate(data).rank == 12


@pytest.mark.parametrize("n", [2, 5, 60])
@pytest.mark.parametrize("size", [50, -1e15])
def test_one_wild_cell_is_discounted(panel, n, size):
    data = panel(250, n)
    clean = fc.estimate(data)
    data[7, 1] = size
    model = fc.estimate(data)
    assert_allclose(model.covariance(), clean.covariance(), atol=0.06)
    assert model.discounted[1] == model.discounted.sum() == 1
    assert "Discounted 1 wild cell" in model.summary()


def test_many_bad_cells_and_a_bad_row_do_little_harm(rng):
    sample = example2(80, 3, n_rows=600, random_state=rng)
    data, truth = sample.data, sample.correlation()
    clean = error(fc.estimate(data), truth)
    data[rng.random(data.shape) < 0.02] += 40
    data[100] *= 1e4
    model = fc.estimate(data)
    assert model.rank == 3
    assert error(model, truth) < 1.2 * clean
    assert_allclose(model.scale, 1, atol=0.15)


def test_rare_answers_and_rare_moves_are_not_wild(rng, panel):
    data = panel(2000, 12)
    data[:, 0] = data[:, 0] > 2.2
    data[:, 1] *= rng.random(2000) < 0.1
    expected = data.std(axis=0)
    data[3, 1] = 1e4
    assert_allclose(fc.estimate(data).scale, expected, rtol=0.1)


def test_the_result_ignores_units_row_order_blocks_and_threads(rng, messy, monkeypatch):
    model = fc.estimate(messy)
    assert (model.rank, model.form.links > 0, model.discounted[3] > 0) == (2, True, True)
    units = 10.0 ** rng.integers(-90, 90, 40)
    rescaled = fc.estimate((messy + 100) * units)
    assert_allclose(rescaled.correlation(), model.correlation(), atol=1e-9)
    assert_allclose(rescaled.scale, model.scale * units, rtol=1e-9)
    assert_allclose(fc.estimate(rng.permutation(messy)).covariance(), model.covariance(), atol=1e-9)
    monkeypatch.setattr(rows, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(residuals, "_MOST_ENTRIES", 300)
    in_pieces = fc.estimate(messy)
    assert_allclose(in_pieces.covariance(), model.covariance(), atol=1e-9)
    assert_array_equal(fc.estimate(messy, n_jobs=2).covariance(), in_pieces.covariance())
    with ThreadPoolExecutor(2) as pool:
        for other in pool.map(fc.estimate, [messy] * 2):
            assert_array_equal(other.covariance(), in_pieces.covariance())


@pytest.mark.parametrize("method", METHODS)
def test_a_half_life_follows_the_last_rows(rng, panel, method):
    data = np.vstack([3 * rng.normal(size=(2000, 8)), panel(1500, 8)])
    model = fc.estimate(data, half_life=150, method=method)
    assert_allclose(model.correlation()[0, 1:], 0.64, atol=0.1)
    assert_allclose(model.scale, 1, atol=0.12)


def test_a_variable_that_ended_long_ago_keeps_its_own_scale(panel):
    data = panel(3000, 8)
    data[200:, 0] = np.nan
    for method in METHODS:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", fc.UndeterminedWarning)
            model = fc.estimate(data, half_life=30, method=method)
        assert 0.7 < model.scale[0] < 1.6
        assert abs(model.mean[0]) < 0.5


def test_every_container_gives_the_same_model(rng):
    answers = np.clip(np.round(rng.normal(size=(200, 1)) + rng.normal(size=(200, 6))), -2, 2)
    gaps, names = rng.random(answers.shape) < 0.1, list("abcdef")
    data = np.where(gaps, np.nan, answers)
    data.flags.writeable = False
    expected = fc.estimate(data).covariance()
    frame = pd.DataFrame(data, columns=names)
    dated = pl.from_pandas(frame.set_index(pd.date_range("2020", periods=200)).reset_index())
    plain = data.tolist(), data.astype("f4"), np.asfortranarray(data), data.repeat(2, 1)[:, ::2]
    for same in *plain, np.ma.array(answers.astype(int), mask=gaps):
        assert_allclose(fc.estimate(same).covariance(), expected)
    for same in frame, frame.astype("Int64"), pl.from_pandas(frame), dated:
        pd.testing.assert_frame_equal(
            fc.estimate(same).covariance(), pd.DataFrame(expected, names, names)
        )


@pytest.mark.parametrize("options", [{"tol": 1e-9}, {"method": "likelihood", "rank": 2}])
def test_an_early_stop_warns_and_stays_valid(messy, options):
    with pytest.warns(fc.ConvergenceWarning) as caught:
        model = fc.estimate(messy, max_iter=2, **options)
    assert len(caught) == 1
    assert not model.info.converged
    np.linalg.cholesky(model.covariance())


def test_a_rank_too_large_for_memory_is_refused(rng):
    with pytest.raises(MemoryError, match="20,000 factors"):
        fc.estimate(rng.normal(size=(3, 20_000)), rank=20_000)


def test_a_warm_start_matches_variables_by_label(rng):
    sample = example2(60, 3, n_rows=401, random_state=rng)
    data = pd.DataFrame(sample.data).add_prefix("v")
    yesterday, today = fc.estimate(data.iloc[:-1, :-2]), data.iloc[1:, :1:-1]
    cold, warm = fc.estimate(today), fc.estimate(today, start=yesterday)
    assert warm.info.iterations < cold.info.iterations / 2
    assert_allclose(warm.covariance(), cold.covariance(), atol=0.01)
    with pytest.raises(fc.InputError, match="no label is in both"):
        fc.estimate(today.add_prefix("x"), start=yesterday)
    with pytest.raises(fc.InputError, match="only if both have labels"):
        fc.estimate(sample.data, start=yesterday)


def test_a_refit_resumes_where_a_saved_fit_of_heavy_tails_ended(rng, tmp_path):
    data = example2(60, 3, n_rows=400, random_state=rng).data * rng.lognormal(0, 0.5, (400, 1))
    fc.estimate(data).save(tmp_path / "model.fcz")
    model = fc.load(tmp_path / "model.fcz")
    resumed, afresh = (fc.estimate(data, start=each) for each in (model, replace(model, calm=None)))
    assert resumed.info.iterations < afresh.info.iterations
    assert_allclose(resumed.correlation(), model.correlation(), atol=0.01)


@pytest.mark.parametrize("rank", [0, 1, 6])
def test_a_poor_start_still_ends_well(rng, rank):
    data = example2(70, 3, n_rows=400, random_state=rng).data
    start = fc.estimate(1e4 * rng.normal(size=(100, 70)), rank=rank)
    assert_allclose(
        fc.estimate(data, start=start).covariance(), fc.estimate(data).covariance(), atol=0.02
    )


@pytest.mark.parametrize("method", METHODS)
@given(seed=st.integers(0, 10**6))
def test_any_small_table_gives_a_valid_model_or_a_clear_error(method, seed):
    rng = np.random.default_rng(seed)
    count, n = rng.choice([2, 3, 5, 12, 40]), rng.choice([1, 2, 3, 7, 15])
    data = rng.standard_t(2, (count, n)) @ rng.normal(size=(n, n)) ** 3
    data = np.round(data) if seed % 2 else data
    data[rng.random(data.shape) < rng.choice([0, 0.3, 0.6])] = np.nan
    options = {"rank": rng.integers(3).item()} if seed % 3 == 0 else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fc.UndeterminedWarning)
        warnings.simplefilter("ignore", fc.ConvergenceWarning)
        try:
            model = fc.estimate(data, method=method, drop_degenerate=True, max_iter=200, **options)
        except fc.InputError:
            return
    assert np.isfinite(model.covariance()).all()
    np.linalg.cholesky(model.correlation())
    assert model.summary()


def test_a_model_survives_saving(messy, tmp_path):
    data = pd.DataFrame(messy).add_prefix("v").assign(flat=1.0)
    data.iloc[300:, 6] = np.nan
    model = fc.estimate(data, drop_degenerate=True).rotated("promax")
    model.save(tmp_path / "model.npz")
    loaded = fc.load(tmp_path / "model.npz")
    assert loaded.summary() == model.summary()
    pd.testing.assert_frame_equal(loaded.scores(data), model.scores(data))
    pd.testing.assert_frame_equal(loaded.never_together(), model.never_together())
    assert {found.concern for found in loaded.findings} >= {Concern.DROPPED, Concern.IMPLIED}
