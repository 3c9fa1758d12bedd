import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure

import factorcorr as fc
from factorcorr import plots
from factorcorr.core.factor_form import FactorForm

LABELS = ["<script>x</script>", '"><img src=x>', r"$\nope{$", "株式\x07", *"abcdef"]


def solved(verb, rng):
    data = pd.DataFrame(rng.normal(size=(90, 1)) + rng.normal(size=(90, 10)) / 2, columns=LABELS)
    data.iloc[5, 0] += 20 * (verb == "decompose")
    given = data if verb in ("estimate", "decompose") else data.corr()
    if verb == "nearest":
        given.iloc[0, 1] = given.iloc[1, 0] = -0.9
    given.iloc[2, 3] = given.iloc[3, 2] = np.nan
    return getattr(fc, verb)(given), given


def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


@pytest.mark.parametrize("verb", ["complete", "estimate", "nearest", "decompose"])
def test_a_report_is_self_contained_and_labels_stay_text(rng, verb):
    result, given = solved(verb, rng)
    page = plots.report(result, given=given, preface=LABELS[0])
    assert not {"script", "link", "a"} & {tag for tag, _ in tags(page)}
    images = {found["alt"]: found["src"] for tag, found in tags(page) if tag == "img"}
    assert {"Before", "After", "Gaps", "Convergence"} < set(images)
    for title, source in images.items():
        picture = ElementTree.fromstring(
            base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
        )
        assert title != "After" or set(LABELS[:3]) < set(picture.itertext())
    assert not {"script", "img"} & {tag for tag, _ in tags(result._repr_html_())}
    assert "&lt;script&gt;" in result._repr_html_()


def test_a_large_model_that_stopped_early_gives_a_small_page_that_says_so(rng):
    info = fc.Info(fc.Status.ITERATION_LIMIT, 1, 0.1, 0.0)
    model = fc.FactorModel(FactorForm.strict(rng.uniform(-0.5, 0.5, (100_000, 3))), info, "")
    rows, cols = rng.integers(100_000, size=(2, 10_000))
    page = plots.report(model, given=fc.Entries(rows, cols, rng.random(10_000), (100_000,) * 2))
    assert len(page) < 2_000_000
    assert re.search(r"Warnings.*iteration limit.*300 of 100,000", page, re.DOTALL)


def test_the_smallest_results_have_a_report():
    assert "No known entry was changed" in plots.report(fc.nearest(np.eye(1)))
    assert "Rank 0" in plots.report(fc.decompose(zeros := np.zeros((2, 3))), given=zeros)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_clustering_brings_groups_together(rng):
    groups = rng.permutation(np.arange(12) % 3)
    order = plots.cluster_order(0.8 * (groups == groups[:, None]))
    assert np.count_nonzero(np.diff(groups[order])) == 2


def test_a_heat_map_follows_the_order(ax):
    frame = pd.DataFrame([[1, 0.2, 0.3], [0.2, 1, 0.4], [0.3, 0.4, 1]], list("abc"), list("abc"))
    plots.heatmap(frame, order=[2, 0, 1], ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["c", "a", "b"]
    assert ax.images[0].get_array()[0].tolist() == [1, 0.3, 0.4]


def test_gaps_of_a_large_table_are_shares(ax):
    data = np.ones((600, 2))
    data[::2, 0] = np.nan
    for given in data, scipy.sparse.coo_array(data):
        shares = plots.gaps(given, ax=ax).images[-1].get_array()
        np.testing.assert_array_equal(shares, [[0.5, 1]] * 300)


def test_the_largest_change_and_outlier_come_first(ax, rng):
    plots.changes(solved("nearest", rng)[0], ax=ax)
    assert ax.get_yticklabels()[0].get_text() == f"{LABELS[0]}, {LABELS[1]}"
    bars = plots.outliers(solved("decompose", rng)[0], ax=Figure().subplots()).patches
    assert bars[0].get_width() == pytest.approx(20, abs=2)
