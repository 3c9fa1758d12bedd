import dataclasses
import datetime
import decimal
import io
import json
import pickle
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import factorcorr as fc
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.storage import save

SAVED = Path(__file__).parent / "saved" / "format1"
VERBS = "complete", "estimate", "nearest", "decompose"


def assert_same(one, other):
    if dataclasses.is_dataclass(one):
        assert type(one) is type(other)
        for field in dataclasses.fields(one):
            assert_same(getattr(one, field.name), getattr(other, field.name))
    elif isinstance(one, tuple):
        for pair in zip(one, other, strict=True):
            assert_same(*pair)
    elif isinstance(one, pd.Index):
        pd.testing.assert_index_equal(one, other, exact=True)
    elif scipy.sparse.issparse(one):
        assert_same(one.toarray(), other.toarray())
    else:
        np.testing.assert_equal(one, other)


def model(labels=None):
    info = fc.Info(fc.Status.STALLED, 3, np.float64("inf"), np.nan)
    return fc.FactorModel(FactorForm.strict(np.array([[0.9], [0.5], [-0.3]])), info, "", labels)


@pytest.mark.parametrize("verb", VERBS)
def test_files_of_format_1_load(verb):
    result, expected = (
        fc.load(SAVED / f"{verb}.fcz"),
        json.loads((SAVED / "expected.json").read_text()),
    )
    matrix = result.low_rank() if verb == "decompose" else result.covariance()
    np.testing.assert_allclose(matrix.iloc[0], expected[verb]["row"], rtol=1e-12)
    assert matrix.columns[-1] == expected[verb]["label"]
    assert "converged" in result.summary()


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_every_field_survives(tmp_path, rng, verb, wrap):
    data = rng.normal(size=(80, 1)) + rng.normal(size=(80, 7))
    data = data if verb in ("estimate", "decompose") else np.corrcoef(data.T)
    data[0, 1] = data[1, 0] = np.nan
    result = getattr(fc, verb)(wrap(data))
    save(result, tmp_path / "result")
    assert_same(result, fc.load(tmp_path / "result"))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(["a", "ü", "\x00\n"], name="ticker"),
        pd.Index(["a", "b", None], dtype="string"),
        pd.Index([3, 1, 2**62]),
        pd.Index([1, 2, 3], dtype="uint8", name=("a", 1)),
        pd.Index([0.1, np.nan, np.inf]),
        pd.Index([1, None, 3], dtype="Int64"),
        pd.RangeIndex(10, 4, -2),
        pd.Index([1, "1", (1, ("a", None))], tupleize_cols=False),
        pd.Index([True, b"x", decimal.Decimal("0.10")]),
        pd.Index([datetime.date(2024, 2, 29), datetime.time(9, 30), uuid.UUID(int=7)]),
        pd.Index([pd.Timestamp("2024-01-01 01:02:03.000000004"), datetime.timedelta(1, 2), "x"]),
        pd.date_range("2024-03-30", periods=3, tz="Europe/London", name="day"),
        pd.date_range("2024-01-01", periods=3, freq="B", unit="s"),
        pd.DatetimeIndex(["2024-01-01 00:00+05:30", "NaT", "2024-01-02 00:00+05:30"]),
        pd.period_range("2024Q1", periods=3, freq="Q"),
        pd.to_timedelta([1, 2, 5], unit="h"),
        pd.interval_range(0, 3, closed="left"),
        pd.CategoricalIndex(["b", "a", "c"], ["c", "b", "a", "unused"], ordered=True),
        pd.MultiIndex.from_tuples([("eq", 1), ("eq", 2), ("fx", 1)], names=["class", None]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_ordinary_type_survive(tmp_path, labels):
    model(labels).save(tmp_path / "model")
    assert_same(model(labels), fc.load(tmp_path / "model"))


def test_other_labels_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(fc.InputError, match="cannot be saved"):
        model(pd.Index([object(), 1, 2])).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def replacing(old, new):
    return lambda members: {"result.json": members["result.json"].replace(old, new)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (replacing(b'"factorcorr": 1', b'"factorcorr": 2'), "format 2.*Upgrade"),
        (replacing(b'"Info"', b'"Popen"'), "unknown kind"),
        (replacing(b'"source"', b'"novelty"'), "no field 'novelty'"),
        (replacing(b'"iterations": 3', b'"iterations": "3"'), "wrong type"),
        (lambda _: {"result.json": b"[" * 100_000}, "recursion"),
        (lambda _: {"0.npy": npy(np.array([print], object))}, "real numbers"),
        (lambda _: {"0.npy": npy(np.zeros((4, 1)))}, "residual"),
        (lambda _: {"0.npy": npy(np.ones((3, 1)))}, "variances"),
        (lambda _: {"2.npy": npy(np.array([0, 1, 10**6]))}, "must be <"),
        (
            lambda members: {
                "0.npy": members["0.npy"].replace(
                    b"(3, 1), }" + b" " * 12, b"(3000000000000, 1), }"
                )
            },
            "smaller",
        ),
    ],
)
def test_a_forged_file_is_refused(tmp_path, change, message):
    model().save(path := tmp_path / "model")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | change(members)).items():
            archive.writestr(name, content)
    with pytest.raises(fc.InputError, match=message):
        fc.load(path)


def test_pickles_and_compressed_archives_are_refused(tmp_path):
    (path := tmp_path / "model").write_bytes(pickle.dumps(model()))
    with pytest.raises(fc.InputError, match="cannot be loaded"):
        fc.load(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("result.json", b" " * 10**6)
    with pytest.raises(fc.InputError, match="compressed"):
        fc.load(path)


def test_damage_gives_the_same_result_or_an_error(tmp_path, rng):
    good, path = (SAVED / "estimate.fcz").read_bytes(), tmp_path / "model"
    expected, refused = fc.load(SAVED / "estimate.fcz"), 0
    for at in rng.integers(len(good), size=150).tolist():
        path.write_bytes(
            good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :] * (at % 5 > 0)
        )
        try:
            assert_same(expected, fc.load(path))
        except fc.InputError:
            refused += 1
    assert refused > 75
