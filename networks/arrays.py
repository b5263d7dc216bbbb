"""Array type aliases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]


def compute_offsets(sizes: list[int] | Ints) -> Ints:
    """The start index of each of several concatenated lists, then the end index of the last."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
