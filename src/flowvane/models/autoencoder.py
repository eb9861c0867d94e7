"""The ELM autoencoder: orthonormal random weights, and a closed-form way back to the input."""

from dataclasses import dataclass

import numpy as np

from flowvane.blocks.rows import Rows
from flowvane.blocks.threads import serial_blas
from flowvane.models.elm import check_elm, gram_sums, solve_ridge
from flowvane.models.layers import Activation, Layer


@dataclass(frozen=True)
class Autoencoder:
    hidden: Layer
    beta: np.ndarray
    """Hidden units by inputs. Its transpose is what a DELM takes as a layer's weights."""

    def reconstruct(self, x: np.ndarray) -> np.ndarray:
        return self.hidden(x) @ self.beta


def fit_autoencoder(
    rows: Rows,
    units: int,
    rng: np.random.Generator,
    activation: Activation = "tanh",
    ridge: float = 1e-3,
    bias_length: float = 1.0,
) -> Autoencoder:
    """Fewer units than inputs compress and more expand, both by ridge regression. At equal width β is orthogonal."""
    check_elm([units], activation, ridge)
    with serial_blas():
        orthonormal = np.linalg.qr(rng.normal(size=(max(rows.width, units), min(rows.width, units))))[0]
        bias = rng.normal(size=units)
        weights = orthonormal if units <= rows.width else orthonormal.T
        hidden = Layer(
            weights.astype(rows.dtype), (bias_length * bias / np.linalg.norm(bias)).astype(rows.dtype), activation
        )
        gram, cross = gram_sums(rows, hidden, lambda block: block.x)
        if units == rows.width:  # the orthogonal Procrustes problem
            left, _, right = np.linalg.svd(cross)
            beta = left @ right
        else:
            beta = solve_ridge(gram, cross, ridge, rows.dtype)
    return Autoencoder(hidden, beta.astype(rows.dtype))
