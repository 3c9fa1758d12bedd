import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import factorcorr as fc
from factorcorr.core.progress import Monitor


@pytest.fixture(autouse=True)
def _no_thread_pool():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "threads_per_worker": 1}
    # No dashboard; the scheduler's health page still needs a free port.
    options |= {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, silence_logs=50, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("method", ["robust", "likelihood", "pairwise"])
@pytest.mark.parametrize("half_life", [None, 200])
def test_an_array_agrees_with_memory(messy, method, half_life):
    options = {"method": method, "half_life": half_life, "rank": 2}
    messy[17, 3] = 0
    model = fc.estimate(da.from_array(messy, chunks=((100, 0, 1, 499), 40)), **options)
    expected = fc.estimate(messy, **options)
    assert_allclose(model.covariance(), expected.covariance(), atol=1e-6)
    assert_array_equal(model.rows_used, expected.rows_used)


def test_parquet_files_agree_with_memory(messy, tmp_path):
    frame = pd.DataFrame(messy).add_prefix("v").assign(flat=1)
    dd.from_pandas(frame, 3).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    model, expected = (fc.estimate(data, drop_degenerate=True) for data in (lazy, frame))
    pd.testing.assert_frame_equal(model.covariance(), expected.covariance(), atol=1e-9)
    assert model.discounted.equals(expected.discounted)
    pd.testing.assert_frame_equal(fc.pairwise(lazy).correlation, frame.corr(), atol=1e-12)
    estimator = fc.FactorCovariance(1).fit(lazy[["v7", "v8", "v9"]])
    assert estimator.feature_names_in_.tolist() == ["v7", "v8", "v9"]


def test_chunks_across_columns_and_masks_are_handled(messy):
    masked = da.ma.masked_array(da.from_array(np.nan_to_num(messy), (200, 15)), np.isnan(messy))
    assert_allclose(fc.pairwise(masked).correlation, fc.pairwise(messy).correlation, atol=1e-12)


def test_bad_cells_are_named():
    frame = pd.DataFrame({"a": [1.0, 2, 3, np.inf], "b": [1.0, 3, 2, 4], "c": list("wxyz")})
    with pytest.raises(fc.InputError, match=r"inf at \(3, 'a'\)"):
        fc.estimate(dd.from_pandas(frame[["a", "b"]], 2))
    with pytest.raises(fc.InputError, match=r"inf at \(3, 0\)"):
        fc.estimate(da.from_array(frame[["a", "b"]].to_numpy(), (2, 2)))
    with pytest.raises(fc.InputError, match="'c' of data is not numeric"):
        fc.pairwise(dd.from_pandas(frame[["b", "c"]], 2))


def test_estimators_run_under_joblibs_dask_backend(client, panel):
    data = panel(120, 6)
    expected = cross_val_score(fc.FactorCovariance(), data, cv=2)
    with parallel_config("dask", client=client):
        assert_allclose(cross_val_score(fc.FactorCovariance(), data, cv=2, n_jobs=2), expected)


def test_a_cluster_survives_the_loss_of_a_worker(client, messy, monkeypatch):
    expected = fc.estimate(messy, rank=2)
    held = client.persist(da.from_array(messy, (150, 40)))
    record, lost = Monitor.__call__, []

    def lose_a_worker(monitor, optimality):
        record(monitor, optimality)
        if len(monitor.history) == 3:
            lost.append(next(iter(client.who_has(held).values()))[0])
            client.sync(client.cluster.scheduler.remove_worker, lost[0], stimulus_id="test")

    monkeypatch.setattr(Monitor, "__call__", lose_a_worker)
    with dask.config.set(scheduler=client):
        model = fc.estimate(held, rank=2)
    assert lost[0] not in client.nthreads()
    assert_allclose(model.covariance(), expected.covariance(), atol=1e-9)
