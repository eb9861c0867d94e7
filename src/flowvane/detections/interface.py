"""What every detection offers, and what it is given. docs/development.md has a whole example."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from flowvane.history.digest import Digest
from flowvane.history.history import History
from flowvane.history.name_batch import NameBatch
from flowvane.history.profile import Profile
from flowvane.history.tables import Table
from flowvane.ml.model import Model
from flowvane.ml.scoring import Scores
from flowvane.reputation.intel import Intel
from flowvane.schema.incidents import Evidence
from flowvane.schema.severity import TOP_OF_HIGH, TOP_OF_MEDIUM
from flowvane.schema.verdicts import Figures


class Scope(IntEnum):
    """What a detection looks at. A flow is a finding of one kind at most, and the highest scope has the first claim."""

    FLOW = 0
    """Single flows. Findings that fall within a host's incident are taken to be part of that incident."""
    BACKGROUND = 1
    """Noise from many hosts. All its findings make one incident, whatever the threshold."""
    HOST = 2
    """What a host does across its flows."""
    HISTORY = 3
    """What only hours or days show. It claims no flows."""


@dataclass(frozen=True)
class Context:
    """What is known before the first flow. Without training there is no model, and the profile is empty."""

    model: Model | None = None
    profile: Profile = field(default_factory=Profile)
    past: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """The tables that the model keeps of its training logs, by their names. An empty one is left out."""
    past_days: float = 0
    """How long those logs were. It is 0 if there is no model, or one that keeps no tables."""
    intel: Intel | None = None
    allows: Callable[[pl.DataFrame], np.ndarray] = lambda rows: np.zeros(rows.height, bool)
    """Whether the allow-list covers each row, by its `kind`, `host`, `peer` and `port`."""
    taken_names: Collection[str] = ()
    """The names of all the detections that claim flows, for one that makes up its kinds."""
    settings: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Those that the user has changed, by the detection's name."""


@dataclass(frozen=True)
class Batch:
    flows: pl.DataFrame
    """As they were read."""
    connections: pl.DataFrame
    """The same rows, in the columns of `connections_of`."""
    counts: pl.DataFrame
    """From `Windows.count`, for the rules of a `CountingDetection`. Training keeps only the rows that they look at."""
    history: History
    """It already includes this batch."""
    scores: Scores | None
    """The model's, if there is one."""
    alerts: np.ndarray
    """Whether each flow is past the model's thresholds. Without a model, none is."""


@dataclass(frozen=True)
class Explanation:
    reasons: list[str]
    """Sentences for an analyst, the strongest first."""
    evidence: list[Evidence] = field(default_factory=list)
    target_count: int = 0
    port_count: int = 0
    """These two are for a detection that has counted more than the flows of its findings show."""


class NoSettings(NamedTuple):
    pass


def is_from_outside(direction: pl.Expr) -> pl.Expr:
    return direction.cast(pl.String).is_in(["inbound", "external"])


class Highest(NamedTuple):
    """The most that an incident can score. It takes a large scan, or evidence of other kinds, to be critical."""

    at_home: float = TOP_OF_HIGH
    from_outside: float = TOP_OF_MEDIUM

    def of(self, direction: pl.Expr) -> pl.Expr:
        return pl.when(is_from_outside(direction)).then(self.from_outside).otherwise(self.at_home)


class Guide(NamedTuple):
    """For an incident's page."""

    checks: tuple[str, ...] = ()
    """What an analyst should look at next."""
    chart: Literal["activity", "rhythm", "volume", "spread", "chain"] = "activity"


def evidence_of(**values: float | str | None) -> list[Evidence]:
    return [{"feature": name, "value": value} for name, value in values.items()]


class Detection(ABC):
    name: ClassVar[str]
    """The `kind` of its incidents. Allow-lists, incident ids and state files depend on it."""
    techniques: ClassVar[tuple[str, ...]] = ()
    """MITRE ATT&CK ids."""
    guide: ClassVar[Guide] = Guide()
    scope: ClassVar[Scope] = Scope.HOST
    requires: ClassVar[str] = ""
    """What it takes for `can_run`, in words."""
    needs: ClassVar[tuple[Table, ...]] = ()
    """The tables of history that it reads. Only those that some detection needs are kept."""
    learns: ClassVar[tuple[Table, ...]] = ()
    """The tables that training fills, for `Context.past`."""
    highest: ClassVar[Highest] = Highest()
    pools_hosts: ClassVar[bool] = False
    """Whether home hosts that do this to the same server make one incident. Outsiders and low ones always do."""
    family: ClassVar[str | None] = None
    """A host's findings of one family make one incident, named after the strongest."""
    absorbed_only_by_same_target: ClassVar[bool] = False
    """For `Scope.FLOW`: its findings are part of a host's incident only if the two have a target in common."""
    settings: Any = NoSettings()
    """A NamedTuple of thresholds. A config file changes them by their names."""

    def __init__(self, context: Context) -> None:
        self.context = context
        changed = context.settings.get(self.name, {})
        self.settings = self.settings._replace(**{key: changed[key] for key in self.settings._fields if key in changed})

    @classmethod
    def can_run(cls, context: Context) -> bool:
        return True

    @property
    def kinds(self) -> list[str]:
        return [self.name]

    @abstractmethod
    def find(self, batch: Batch) -> pl.DataFrame | None:
        """One finding for each flow of the batch that is suspect, or None for none. The columns are:

        row            the flow's `row` in `batch.connections`
        strength       how strong the finding is, on the scale of incidents' scores unless `score` says otherwise
        earlier_flows  optional: how many flows before this one led up to it, and so belong to the incident too
        since          optional: when the first of those started
        kind           optional: one of `kinds`
        subject        optional: a host's findings with different ones make different incidents

        Any other column is kept for `explain`.
        """

    @abstractmethod
    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        """For the strongest finding of each incident.

        Beside the columns that `find` added, each has its `kind`, `host`, `peer`, `port`, `protocol` and `direction`,
        and the incident's number of `flows`.
        """

    def score(self, strength: pl.Expr, flows: pl.Expr) -> pl.Expr:
        """An incident's score, from its strongest finding and its number of flows."""
        return strength


class HistoryDetection(Detection):
    """It judges the whole history whenever incidents are asked for, so what comes later can change its findings."""

    scope = Scope.HISTORY
    covers: ClassVar[tuple[str, ...]] = ()
    """Incidents of these kinds are part of its own where they have its hosts, time, ports and servers.

    That holds for those of detections that are earlier in the list, and always for the models' alerts.
    """
    excuses: ClassVar[bool] = False
    """Whether it finds a harmless cause of what it covers. If not, it takes over a higher score."""
    is_fallback: ClassVar[bool] = False
    """Whether it tells only that a host is unusual. Any other kind of incident that explains that then covers it."""
    merges_low: ClassVar[bool] = False
    """Whether all the low suspects of a host make one incident."""
    service_topic: ClassVar[str | None] = None
    """Where it judges a `destination`, a verdict holds on all hosts, and for all the detections with this topic."""

    def find(self, batch: Batch) -> None:
        """It may add to a table that it `needs` and that the history does not fill by itself."""

    def note_names(self, names: NameBatch, digest: Digest) -> None:
        """The same for name events. It may run on another thread or machine, and so changes only the digest."""

    def blind_spot(self, history: History) -> str | None:
        """What the input lacks for it, where that is more than connections or names."""
        return None

    def figures(self, finding: Mapping[str, Any]) -> Figures:
        """What the chart of its `guide` needs, from one row of what `explain` gets."""
        return {}

    def with_allowed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Adds `allowed`, so that what the user has accepted need not be summed up with the rest."""
        return rows.with_columns(allowed=self.context.allows(rows.with_columns(kind=pl.lit(self.name))))

    @abstractmethod
    def assess(self, history: History) -> pl.DataFrame | None:
        """One row for each suspect, or None for none. The columns are:

        host, group                 those with the same two make one incident, and its id
        strength                    the score that it would have alone
        first_seen, last_seen       when it began and ended
        flows, peers, name          how many flows it had, their servers, and the server's name or null
        peer, port, protocol, direction, src_port, flow_id   of one of its flows
        client                      optional: that flow's, where it is not the host
        hosts                       optional: all that took part, such as a crowd, or the resolver that passed it on
        any_host                    optional: it covers what any outsider did to its peers
        any_port                    optional: it covers the models' alerts on other ports too
        any_peer                    optional: a direction, in which it covers what its hosts did to any server
        ports                       optional: all its ports
        excuses                     optional: in the place of the class's
        own                         optional: a struct, for `explain` to find among the `members`
        allowed                     optional: from `with_allowed`
        busy_from, busy_until       optional: when the bulk of it was, so that a harmless cause of that covers it
        noise                       optional: how many of its flows were taken for background noise

        `explain` gets the strongest of each incident with all its columns, and with `members`: the `peer`, `name`,
        `port` and `protocol` of all its suspects, strongest first.
        """


class DetectionSet:
    """The detections of one run, and what grouping and ranking need to know of their kinds."""

    def __init__(self, detections: Iterable[Detection]) -> None:
        self._detections = list(detections)
        self.claiming = [detection for detection in self._detections if detection.scope != Scope.HISTORY]
        """Those that claim flows. A detection of the history may find a slower form of the same kind."""
        self.by_kind = {kind: detection for detection in self.claiming for kind in detection.kinds}

    def __iter__(self) -> Iterator[Detection]:
        return iter(self._detections)

    @property
    def of_history(self) -> list[HistoryDetection]:
        return [detection for detection in self._detections if isinstance(detection, HistoryDetection)]

    def kinds_in(self, scope: Scope) -> list[str]:
        return [kind for kind, detection in self.by_kind.items() if detection.scope == scope]

    def family_of(self, kind: str) -> str:
        return self.by_kind[kind].family or kind
