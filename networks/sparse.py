"""Sparse incidence matrices."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csr_array

from graphtsc.networks.arrays import Ints


def build_incidence_matrix(pairs: Sequence[tuple[int, int]] | Ints, shape: tuple[int, int]) -> csr_array:
    """The number of occurrences of each (row, column) pair."""
    return coo_array((np.ones(len(pairs)), np.array(pairs, np.int32).reshape(-1, 2).T), shape=shape).tocsr()
