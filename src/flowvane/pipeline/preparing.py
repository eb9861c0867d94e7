"""The part of the engine's work that needs no other batch, and so can run on another thread or on a Dask worker."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from flowvane.addresses import HomeNetworks
from flowvane.errors import InputError, listed
from flowvane.history.connections import REQUIRED_COLUMNS, connections_of, has_hosts
from flowvane.history.digest import Digest, Digester
from flowvane.history.history import LARGE_BATCH
from flowvane.history.name_events import name_events_of
from flowvane.history.services import ExtraPorts
from flowvane.inputs.stats import INTERIM
from flowvane.ml.model import Model
from flowvane.ml.scoring import Scores, score_flows
from flowvane.schema.names import holds_names


def check_hosts(flows: pl.DataFrame) -> None:
    if not has_hosts(flows):
        raise InputError(
            f"incidents need a sensor's flows, with the columns {listed(REQUIRED_COLUMNS)}; for others use 'score'"
        )


class Prepared(NamedTuple):
    records: pl.DataFrame
    """Flows as they were read, or name events from `name_events_of`."""
    connections: pl.DataFrame | None = None
    scores: Scores | None = None
    digest: Digest | None = None


@dataclass(frozen=True)
class Preparer:
    model: Model | None
    home: HomeNetworks | None
    ports: ExtraPorts | None
    digester: Digester

    def __call__(self, records: pl.DataFrame, scores: Scores | None = None, digest: Digest | None = None) -> Prepared:
        """A worker may have made the `scores` and the `digest`. The rest is quicker to make again than to send."""
        check_hosts(records)
        needs_digest = digest is None and records.height >= LARGE_BATCH
        if holds_names(records):
            events = name_events_of(records, self._directions(records, None))
            return Prepared(events, digest=self.digester.of_names(events) if needs_digest else digest)
        if INTERIM in records.columns:
            return Prepared(records, connections_of(records, self._directions(records, None), self.ports))
        if self.model and scores is None:
            scores = score_flows(self.model, records)
        connections = connections_of(records, self._directions(records, scores), self.ports)
        return Prepared(
            records, connections, scores, self.digester.of_connections(connections) if needs_digest else digest
        )

    def _directions(self, records: pl.DataFrame, scores: Scores | None) -> np.ndarray | None:
        if self.home is None:
            return None
        if scores is not None and self.model and self.model.home == self.home:
            return scores.direction
        return self.home.directions(records)
