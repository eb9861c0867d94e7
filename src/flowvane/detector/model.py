"""Everything that training learns and a model file holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flowvane.detector.view import View


@dataclass(eq=False)
class Model:
    views: list[View] = field(repr=False)
    classes: list[str]
    """Benign first."""
    threshold: float
    """A flow whose log-odds of being an attack exceed this raises an alert."""
    training: dict[str, Any] = field(repr=False)
    """How it was trained: options, data, PCA, error history. Plain JSON values."""
    sketch: np.ndarray = field(repr=False)
    """Hashes of training rows."""

    @property
    def is_number(self) -> dict[str, bool]:
        """The features in the order in which `sketch` hashed them."""
        return self.training["is_number"]

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(name for view in self.views for name in view.encoder.names))
