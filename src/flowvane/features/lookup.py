"""The compiled halves of encoding: from values to positions, and from positions to sums of table rows.

Each feature owns a run of table rows, its slots. A number has a slot per knot and one for 'missing'; between two
knots it takes a mix of their rows. A category has a slot per known value and one for 'any other'. A position is a
slot plus the fraction of the way to the next one.
"""

import numpy as np
from numpy import float32, int32, uint64

from flowvane.compiled import kernel

TILE = 128
"""Rows handled at once. Loops always run over a whole tile, so a row's result never depends on its neighbours."""

_INFINITY = 0x7F800000


def log_keys(values: np.ndarray) -> np.ndarray:
    """Integers that rise with `values` on a logarithmic scale: a float's own bits, which cost nothing to compute."""
    bits = values.astype(np.float32).view(np.int32)
    return np.where(bits < 0, -1, 1).astype(np.int32) * ((bits & 0x7FFFFFFF) >> 1)


@kernel
def locate_tile(bits: np.ndarray, start: int, knots: np.ndarray, knot_starts: np.ndarray, out: np.ndarray) -> None:
    """Positions (features by TILE) of the rows from `start`. `bits` are float32 values, features by rows."""
    count = min(TILE, bits.shape[1] - start)
    keys = np.zeros(TILE, np.int32)
    for feature in range(bits.shape[0]):
        values, positions = bits[feature, start : start + count], out[feature]
        first, end = knot_starts[feature], knot_starts[feature + 1]
        if first == end:  # a category, whose value is its slot
            for row in range(count):
                positions[row] = values[row]
            continue
        for row in range(count):
            size = (values[row] & 0x7FFFFFFF) >> 1
            keys[row] = -size if values[row] < 0 else size
        positions[:] = 0
        # Summing every ramp has no branch to mispredict, and beats a binary search.
        for knot in range(first, end - 1):
            low, width = knots[knot], int32(knots[knot + 1] - knots[knot])
            slope = float32(1) / float32(width)
            for row in range(TILE):
                rise = float32(max(int32(keys[row] - low), int32(0))) * slope
                positions[row] += rise if rise < float32(0.9999999) else float32(1)
        for row in range(count):
            if values[row] & 0x7FFFFFFF > _INFINITY:
                positions[row] = end - first


@kernel
def locate(bits: np.ndarray, knots: np.ndarray, knot_starts: np.ndarray) -> np.ndarray:
    """Positions, rows by features."""
    features, rows = bits.shape
    positions, tile = np.empty((rows, features), np.float32), np.empty((features, TILE), np.float32)
    for start in range(0, rows, TILE):
        locate_tile(bits, start, knots, knot_starts, tile)
        for row in range(min(TILE, rows - start)):
            for feature in range(features):
                positions[start + row, feature] = tile[feature, row]
    return positions


@kernel
def look_up_into(positions: np.ndarray, slot_starts: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """For each row of `positions`, the sum over its features of their mixed table rows."""
    rows, features = positions.shape
    width = uint64(table.shape[1])
    flat, zeros = table.ravel(), table.shape[0] - 2
    starts, fractions = np.empty(features + 3, np.uint64), np.zeros(features + 3, np.float32)
    starts[features:] = zeros * width
    for row in range(rows):
        for feature in range(features):
            slot = int32(positions[row, feature])
            starts[feature] = uint64(slot_starts[feature] + slot) * width
            fractions[feature] = positions[row, feature] - float32(slot)
        total = out[row]
        for unit in range(width):
            total[unit] = 0
        # Four features at a time: the running total is loaded and stored a quarter as often.
        for f in range(0, features, 4):
            a, b, c, d = starts[f], starts[f + 1], starts[f + 2], starts[f + 3]
            p, q, r, s = fractions[f], fractions[f + 1], fractions[f + 2], fractions[f + 3]
            for unit in range(width):
                above = unit + width
                total[unit] += (
                    (flat[a + unit] + p * (flat[a + above] - flat[a + unit]))
                    + (flat[b + unit] + q * (flat[b + above] - flat[b + unit]))
                    + (flat[c + unit] + r * (flat[c + above] - flat[c + unit]))
                    + (flat[d + unit] + s * (flat[d + above] - flat[d + unit]))
                )
