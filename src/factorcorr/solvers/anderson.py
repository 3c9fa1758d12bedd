"""Anderson acceleration of a nonexpansive fixed-point iteration."""

import numpy as np

from factorcorr.core.types import FloatArray

_MEMORY = 10


class Anderson:
    """Extrapolates from the last few steps, and undoes a move that lengthens the step."""

    def __init__(self) -> None:
        self._count, self._history = 0, np.zeros((2, 0, 0))
        self._gram = np.zeros((_MEMORY, _MEMORY))
        self._last: tuple[FloatArray, FloatArray] | None = None

    def next(self, point: FloatArray, step: FloatArray) -> FloatArray:
        """Return the point to try after `point`, whose plain successor is ``point + step``."""
        plain, step = (point + step).ravel(), step.ravel()
        last, self._last = self._last, (plain, step)
        if last is None:
            self._history = np.empty((2, _MEMORY, step.size))
            return plain.reshape(point.shape)
        if self._count and step @ step > last[1] @ last[1]:
            self._count, self._last = 0, None
            return last[0].reshape(point.shape)
        slot, self._count = self._count % _MEMORY, self._count + 1
        self._history[:, slot] = plain - last[0], step - last[1]
        moves, changes = self._history[:, : self._count]
        used = len(moves)
        self._gram[slot, :used] = self._gram[:used, slot] = changes @ changes[slot]
        gram = self._gram[:used, :used]
        # The ridge keeps a steady drift, whose steps do not change, from being extrapolated wildly.
        ridge = 1e-10 * (np.trace(gram) + step @ step) + 1e-300
        shares = np.linalg.solve(gram + ridge * np.eye(used), changes @ step)
        return (plain - shares @ moves).reshape(point.shape)
