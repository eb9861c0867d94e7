"""A host's hour may begin in one worker's files and go on in another's, and must still be counted as one."""

from collections.abc import Callable, Iterator

import polars as pl

from flowvane.compute.frames import stacked
from flowvane.compute.partitions import Partitions
from flowvane.history.connections import HOUR
from flowvane.ml.training_set import FlowPartition

_MOST_FLOWS_HANDED_ON = 1_000_000
_HOST_HOUR = pl.struct("src_ip", HOUR).alias("host_hour")


def earlier_flows(
    partitions: Partitions[FlowPartition], batches_of: Callable[[FlowPartition], Iterator[pl.DataFrame]]
) -> list[pl.DataFrame | None]:
    """For each partition, the flows that the ones before it have of its hosts' hours."""
    if len(partitions) == 1:
        return [None]

    def hours_in(partition: FlowPartition, _: int) -> pl.Series | None:
        hours = [batch.select(_HOST_HOUR).to_series().unique() for batch in batches_of(partition)]
        return pl.concat(hours).unique() if hours else None

    hours = list(partitions.each(hours_in))
    handed_on: list[pl.DataFrame] = []
    earlier: list[pl.DataFrame | None] = []
    for index, own in enumerate(hours):
        earlier.append(_in_hours(stacked(handed_on), own) if handed_on and own is not None else None)
        later = [each for each in hours[index + 1 :] if each is not None]
        if own is not None and later and (shared := own.filter(own.is_in(pl.concat(later).implode()))).len():
            handed_on.append(partitions.at(index, _flows_in(shared, batches_of)))
    return earlier


def _flows_in(
    hours: pl.Series, batches_of: Callable[[FlowPartition], Iterator[pl.DataFrame]]
) -> Callable[[FlowPartition, int], pl.DataFrame]:
    def latest(partition: FlowPartition, _: int) -> pl.DataFrame:
        flows: list[pl.DataFrame] = []
        for batch in batches_of(partition):
            flows = [stacked([*flows, _in_hours(batch, hours)]).tail(_MOST_FLOWS_HANDED_ON)]
        return flows[0]

    return latest


def _in_hours(flows: pl.DataFrame, hours: pl.Series) -> pl.DataFrame:
    return flows.filter(_HOST_HOUR.is_in(hours.implode()))
