"""Write the fixtures of the current file format: ``python tests/core/saved/make.py``.

Run it once for each new format. The files of a released format must never change.
"""

import json
from pathlib import Path

import numpy as np

import factorcorr as fc
from factorcorr.core.storage import FORMAT, save

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples"


def results():
    known = fc.tables.read_matrix(EXAMPLES / "correlations.csv").data
    prices = fc.tables.read_panel(EXAMPLES / "prices.csv").data
    return {
        "complete": fc.complete(known, fixed=fc.Entries([0], [1], [0.8], known.shape)),
        "estimate": fc.estimate(fc.tables.returns_from_prices(prices)).rotated("promax"),
        "nearest": fc.nearest(fc.tables.read_matrix(EXAMPLES / "stressed.csv").data),
        "decompose": fc.decompose(fc.tables.read_table(EXAMPLES / "sensors.csv").data),
    }


if __name__ == "__main__":
    folder, expected = HERE / f"format{FORMAT}", {}
    folder.mkdir(exist_ok=True)
    for verb, result in results().items():
        save(result, folder / f"{verb}.fcz")
        matrix = result.low_rank() if verb == "decompose" else result.covariance()
        expected[verb] = {"label": matrix.columns[-1], "row": np.asarray(matrix)[0].tolist()}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
