"""Type aliases."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]

#: An array, masked array, pandas or polars frame, or nested list.
MatrixLike: TypeAlias = Any
#: A pandas object where the input had labels, and an array where it had none.
Labelled: TypeAlias = Any
#: A ``pandas.Index``, or None for input without labels.
Labels: TypeAlias = Any

Auto: TypeAlias = Literal["auto"]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
#: Called by a solver after each step, with its optimality error.
Callback: TypeAlias = Callable[[float], None]
