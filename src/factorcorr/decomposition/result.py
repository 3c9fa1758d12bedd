"""From the solved parts to a `Decomposition`, in the user's units and with its findings."""

from dataclasses import replace

import numpy as np

from factorcorr.core.decomposition import Decomposition
from factorcorr.core.info import Concern, Finding, Info
from factorcorr.core.labels import counted, names
from factorcorr.core.types import IntArray, Labels
from factorcorr.decomposition.parts import Parts, Settings


def build(
    parts: Parts,
    settings: Settings,
    unit: float,
    exact: bool,
    counts: tuple[IntArray, IntArray],
    labels: tuple[Labels, Labels],
    findings: tuple[Finding, ...] = (),
) -> Decomposition:
    """Scale `parts` back by `unit`. `counts` are the known entries in each row and column."""
    findings += parts.findings
    if settings.symmetric:
        parts = _symmetrised(parts)
    # The sign of each pair of vectors is free, so fix it.
    signs = np.where(parts.right.sum(axis=0) < 0, -1.0, 1.0)
    info = replace(_rescaled(parts.info, unit, exact), history=tuple(settings.monitor.history))
    shape, rank = parts.sparse.shape, len(parts.values)
    source = f"Decomposed a {shape[0]:,} × {shape[1]:,} matrix"
    source += f" from {counted(int(counts[0].sum()), 'known entry', 'known entries')}."
    for noun, count, other, named in zip(
        ("row", "column"), counts, shape[::-1], labels, strict=True
    ):
        if (scarce := np.flatnonzero(count < min(max(rank, 1), other))).size:
            message = (
                f"Too few entries are known in {counted(scarce.size, noun)}: "
                f"{names(named, scarce)}. Each needs at least {max(rank, 1)}; the values filled in "
                "there are placeholders, not estimates."
            )
            findings += (Finding(Concern.UNDETERMINED, message, tuple(scarce.tolist())),)
    left, right = parts.left * signs, parts.right * signs
    sparse = parts.sparse * unit
    return Decomposition(
        left,
        parts.values * unit,
        right,
        sparse,
        info,
        source,
        *labels,
        findings,
        parts.column_scales,
    )


def _symmetrised(parts: Parts) -> Parts:
    """Remove the asymmetry that a solver's tolerance leaves."""
    basis = np.linalg.qr(np.hstack([parts.left, parts.right]))[0]
    core = basis.T @ parts.left * parts.values @ (parts.right.T @ basis)
    values, vectors = np.linalg.eigh((core + core.T) / 2)
    order = np.argsort(-np.abs(values))[: len(parts.values)]
    left, values = basis @ vectors[:, order], values[order]
    sparse = ((parts.sparse + parts.sparse.T) / 2).tocsr()
    return Parts(left, np.abs(values), left * np.where(values < 0, -1, 1), sparse, parts.info)


def _rescaled(info: Info, unit: float, exact: bool) -> Info:
    def scaled(value: float | None) -> float | None:
        return None if value is None else value * unit

    if choice := info.rank_choice:
        spectrum = tuple(float(value) * unit for value in choice.spectrum)
        choice = replace(choice, spectrum=spectrum, noise_edge=scaled(choice.noise_edge))
    return replace(
        info,
        objective=info.objective * unit * (1 if exact else unit),
        penalty=scaled(info.penalty),
        sparse_penalty=info.sparse_penalty if exact else scaled(info.sparse_penalty),
        noise=scaled(info.noise),
        rank_choice=choice,
    )
