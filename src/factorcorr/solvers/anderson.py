"""Anderson's acceleration of a fixed-point iteration."""

import numpy as np

from factorcorr.core.types import FloatArray


class Anderson:
    """Mixes the last few iterates so that the same mix of their moves is shortest."""

    def __init__(self, size: int, memory: int, ridge: float = 1e-4) -> None:
        self._ridge = ridge
        self._images = np.empty((memory, size))
        self._moves = np.empty((memory, size))
        self._gram = np.empty((memory, memory))
        self._steps = 0

    def __call__(self, state: FloatArray, move: FloatArray) -> FloatArray:
        """Return the next iterate, in place of ``state + move``. The move must not be zero."""
        slot = self._steps % len(self._gram)
        self._steps += 1
        held = min(self._steps, len(self._gram))
        self._moves[slot] = move.ravel()
        np.add(state.ravel(), move.ravel(), out=self._images[slot])
        self._gram[slot, :held] = self._gram[:held, slot] = self._moves[:held] @ self._moves[slot]
        gram = self._gram[:held, :held]
        # The ridge bounds the mix when the moves repeat, as they do on an infeasible problem.
        mix = np.linalg.solve(gram + self._ridge * np.diag(gram.diagonal()), np.ones(held))
        return (mix / mix.sum() @ self._images[:held]).reshape(state.shape)
