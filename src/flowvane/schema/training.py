"""The record of how a detector was trained: `Detector.training`.

Model files store it as JSON under these very keys, so a key cannot change without a new version of that format.
A key that is not required may be absent from the files of earlier releases.
"""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypeAlias, TypedDict

from flowvane.schema.incidents import Severity

CostTable: TypeAlias = dict[str, dict[str, float]]
"""Costs by the true class and then the predicted one."""


class OptionsRecord(TypedDict):
    """The options of `train`, as they were given."""

    model: str | None
    trainer: str | None
    label: str | None
    normal: str | list[str] | None
    features: Sequence[str] | None
    drop: Sequence[str]
    hidden: Sequence[int] | None
    pca: float | None
    epochs: int | None
    seed: int
    false_alarms: float
    home_net: Sequence[str]
    costs: CostTable | None


class PCARecord(TypedDict):
    components: int
    contribution_rates: list[float]


_ClassKey = TypedDict("_ClassKey", {"class": str}, total=False)  # `class` cannot be an attribute's name


class FitRecord(_ClassKey):
    """How one network was fitted. An ELM has no trainer, and so no errors per epoch."""

    model: str
    trainer: str | None
    hidden: list[int]
    errors: NotRequired[list[float]]
    validation_errors: NotRequired[list[float]]
    stop: NotRequired[str]
    restarts: NotRequired[int]
    finishing_steps: NotRequired[int]
    """The steps of fine-tuning."""
    winner: NotRequired[str]
    """For `--model best`: the candidate that won this record's `class`."""
    validation_squared_errors: NotRequired[dict[str, float]]


class BaselineRecord(TypedDict):
    rows: dict[str, int]
    """The normal flows in each direction."""
    calibration_rows: int


class CalibrationRecord(TypedDict):
    benign_rows: int
    """The held-out rows that the alert threshold was set on."""
    budget: float
    supported: float
    """The false-alarm rate that so many rows can promise."""


class ProfileRecord(TypedDict):
    levels: list[tuple[str, str, int, bool, int]]
    """How far the network's hosts go. Each row is a signal, a window, a service, whether at home, and the level."""
    habits: list[tuple[str, str, int, str, int]]
    """The hosts that regularly go further. Each row is a signal, a window, a service, the host, and its level."""


class FoundRecord(TypedDict):
    """The incidents of one host and one kind in the training logs."""

    host: str
    kind: str
    incidents: int
    flows: int
    severity: Severity
    score: float
    first_seen: str
    reason: str
    """These four are of the worst of them."""


class ExcusedRecord(TypedDict):
    """A usual level that training has raised, so that it takes more to make an incident of this kind."""

    applies_to: Literal["host", "home", "outside"]
    """One host, or every host on that side."""
    hosts: list[str]
    """That host, or the first few of those that reached the level."""
    kind: str
    counted: str
    """Such as 'hosts on port 53/udp'."""
    levels: dict[str, int]
    """By window: `short` is a minute, and `long` an hour."""


class HostsRecord(TypedDict):
    profile: ProfileRecord
    days: float
    """How long the training logs were."""
    suspect_flows: int
    """The flows that were kept out of the baseline."""
    scores: list[float]
    """The scores of the incidents in the training logs, highest first."""
    found: NotRequired[list[FoundRecord]]
    """Those of the incidents that matter, worst first."""
    excused: NotRequired[list[ExcusedRecord]]
    unusual_share: NotRequired[float]
    """Of the everyday flows in the training logs, as the check for drift counts them."""


class VerdictsRecord(TypedDict):
    standing: int
    """How many verdicts the store held."""
    rows: dict[str, int]
    """The flows that they labelled, by class."""


class ModelsRecord(TypedDict):
    """The part that describes the classifier and the baseline."""

    is_number: dict[str, bool]
    """The features, and whether each is a number or a category."""
    left_out: dict[str, str]
    """Every other column, with the reason."""
    pca: NotRequired[PCARecord]
    fits: list[FitRecord]
    baseline: NotRequired[BaselineRecord]
    calibration: CalibrationRecord
    presumed_normal: NotRequired[float]
    """Where a classifier had unlabelled flows: the share of them that it learned as normal."""


class TrainingRecord(ModelsRecord):
    options: OptionsRecord
    inputs: list[str]
    format: str
    sensor: str | None
    label_column: str | None
    rows: dict[str, int]
    """The flows of each class, and the unlabelled ones."""
    benign_classes: NotRequired[list[str]]
    """Present where `--normal` named several."""
    verdicts: NotRequired[VerdictsRecord]
    """Present where `--store` was given."""
    sample_rows: NotRequired[int]
    """Present where the input was too large to be its own sample."""
    hosts: NotRequired[HostsRecord]
    """Present where the flows had times and addresses."""
