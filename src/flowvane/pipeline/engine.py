"""The engine: each batch of flows goes into the history and past every detection, and the findings are gathered."""

import numpy as np
import polars as pl

from flowvane.addresses import HomeNetworks
from flowvane.addresses.guess import HomeGuess
from flowvane.detections.interface import Batch, DetectionSet, HistoryDetection, Scope
from flowvane.history.channels import CHANNELS
from flowvane.history.history import History
from flowvane.history.services import ExtraPorts
from flowvane.incidents import assessed
from flowvane.incidents.allow import allowed
from flowvane.incidents.budget import PER_DAY, Ceiling
from flowvane.incidents.correlator import Correlator
from flowvane.incidents.findings import combined
from flowvane.incidents.policy import Policy
from flowvane.incidents.triage import SHOWN, Triage
from flowvane.inputs.stats import INTERIM
from flowvane.ml.model import Model
from flowvane.pipeline.drift import Drift
from flowvane.pipeline.preparing import Prepared, Preparer, check_hosts
from flowvane.pipeline.recorder import Recorder
from flowvane.pipeline.timeline import Timeline
from flowvane.schema.incidents import Incident


def _features(model: Model | None) -> object:
    return model and list(model.is_number.items())


class Engine:
    """It needs no `model`. With one, the home networks are the model's unless others are given."""

    def __init__(
        self,
        detections: DetectionSet,
        *,
        model: Model | None = None,
        home: HomeNetworks | None = None,
        ports: ExtraPorts | None = None,
        policy: Policy | None = None,
        low_per_day: float = PER_DAY,
        known_destinations: pl.DataFrame | None = None,
    ) -> None:
        self.detections = detections
        self.model = model
        self.home = home or (model.home if model else None)
        self.home_guess: HomeGuess | None = None
        """If it is set, it keeps `home` up to date."""
        self.ports = ports
        self.policy = policy or Policy()
        self.ceiling = Ceiling(low_per_day)
        tables = (table for detection in detections for table in detection.needs)
        self.history = History(tables, known_destinations, [each.note_names for each in detections.of_history])
        self.correlator = Correlator(detections)
        self._of_history: dict[HistoryDetection, pl.DataFrame] = {}
        self._triage: Triage | None = None
        self.recorder: Recorder | None = None
        self.drift = Drift()
        self.timeline = Timeline()
        self.flows = 0
        self.names = 0
        self.alerts = 0
        self.allowed_flows = 0

    def adopt(self, other: "Engine") -> None:
        """Goes on with the model, the detections and the settings of a new engine, and keeps what it has seen."""
        self.correlator.adopt(other.detections, keeps_flows=_features(other.model) == _features(self.model))
        self.history.adopt(other.history)
        by_type = {type(detection): detection for detection in other.detections.of_history}
        self._of_history = {by_type[type(old)]: rows for old, rows in self._of_history.items() if type(old) in by_type}
        if other.model is not self.model:
            self.drift = other.drift
        if not (self.home_guess and other.home_guess):
            self.home, self.home_guess = other.home, other.home_guess
        self.detections, self.model, self.ports, self.policy = other.detections, other.model, other.ports, other.policy

    @property
    def preparer(self) -> Preparer:
        return Preparer(self.model, self.home, self.ports, self.history.digester)

    def process(self, records: pl.DataFrame, counts: pl.DataFrame | None = None) -> None:
        """Flows or name events. `counts` are the batch's window counts, where an earlier pass has kept them."""
        check_hosts(records)
        if self.home_guess:
            self.home_guess.add(records)
            self.home = self.home_guess.home
        self.apply(self.preparer(records), counts)

    def apply(self, prepared: Prepared, counts: pl.DataFrame | None = None) -> None:
        """This is the part of the work that depends on the batches before."""
        if prepared.connections is None:
            self._apply_names(prepared)
        elif INTERIM in prepared.records.columns:
            self.history.record_sessions(prepared.connections)
        else:
            self._apply_flows(self._batch_of(prepared, prepared.connections, counts))

    def _apply_names(self, prepared: Prepared) -> None:
        if prepared.digest:
            self.history.absorb(prepared.digest)
        else:
            self.history.record_names(prepared.records)
        if self.recorder:
            self.recorder.note_names(prepared.records)
        self.names += prepared.records.height

    def _apply_flows(self, batch: Batch) -> None:
        found = {}
        for detection in self.detections:
            findings = detection.find(batch)
            if findings is not None and findings.height:
                found[detection] = findings
        findings = combined(found, batch.connections, self.flows)
        findings = findings.with_columns(allowed=allowed(findings, self.policy.allow_list))
        self.correlator.add(findings)
        self._count(batch, findings)
        if self.recorder:
            self.recorder.note_connections(batch.connections, findings["row"])

    def assess(self, only_excuses: bool = False) -> None:
        """Judge the history, for `triage`. To look only for harmless causes, such as an outage, is quicker."""
        of_history = dict(self._of_history)
        for detection in self.detections.of_history:
            if detection.excuses or not only_excuses:
                of_history.pop(detection, None)
                if (suspects := detection.assess(self.history)) is not None and suspects.height:
                    of_history[detection] = assessed.candidates_of(detection, suspects, self.policy)
        self._of_history = of_history
        # A model knows each host's usual level instead.
        if not (only_excuses or self.model) and self.history.has(CHANNELS):
            self.correlator.allow_for(dict(self.history.destinations().gateways().rows()))

    def triage(self) -> Triage:
        """Of the findings so far, and of the history as it was last assessed."""
        of_batches = None if self.correlator.is_unused else self.correlator.candidates()
        last = self._triage
        if last is None or last.of_batches is not of_batches or last.of_history is not self._of_history:
            last = self._triage = Triage(self.detections, self.policy, of_batches, self._of_history, self._names_of)
        return last

    def _names_of(self, incidents: pl.DataFrame, only_true: bool) -> pl.Series:
        """As of the last assessment, so that no urgent incident waits for another."""
        if self.names and self.history.has(CHANNELS):
            return self.history.destinations(may_be_stale=True).names_of(incidents, only_true)
        return pl.Series([[]] * incidents.height, dtype=pl.List(pl.String))

    def incidents(self) -> list[Incident]:
        """Those so far, with no ceiling: worst first, and the background noise last."""
        self.assess()
        background = self.correlator.background(self._of_history.values())
        return self.triage().incidents(self.triage().with_background(background).filter(fate=SHOWN), background)

    def _batch_of(self, prepared: Prepared, connections: pl.DataFrame, counts: pl.DataFrame | None) -> Batch:
        if counts is None:
            connections = self.history.windows.coverage.corrected(connections)
            counts = self.history.windows.count(connections)
        if prepared.digest and connections is prepared.connections:
            self.history.absorb(prepared.digest)
        else:
            self.history.record(connections)
        scores = prepared.scores
        alerts = scores.alerts(self.model) if scores and self.model else np.zeros(connections.height, bool)
        return Batch(
            flows=prepared.records,
            connections=connections,
            counts=counts,
            history=self.history,
            scores=scores,
            alerts=alerts,
        )

    def _count(self, batch: Batch, findings: pl.DataFrame) -> None:
        self.flows += batch.flows.height
        self.allowed_flows += int(findings["allowed"].sum())
        self.timeline.add(batch.connections["time"], findings["time"].filter(findings["scope"] != Scope.BACKGROUND))
        self.alerts += int(batch.alerts.sum())
        if batch.scores is not None:
            is_everyday = ~batch.connections["reply"].fill_null(False).to_numpy()
            is_everyday[findings["row"].filter(findings["scope"] != Scope.FLOW).to_numpy()] = False
            self.drift.add(batch.scores.novelty[is_everyday])
