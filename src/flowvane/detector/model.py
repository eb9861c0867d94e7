"""Everything that training learns and a model file holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flowvane.detector.view import View
from flowvane.features.networks import Home


@dataclass(eq=False)
class Model:
    views: list[View] = field(repr=False)
    classes: list[str]
    """Benign first. A model without a classifier has only that one."""
    thresholds: dict[str, float]
    """A flow alerts above either: `attack`, on its `Judgement.suspicion`, or `novelty`. One may be absent."""
    training: dict[str, Any] = field(repr=False)
    """How it was trained: options, data, PCA, error history. Plain JSON values."""
    sketch: np.ndarray = field(repr=False)
    """Hashes of training rows."""
    home: Home | None = None

    @property
    def is_number(self) -> dict[str, bool]:
        """The features in the order in which `sketch` hashed them."""
        return self.training["is_number"]

    @property
    def costs(self) -> dict[str, dict[str, float]] | None:
        """Where set, a prediction is the class of least expected cost."""
        return self.training["options"].get("costs") if "options" in self.training else None

    @property
    def features(self) -> list[str]:
        return self.views[0].encoder.names
