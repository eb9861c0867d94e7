"""flowvane learns a network's flows in seconds and raises few, explained alerts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flowvane.errors import FlowvaneError, InputError, ModelFileError, TrainingError

if TYPE_CHECKING:
    from flowvane.detector.detector import Detector, load
    from flowvane.evaluation.evaluate import evaluate
    from flowvane.formats.reading import read
    from flowvane.incidents.detect import detect
    from flowvane.training import train

__version__ = "0.1.0"
__all__ = [
    "Detector",
    "FlowvaneError",
    "InputError",
    "ModelFileError",
    "TrainingError",
    "detect",
    "evaluate",
    "load",
    "read",
    "train",
]

# Imported on first use, so that `flowvane --help` does not wait for Polars and Numba.
_HOMES = {
    "Detector": "detector.detector",
    "detect": "incidents.detect",
    "evaluate": "evaluation.evaluate",
    "load": "detector.detector",
    "read": "formats.reading",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flowvane' has no attribute {name!r}")
    return getattr(import_module(f"flowvane.{_HOMES[name]}"), name)
