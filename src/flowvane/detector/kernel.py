"""Scoring in one compiled pass: raw values to table rows to dense layers, a tile of rows at a time.

The encoded matrix is never built, and a tile's signals stay in the processor's cache.
"""

import numpy as np
from numpy import float32

from flowvane.compiled import kernel
from flowvane.features.lookup import TILE, locate_tile, look_up_into
from flowvane.models.layers import ACTIVATIONS

_RELU, _TANH, _SIGMOID = (ACTIVATIONS.index(name) for name in ("relu", "tanh", "sigmoid"))


@kernel
def run_view(
    bits: np.ndarray,
    knots: np.ndarray,
    knot_starts: np.ndarray,
    slot_starts: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    widths: np.ndarray,
    activations: np.ndarray,
    reconstructs: bool,
    out: np.ndarray,
) -> None:
    """Fill `out` (rows by outputs). `widths` and `activations` cover the table and then each dense layer.

    `weights` holds each dense layer's transposed matrix and then its bias. Their widths are multiples of four.
    With `reconstructs`, the one output is the squared distance between the last layer and the table's.
    """
    positions = np.zeros((bits.shape[0], TILE), np.float32)
    buffers = np.zeros((3, TILE * widths.max()), np.float32)
    for start in range(0, bits.shape[1], TILE):
        count = min(TILE, bits.shape[1] - start)
        rows = (count + 3) // 4 * 4
        locate_tile(bits, start, knots, knot_starts, positions)
        signal = first = buffers[2, : rows * widths[0]].reshape(rows, widths[0])
        look_up_into(positions.T[:count], slot_starts, table, signal)
        _activate(signal, activations[0])
        used = 0
        for depth in range(1, len(widths)):
            inputs, outputs = widths[depth - 1], widths[depth]
            matrix = weights[used : used + outputs * inputs].reshape(outputs, inputs)
            used += outputs * (inputs + 1)
            result = buffers[depth % 2, : rows * outputs].reshape(rows, outputs)
            _dense(signal, matrix, weights[used - outputs : used], result)
            _activate(result, activations[depth])
            signal = result
        for row in range(count):
            if reconstructs:
                error = float32(0)
                for column in range(min(first.shape[1], signal.shape[1])):
                    error += (signal[row, column] - first[row, column]) ** 2
                out[start + row, 0] = error
            else:
                for column in range(out.shape[1]):
                    out[start + row, column] = signal[row, column]


@kernel
def _dense(x: np.ndarray, matrix: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """Two rows by four outputs at a time, so that each load feeds several products."""
    for unit in range(0, len(matrix), 4):
        for row in range(0, len(x), 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = float32(0)
            for i in range(x.shape[1]):
                a, b = x[row, i], x[row + 1, i]
                w0, w1, w2, w3 = matrix[unit, i], matrix[unit + 1, i], matrix[unit + 2, i], matrix[unit + 3, i]
                a0, a1, a2, a3 = a0 + a * w0, a1 + a * w1, a2 + a * w2, a3 + a * w3
                b0, b1, b2, b3 = b0 + b * w0, b1 + b * w1, b2 + b * w2, b3 + b * w3
            out[row, unit], out[row, unit + 1], out[row, unit + 2], out[row, unit + 3] = a0, a1, a2, a3
            row += 1
            out[row, unit], out[row, unit + 1], out[row, unit + 2], out[row, unit + 3] = b0, b1, b2, b3
    for row in range(len(x)):
        for unit in range(len(matrix)):
            out[row, unit] += bias[unit]


@kernel
def _activate(signal: np.ndarray, activation: int) -> None:
    flat, half = signal.ravel(), float32(0.5)
    if activation == _RELU:
        for i in range(len(flat)):
            flat[i] = flat[i] if flat[i] > float32(0) else float32(0)
    elif activation == _TANH:
        for i in range(len(flat)):
            flat[i] = _tanh(flat[i])
    elif activation == _SIGMOID:
        for i in range(len(flat)):
            flat[i] = half + half * _tanh(half * flat[i])


@kernel
def _tanh(x: float32) -> float32:
    """Lambert's continued fraction at x/2, then the double-angle rule: good to float32, and it vectorises."""
    half = float32(0.5) * np.minimum(np.maximum(x, float32(-9)), float32(9))
    square = half * half
    above = half * (float32(135135) + square * (float32(17325) + square * (float32(378) + square)))
    below = float32(135135) + square * (float32(62370) + square * (float32(3150) + square * float32(28)))
    return float32(2) * above * below / (above * above + below * below)


@kernel
def decide(log_odds: np.ndarray, prediction: np.ndarray, attack_log_odds: np.ndarray) -> None:
    """From each attack class's log-odds against benign: the most probable class (0 is benign), and any attack's."""
    for row in range(len(log_odds)):
        best = 0
        for column in range(1, log_odds.shape[1]):
            if log_odds[row, column] > log_odds[row, best]:
                best = column
        peak, total = log_odds[row, best], float32(0)
        for column in range(log_odds.shape[1]):
            total += np.exp(max(log_odds[row, column] - peak, float32(-60)))
        prediction[row] = best + 1 if peak > 0 else 0
        attack_log_odds[row] = peak + np.log(total)
