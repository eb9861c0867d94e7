"""The errors that a user can mend, and the log that carries notices."""

import logging
from collections.abc import Iterable

notices = logging.getLogger("flowvane")


class FlowvaneError(ValueError):
    """A mistake in input or options. The message names the cause and the remedy."""


class InputError(FlowvaneError):
    """Flows that cannot be read or used."""


class NotFlowsError(InputError):
    """A file that holds something other than flows. In a folder it is passed over."""


class NoBenignRowsError(InputError):
    """Every label is an attack's."""


class ModelFileError(FlowvaneError):
    """A model file that is damaged, foreign or from a newer release."""


class TrainingError(FlowvaneError):
    """Training gave no usable model."""


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a one-line message, cut short when there are many."""
    shown = [str(name)[:60] for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
