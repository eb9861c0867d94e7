"""Extreme learning machines: random hidden layers, and output weights in closed form.

After Wang, Wang, Wang and Li (2023), doi:10.11907/rjdk.222219.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from flowvane.blocks.rows import Block, Rows
from flowvane.blocks.threads import serial_blas
from flowvane.errors import FlowvaneError
from flowvane.models.layers import Activation, Layer, check_shape, forward
from flowvane.models.losses import loss_and_delta

Placement = Literal["pairs", "random"]

MOST_UNITS = 8_192
_SAMPLE_ROWS = 8_192


def check_elm(hidden: Sequence[int], activation: str, ridge: float) -> None:
    check_shape(hidden, activation)
    if not hidden or max(hidden) > MOST_UNITS:
        raise FlowvaneError(f"--hidden is {list(hidden)}; an ELM layer takes 1 to {MOST_UNITS:,} units")
    if not ridge >= 0:
        raise FlowvaneError(f"ridge is {ridge}; it cannot be negative")


def gram_sums(rows: Rows, hidden: Layer, targets: Callable[[Block], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """HᵀH and HᵀT, with each row counted by its weight."""

    def sums(block: Block) -> tuple[np.ndarray, np.ndarray]:
        root = np.sqrt(block.weight)[:, None]
        h = hidden(block.x)
        h *= root
        return h.T @ h, h.T @ (targets(block) * root)

    gram, cross = rows.sum(sums)
    return gram, cross


def solve_ridge(gram: np.ndarray, cross: np.ndarray, ridge: float, precision: np.dtype) -> np.ndarray:
    """β = (ridge·I + HᵀH)⁻¹HᵀT. The paper's λ is 1 / ridge."""
    # A ridge below the rounding error of the sums would let that error into β.
    ridge = max(ridge, 4 * float(np.finfo(precision).eps) * float(np.trace(gram)) / len(gram) ** 0.5, 1e-12)
    with serial_blas():
        return np.linalg.solve(gram + ridge * np.eye(len(gram)), cross)


def fit_elm(
    rows: Rows,
    classes: int,
    units: int,
    rng: np.random.Generator,
    validation: Rows | None = None,
    activation: Activation = "tanh",
    ridge: float = 1e-3,
    placement: Placement = "pairs",
) -> list[Layer]:
    """A hidden layer and an output layer whose softmax gives the class probabilities."""
    check_elm([units], activation, ridge)
    if placement not in ("pairs", "random"):
        raise FlowvaneError(f"the placement is {placement!r}; choose from pairs, random")
    sample = rows.sample(_SAMPLE_ROWS, rng)
    weights, bias = (_between_pairs if placement == "pairs" else _at_random)(sample, units, rng)
    hidden = Layer(weights.astype(rows.dtype), bias.astype(rows.dtype), activation)
    signs = (2 * np.eye(classes) - 1).astype(rows.dtype)
    beta = solve_ridge(*gram_sums(rows, hidden, lambda block: signs[block.y]), ridge, rows.dtype).astype(rows.dtype)
    layers = [hidden, Layer(beta, np.zeros(classes, rows.dtype))]
    held = validation.sample(_SAMPLE_ROWS, rng) if validation else sample
    with serial_blas():
        sharpness = _sharpness(forward(layers, held.x), held)
    return [hidden, layers[1]._replace(weights=beta * sharpness)]


def _at_random(sample: Block, units: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The paper's uniform weights, scaled so that the units neither saturate nor stay linear."""
    weights = rng.uniform(-1, 1, (sample.x.shape[1], units))
    sums = sample.x @ weights
    scale = 1.5 / max(float(sums.std(axis=0).mean()), 1e-12)
    return weights * scale, rng.uniform(-1, 1, units) - scale * sums.mean(axis=0)


def _between_pairs(sample: Block, units: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each unit rises between two rows, preferably close ones of different classes, where a boundary must lie."""
    first, second = rng.integers(len(sample.y), size=(2, 16 * units))
    x = sample.x.astype(np.float64)
    distance = np.linalg.norm(x[first] - x[second], axis=1)
    least = max(0.2 * float(np.median(distance)), 1e-9)
    odds = np.where(sample.y[first] != sample.y[second], 1.0, 0.01) * (distance > 0) / np.maximum(distance, least) ** 2
    chosen = rng.choice(len(first), units, replace=False, p=(odds := odds + 1e-9 * max(odds.max(), 1e-9)) / odds.sum())
    a, b = x[first[chosen]], x[second[chosen]]
    weights = 2 * (b - a) / np.maximum(distance[chosen], least)[:, None] ** 2
    return weights.T, -(weights * (a + (b - a) * rng.uniform(0.2, 0.8, (units, 1)))).sum(axis=1)


def _sharpness(outputs: np.ndarray, held: Block) -> float:
    """The factor that best turns ridge outputs into logits. One factor for all keeps the most probable class."""
    if outputs.shape[1] < 2:
        return 1.0
    factors = np.geomspace(0.25, 16, 25).tolist()
    return min(factors, key=lambda factor: loss_and_delta("cross_entropy", outputs * factor, held.y, held.weight)[0])
