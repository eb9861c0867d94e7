"""The classifier's detection: flows that alert, and that resemble a class of attack from the training labels."""

import polars as pl

from flowvane.detections.interface import Context, Guide, Highest
from flowvane.detections.learned import LearnedDetection, ScoreRange
from flowvane.schema.severity import TOP_OF_HIGH

_SUFFIX = " flows"


class KnownClass(LearnedDetection):
    name = "known class"
    requires = "a model that was trained with labels"
    explained = "attack_log_odds"
    highest = Highest(from_outside=TOP_OF_HIGH)
    score_range = ScoreRange(lowest=1.5, rise=4.5, scale=8)
    guide = Guide(
        (
            "Compare the flows with those that were labelled as this class.",
            "Open the host's page to see whether it has other incidents.",
        ),
    )

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return context.model is not None and context.model.has_classifier

    @property
    def kinds(self) -> list[str]:
        """One for each attack class. Findings are ranked by their kind, so none may share another detection's."""
        return [name + _SUFFIX if name in self.context.taken_names else name for name in self.model.classes[1:]]

    def kind_by_class(self) -> pl.Series:
        return pl.Series([None, *self.kinds])

    def general_reason(self, kind: str, direction: str) -> str:
        return f"the flow as a whole resembles the class {kind.removesuffix(_SUFFIX)}"
