"""Every model here ends up as a stack of dense layers. This is their plain forward pass."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from flowvane.errors import FlowvaneError

Activation = Literal["identity", "relu", "tanh", "sigmoid"]
ACTIVATIONS: tuple[Activation, ...] = get_args(Activation)


class Layer(NamedTuple):
    weights: np.ndarray
    """Inputs by outputs."""
    bias: np.ndarray
    activation: Activation = "identity"

    def __call__(self, x: np.ndarray) -> np.ndarray:
        z = x @ self.weights
        z += self.bias
        if self.activation == "relu":
            np.maximum(z, 0, out=z)
        elif self.activation == "tanh":
            np.tanh(z, out=z)
        elif self.activation == "sigmoid":  # by way of tanh, which cannot overflow
            z *= 0.5
            np.tanh(z, out=z)
            z *= 0.5
            z += 0.5
        return z

    def times_slope(self, delta: np.ndarray, output: np.ndarray) -> np.ndarray:
        """`delta`, scaled in place by the activation's derivative where it gave `output`."""
        if self.activation == "relu":
            delta *= output > 0
        elif self.activation == "tanh":
            delta *= 1 - output * output
        elif self.activation == "sigmoid":
            delta *= output * (1 - output)
        return delta

    def after(self, matrix: np.ndarray, offset: np.ndarray) -> "Layer":
        """One layer that does `x @ matrix + offset` and then this."""
        return Layer(matrix @ self.weights, offset @ self.weights + self.bias, self.activation)


def check_shape(hidden: Sequence[int], activation: str) -> None:
    if not all(isinstance(width, int | np.integer) and width > 0 for width in hidden):
        raise FlowvaneError(f"--hidden is {list(hidden)}; every layer needs a whole number of units, at least 1")
    if activation not in ACTIVATIONS:
        raise FlowvaneError(f"the activation is {activation!r}; choose from {', '.join(ACTIVATIONS)}")


def forward(layers: Sequence[Layer], x: np.ndarray) -> np.ndarray:
    for layer in layers:
        x = layer(x)
    return x


def softmax(logits: np.ndarray) -> np.ndarray:
    """Class probabilities. A single column is the logistic output of a binary net: the log-odds of class 1."""
    if logits.shape[1] == 1:
        logits = np.column_stack([np.zeros_like(logits), logits])
    scaled = np.exp(logits - logits.max(axis=1, keepdims=True))
    return scaled / scaled.sum(axis=1, keepdims=True)
