"""An incident as users get it: a plain dict in Python, and one line of JSON with `--format json`."""

from typing import Literal, NotRequired, TypeAlias, TypedDict

Severity: TypeAlias = Literal["critical", "high", "medium", "low"]
Status: TypeAlias = Literal["open", "update", "close"]

TIME_FORMAT = "%Y-%m-%dT%H:%M:%S.%fZ"
VARIOUS_HOSTS = "various"
"""The `host` of an incident that accuses no single one."""
MOST_LISTED = 10
"""Of an incident's hosts, targets, ports and names."""


class Example(TypedDict):
    """One flow of an incident, with the ids by which other tools know it."""

    src_ip: str
    dst_ip: str
    protocol: str
    src_port: int | None
    dst_port: int | None
    flow_id: str | None
    community_id: str | None


class Evidence(TypedDict):
    """A reason as fields."""

    feature: str
    """What was measured: a count across flows, or a column of one flow."""
    window: NotRequired[str]
    value: float | str | None
    usual: NotRequired[float]
    better: NotRequired[float | str | None]
    """A usual value that would lower the flow's score."""
    effect: NotRequired[float]
    """By how much."""


class Incident(TypedDict):
    id: str
    status: Status
    kind: str
    host: str
    hosts: NotRequired[list[str]]
    """The first ten, where `host` is VARIOUS_HOSTS."""
    direction: str
    severity: Severity
    score: float
    first_seen: str
    last_seen: str
    flows: int
    targets: list[str]
    target_count: int
    ports: list[int]
    port_count: int
    names: list[str]
    techniques: list[str]
    reasons: list[str]
    examples: list[Example]
    evidence: list[Evidence]
    merged: NotRequired[bool]
    """Set when following a log, on closing an incident that proved to be part of another."""


class HostRank(TypedDict):
    """All the evidence against one host."""

    host: str
    severity: Severity
    score: float
    kinds: list[str]
    """The strongest first."""
    incidents: int
    flows: int


class Summary(TypedDict):
    """What one run of `detect` or `hunt` read, and what it did not show."""

    files: list[str]
    flows: int
    names: int
    """Look-ups, TLS handshakes and HTTP requests."""
    skipped: int
    alerts: int
    incidents: int
    incidents_per_day: float
    threshold: float
    below_threshold: int
    below_threshold_flows: int
    over_ceiling: int
    """How many of those are low incidents that `incidents_per_day` left no room for."""
    allowed: int
    allowed_flows: int
    like_benign: int
    """How many incidents were left out for being like those that were judged benign."""
    drift: str | None
    blind_spots: list[str]
