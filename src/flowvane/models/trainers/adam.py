"""Adam on shuffled mini-batches, with a learning rate that warms up and then falls to zero."""

import numpy as np

from flowvane.compiled import kernel
from flowvane.models.trainers.problem import Epochs, Problem, Settings, Stop

MOMENTUM, SQUARED_MOMENTUM = 0.9, 0.99
_WARM_UP = 0.05


def epochs(problem: Problem, weights: np.ndarray, settings: Settings, rng: np.random.Generator) -> Epochs:
    rows = problem.rows
    weights = weights.astype(rows.dtype)
    mean, mean_square = np.zeros_like(weights), np.zeros_like(weights)
    batches = -(-len(rows) // settings.batch_size)
    steps, step = settings.epochs * batches, 0
    for _ in range(settings.epochs):
        total = 0.0
        for batch in rows.shuffled(settings.batch_size, rng):
            error, gradient = problem.network.error_and_gradient(weights, batch)
            total += error
            step += 1
            rate = settings.learning_rate * min(
                step / (_WARM_UP * steps), 1, (steps + 1 - step) / steps / (1 - _WARM_UP)
            )
            unbiased = rate * (1 - SQUARED_MOMENTUM**step) ** 0.5 / (1 - MOMENTUM**step)
            constants = [batches / rows.total_weight, problem.decay, unbiased, MOMENTUM, SQUARED_MOMENTUM, 1e-16]
            _update(weights, gradient, mean, mean_square, np.array(constants, weights.dtype))
        yield weights.copy(), total / rows.total_weight + problem.penalty(weights)
    return Stop.EPOCHS


@kernel
def _update(
    weights: np.ndarray, gradient: np.ndarray, mean: np.ndarray, mean_square: np.ndarray, constants: np.ndarray
) -> None:
    # The constants come in the weights' own type, which keeps a float32 loop in float32.
    scale, decay, rate, momentum, squared_momentum, tiny = constants
    for i in range(len(weights)):
        # `tiny` also stops the averages of a dead unit from decaying into slow denormal numbers.
        g = gradient[i] * scale + decay * weights[i] + tiny
        mean[i] = g + momentum * (mean[i] - g)
        mean_square[i] = g * g + squared_momentum * (mean_square[i] - g * g)
        weights[i] -= rate * mean[i] / np.sqrt(mean_square[i] + tiny)
