"""What the user does not want to see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from flowvane.incidents.allow import AllowRule
from flowvane.incidents.lessons import Lessons


@dataclass(frozen=True)
class Policy:
    allow_list: Sequence[AllowRule] = ()
    least_score: float = 0.0
    least_score_by_detection: Mapping[str, float] = field(default_factory=dict)
    lessons: Lessons = field(default_factory=Lessons)
