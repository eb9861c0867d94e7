"""Everything that training learns and a model file holds."""

from dataclasses import dataclass, field
from typing import Any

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

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(name for view in self.views for name in view.encoder.names))
