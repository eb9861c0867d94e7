"""`flowvane.train`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from flowvane.blocks.cluster import connected
from flowvane.detector.costs import Costs, cost_table
from flowvane.detector.detector import Detector
from flowvane.detector.options import TrainOptions, as_names, as_widths
from flowvane.formats.corpus import Corpus
from flowvane.formats.options import ReadOptions
from flowvane.formats.reading import Flows, Reader
from flowvane.incidents.learning import learn


def train(
    flows: Flows,
    *,
    model: str | None = None,
    trainer: str | None = None,
    label: str | None = None,
    normal: object = None,
    features: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    hidden: int | str | Sequence[int] | None = None,
    pca: float | None = None,
    epochs: int | None = None,
    seed: int = 0,
    false_alarms: float = 0.001,
    home_net: str | Sequence[str] | None = None,
    costs: Costs | None = None,
    timezone: str = "UTC",
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    cluster: str | None = None,
    client: Any = None,
) -> Detector:
    """Learn a detector from paths, or from a Polars or pandas frame. The options are those of `flowvane train`.

    `client` is a Dask client to use instead of connecting to the address `cluster`.
    """
    options = TrainOptions(
        model=model,
        trainer=trainer,
        label=label,
        normal=None if normal is None else str(normal),
        features=as_names(features) or None,
        drop=as_names(drop),
        hidden=as_widths(hidden),
        pca=pca,
        epochs=epochs,
        seed=seed,
        false_alarms=false_alarms,
        home_net=as_names(home_net),
        costs=None if costs is None else cost_table(costs),
    )
    reader = Reader(flows, ReadOptions(label, timezone=timezone, since=since, until=until))
    with connected(cluster, client) as workers:
        return learn(Corpus.read(reader, seed, workers), options)
