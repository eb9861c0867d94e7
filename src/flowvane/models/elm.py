"""Extreme learning machines: random hidden layers, and output weights in closed form.

After Wang, Wang, Wang and Li (2023), doi:10.11907/rjdk.222219.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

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


@dataclass(frozen=True)
class GramSums:
    """HᵀH and HᵀT, with each row counted by its weight."""

    gram: np.ndarray
    cross: np.ndarray
    precision: np.dtype
    """Of each block's products. Blocks are always added in double precision."""

    @classmethod
    def of(
        cls, rows: Rows, hidden: Layer, targets: Callable[[Block], np.ndarray], precision: DTypeLike | None = None
    ) -> "GramSums":
        kind = np.dtype(precision or rows.dtype)

        def sums(block: Block) -> tuple[np.ndarray, np.ndarray]:
            h, root = hidden(block.x).astype(kind, copy=False), np.sqrt(block.weight, dtype=kind)[:, None]
            if (root != 1).any():
                h *= root
            return h.T @ h, h.T @ (targets(block) * root).astype(kind, copy=False)

        gram, cross = rows.sum(sums)
        return cls(gram, cross, kind)

    def __add__(self, other: "GramSums") -> "GramSums":
        coarser = min(self.precision, other.precision, key=lambda kind: kind.itemsize)
        return GramSums(self.gram + other.gram, self.cross + other.cross, coarser)

    def solve(self, ridge: float) -> np.ndarray:
        """β = (ridge·I + HᵀH)⁻¹HᵀT. The paper's λ is 1 / ridge."""
        # Repeated rows round the same way, so the sums can be off by a good part of this. Less would let that into β.
        ridge = max(ridge, float(np.finfo(self.precision).eps * np.trace(self.gram)), 1e-12)
        with serial_blas():
            return np.linalg.solve(self.gram + ridge * np.eye(len(self.gram)), self.cross)


@dataclass
class ELM:
    """Fixed layers, and the sums from which the output weights follow."""

    fixed: list[Layer]
    sums: GramSums
    ridge: float
    sharpness: float = 1.0

    @cached_property
    def beta(self) -> np.ndarray:
        return self.sums.solve(self.ridge).astype(self.fixed[-1].weights.dtype)

    @property
    def layers(self) -> list[Layer]:
        """Their softmax gives the class probabilities."""
        return [*self.fixed, Layer(self.beta * self.sharpness, np.zeros_like(self.beta[0]))]

    def with_more(self, rows: Rows) -> "ELM":
        *below, hidden = self.fixed
        more = GramSums.of(rows.map(partial(forward, below)), hidden, _signs(self.sums.cross.shape[1]))
        return replace(self, sums=self.sums + more)


def _signs(classes: int) -> Callable[[Block], np.ndarray]:
    signs = 2 * np.eye(classes) - 1
    return lambda block: signs[block.y]


def fit_elm(
    rows: Rows,
    classes: int,
    units: int,
    rng: np.random.Generator,
    validation: Rows | None = None,
    activation: Activation = "tanh",
    ridge: float = 1e-3,
    placement: Placement = "pairs",
    precision: DTypeLike | None = None,
) -> ELM:
    check_elm([units], activation, ridge)
    if placement not in ("pairs", "random"):
        raise FlowvaneError(f"the placement is {placement!r}; choose from pairs, random")
    sample = rows.sample(_SAMPLE_ROWS, rng)
    weights, bias = (_between_pairs if placement == "pairs" else _at_random)(sample, units, rng)
    hidden = Layer(weights.astype(rows.dtype), bias.astype(rows.dtype), activation)
    elm = ELM([hidden], GramSums.of(rows, hidden, _signs(classes), precision), ridge)
    held = validation.sample(_SAMPLE_ROWS, rng) if validation else sample
    with serial_blas():
        elm.sharpness = _sharpness(forward(elm.layers, held.x), held)
    return elm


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
    # A race, so that a rounding error in the odds cannot shift every later draw.
    finish, along = (
        rng.exponential(size=len(odds)) / (odds + 1e-9 * max(odds.max(), 1e-9)),
        rng.uniform(0.2, 0.8, len(odds)),
    )
    chosen = np.sort(np.argpartition(finish, units)[:units])
    a, b = x[first[chosen]], x[second[chosen]]
    weights = 2 * (b - a) / np.maximum(distance[chosen], least)[:, None] ** 2
    return weights.T, -(weights * (a + (b - a) * along[chosen, None])).sum(axis=1)


def _sharpness(outputs: np.ndarray, held: Block) -> float:
    """The factor that best turns ridge outputs into logits. One factor for all keeps the most probable class."""
    if outputs.shape[1] < 2:
        return 1.0
    factors = np.geomspace(0.25, 16, 25).tolist()
    return min(factors, key=lambda factor: loss_and_delta("cross_entropy", outputs * factor, held.y, held.weight)[0])
