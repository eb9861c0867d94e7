"""What an analyst says of an incident, and what that incident was about."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias, TypedDict

from flowvane.schema.incidents import Incident

Judgement: TypeAlias = Literal["attack", "benign"]


class Server(NamedTuple):
    peer: str
    name: str | None = None
    domain: str | None = None
    """Both are None where the host only claimed a name."""

    @property
    def destination(self) -> str:
        return self.domain or self.peer


class Footprint(NamedTuple):
    """All the ends of an incident, where its record lists only the first ten."""

    hosts: list[str]
    servers: list[Server]
    """The most telling first."""
    ports: list[int]
    """With 0 for a protocol that has none."""
    topic: str
    """A verdict says something of the incidents with the same one."""
    is_of_service: bool = False
    """Whether it is about the server, whichever host uses it, and not about what one host does."""
    is_indirect: bool = False
    """Whether the peers are only resolvers or proxies on the way to the names."""


class Move(TypedDict):
    client: str
    peer: str
    services: list[str]
    second: float


class Figures(TypedDict, total=False):
    """What it takes to draw an incident's evidence, beyond its flows. Times are epoch seconds."""

    calls: list[int]
    """The latest, one after the other."""
    moves: list[Move]
    usual_bytes_per_day: float


class Case(NamedTuple):
    """An incident, with what a store keeps beside its record."""

    incident: Incident
    footprint: Footprint
    figures: Figures
    is_allowed: bool = False


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """It keeps the incident as it was when it was judged."""

    number: int
    incident_id: str
    judgement: Judgement
    note: str
    given_at: datetime
    kind: str
    score: float
    first_seen: datetime
    last_seen: datetime
    footprint: Footprint
