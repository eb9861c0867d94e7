"""Counts of different values in 64 bits, which merge by OR.

A value sets one bit, and each bit is less likely than the one before. The number of set bits so tells how many values
there were, up to tens of thousands, to within about a third, and now and then a factor of two.
"""

import numpy as np
import polars as pl

from flowvane.compute.kernels import kernel

_BITS, _HASH_BITS = 64, 16
_RATIO = 0.87
_CHANCES = _RATIO ** np.arange(_BITS) / (_RATIO ** np.arange(_BITS)).sum()
_BIT_BY_HASH = np.searchsorted(_CHANCES.cumsum(), (np.arange(2**_HASH_BITS) + 0.5) / 2**_HASH_BITS).astype(np.uint8)
_COUNTS = np.geomspace(1, 2e5, 200)
_EXPECTED_BITS = (1 - (1 - _CHANCES) ** _COUNTS[:, None]).sum(axis=1)
_COUNT_BY_BITS = np.append(0, np.interp(np.arange(1, _BITS + 1), _EXPECTED_BITS, _COUNTS).round())


def sketches_of(hashes: np.ndarray) -> np.ndarray:
    """The sketch of each 64-bit hash alone."""
    return np.uint64(1) << _BIT_BY_HASH[(hashes >> np.uint64(64 - _HASH_BITS)).view(np.int64)]


@kernel
def unions(sketches: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """One sketch for each of `count` groups."""
    merged = np.zeros(count, np.uint64)
    for row in range(len(groups)):
        merged[groups[row]] |= sketches[row]
    return merged


def different(sketch: pl.Expr) -> pl.Expr:
    return pl.lit(pl.Series(_COUNT_BY_BITS)).gather(sketch.bitwise_count_ones())
