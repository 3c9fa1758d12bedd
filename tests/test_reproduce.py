import numpy as np
import pytest
from click.testing import CliRunner

from factorcorr import reproduce, simulate
from factorcorr.cli import main


def test_example_1_follows_the_thesis():
    sample = simulate.example1(200, 3, share=0.25, random_state=0)
    known, truth = sample.known, sample.correlation()
    exact = truth[known.rows, known.cols]
    assert len(set(zip(known.rows, known.cols, strict=True))) == len(known) == 4975
    assert (known.rows < known.cols).all()
    assert np.linalg.norm(known.values - exact) == pytest.approx(0.1 * np.linalg.norm(exact))


def test_example_2_has_the_model_as_its_covariance():
    panel = simulate.example2(6, 2, n_rows=40_000, missing=0.1, random_state=0)
    assert np.isnan(panel.data).mean() == 0.1
    covariance = np.ma.cov(np.ma.masked_invalid(panel.data).T)
    np.testing.assert_allclose(covariance, panel.correlation(), atol=0.03)


@pytest.mark.parametrize("tuning", ["auto", "thesis"])
def test_corrections_beat_npls_and_reach_the_oracle(tuning):
    setting = next(s for s in reproduce.settings() if (s.table, s.percent) == ("6.3", 15))
    found = reproduce.run(setting, n=200, tuning=tuning)
    assert found["anpls3"].error < 0.8 * found["npls"].error
    assert found["anpls3"].error == pytest.approx(found["oracle"].error, rel=0.1)
    assert found["anpls3"].rank == found["default"].rank == 2


def test_command_prints_a_table_beside_the_published_one():
    result = CliRunner().invoke(main, ["reproduce", "--table", "6.7", "-n", "30"])
    assert result.exit_code == 0
    assert len(result.stdout.strip().splitlines()) == 3 + 15
    assert "3.78 (5)" in result.stdout
