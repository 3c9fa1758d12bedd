"""A result's summary as JSON."""

import json
import math
from typing import Any

import numpy as np

from factorcorr.core.decomposition import Decomposition
from factorcorr.core.repair import Repair
from factorcorr.tables.comparison import changes_table

_MOST_LISTED = 20


def as_json(verb: str, result: Any, account: list[str], written: list[str]) -> str:
    """Return what a script needs to know of a run."""
    info, choice = result.info, result.info.rank_choice
    digest = {
        "command": verb,
        "read": account,
        **_particulars(result),
        "rank_reason": choice and choice.reason,
        "converged": info.converged,
        "status": info.status.name.lower(),
        **{
            name: getattr(info, name)
            for name in (
                "iterations",
                "optimality",
                "objective",
                "noise",
                "penalty",
                "sparse_penalty",
            )
        },
        "warnings": [
            {"concern": found.concern.value, "message": found.message} for found in result.findings
        ],
        "written": written,
    }
    return json.dumps(_plain(digest), indent=2, allow_nan=False)


def _particulars(result: Any) -> dict[str, Any]:
    if isinstance(result, Decomposition):
        return {
            "shape": result.shape,
            "rank": result.rank,
            "singular_values": result.singular_values.tolist(),
            "outliers": result.sparse.nnz,
            "largest_outliers": result.outliers()[:_MOST_LISTED].to_dict("records"),
        }
    if isinstance(result, Repair):
        return {
            "variables": len(result.after),
            "distance": result.distance,
            "filled": len(result.filled()),
            "largest_changes": changes_table(result, None, _MOST_LISTED).to_dict("records"),
        }
    return {
        "variables": len(result.form),
        "rank": result.rank,
        "heywood": result.heywood,
        "undetermined": result.undetermined,
    }


def _plain(value: Any) -> Any:
    """Return strict JSON's types: it has no NaN, infinity or dates."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
