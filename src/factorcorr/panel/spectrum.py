"""The top of a symmetric operator's spectrum, in few products with many vectors each."""

from collections.abc import Callable

import numpy as np

from factorcorr.core.types import FloatArray

#: Up to this size, one product with the identity is the cheapest.
_WHOLE = 100


def leading(
    operator: Callable[[FloatArray], FloatArray],
    size: int,
    count: int,
    depth: int,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray]:
    """Return `count` Ritz values, largest first, and their vectors, from `depth` products.

    Each product is a pass over the data, so this is a block Krylov method.
    """
    if size <= max((count + 1) * depth, _WHOLE):
        values, vectors = np.linalg.eigh(operator(np.eye(size)))
        return values[::-1][:count], vectors[:, ::-1][:, :count]
    basis, images = np.empty((2, count * depth, size))
    block: FloatArray = rng.standard_normal((size, count))
    for done in range(0, count * depth, count):
        for _ in range(2):  # Twice, so that a block that rounding dominates stays orthogonal.
            block = np.linalg.qr(block - basis[:done].T @ (basis[:done] @ block))[0]
        basis[done : done + count] = block.T
        block = operator(block)
        images[done : done + count] = block.T
    values, mixing = np.linalg.eigh(basis @ images.T)
    return values[::-1][:count], basis.T @ mixing[:, ::-1][:, :count]
