"""The baseline's encoding: z-scores on a logarithmic scale. Unlike ramps, they keep growing past what training saw."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from flowvane.features.encoder import Category, Encoder, Number, fit_category
from flowvane.features.lookup import log_keys
from flowvane.features.values import number_matrix

_CATEGORIES = 16
# In units of a feature's small values. Beyond 8, asinh is a logarithm, so one far knot does for the rest.
_KNOTS = np.array([-1e18, -8, -1, 0, 0.125, 0.5, 2, 8, 1e18])
# So that a feature which hardly varied in training does not drown the others when it does.
_LEAST_DEVIATION, _RARE_SHARE = 0.5, 0.02


def fit_scaled(flows: pl.DataFrame, is_number: Mapping[str, bool]) -> tuple[Encoder, np.ndarray, dict[str, list[Any]]]:
    """An encoder, its table of z-scores, and each feature's usual values: low, middle and high, or the commonest."""
    names = [name for name, numeric in is_number.items() if numeric]
    values = np.empty((len(names), flows.height), np.float32)
    number_matrix([flows[name] for name in names], values)
    numbers, usual = [], {}
    for name, column in zip(names, values, strict=True):
        known = np.sort(column[np.isfinite(column)]) if np.isfinite(column).any() else np.zeros(1, np.float32)
        sizes = np.abs(known[known != 0])
        unit = float(np.clip(np.quantile(sizes, 0.1), 1e-12, 1e12)) if len(sizes) else 1.0
        usual[name] = known[(np.array([0.01, 0.5, 0.99]) * len(known)).astype(int)].tolist()
        knots = log_keys(unit * _KNOTS)
        middle = float(np.interp(log_keys(np.array(usual[name][1:2]))[0], knots, np.arange(len(knots))))
        numbers.append(Number(name, knots.tolist(), middle, False))
    categories = [fit_category(flows[name], _CATEGORIES) for name, numeric in is_number.items() if not numeric]
    usual |= {category.name: list(category.values[:3]) for category in categories}
    encoder = Encoder(numbers, categories)

    blocks = [_rows_of(feature) for feature in encoder.features]
    columns = np.cumsum([0, *(block.shape[1] for block in blocks)])
    table = np.zeros((encoder.slot_starts[-1] + 2, columns[-1]), np.float32)
    for block, row, column in zip(blocks, encoder.slot_starts, columns, strict=False):
        table[row : row + len(block), column : column + block.shape[1]] = block
    x = encoder.look_up(encoder.positions(flows), table)
    deviation = np.sqrt(x.var(axis=0) + _RARE_SHARE)
    deviation[: len(numbers)] = np.maximum(deviation[: len(numbers)], _LEAST_DEVIATION)
    table[: encoder.slot_starts[1]] -= x.mean(axis=0)
    return encoder, table / deviation, usual


def _rows_of(feature: Number | Category) -> np.ndarray:
    if isinstance(feature, Category):
        return np.eye(feature.slots)
    heights = np.arcsinh(_KNOTS)
    return np.append(heights, np.interp(feature.usual, np.arange(len(heights)), heights))[:, None]
