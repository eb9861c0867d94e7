"""Running counts per host, and per host and service, over a short and a long window, in a fixed amount of memory.

A window is named by the flow's own time, and nothing expires by the clock: when the table is full, the window that has
been idle longest gives way, with a bonus for size. So a late flow finds its window, a time far in the future harms no
other, and a crowd of one-flow sources cannot push out a busy one.

State files store the tables as they are, so a change to their keys or layout needs a new version of that format.
"""

import numpy as np
import polars as pl

from flowvane.compute.hashing import stable_hash
from flowvane.compute.kernels import kernel
from flowvane.compute.vectors import aligned_zeros, prefetch
from flowvane.history.connections import HAS_A_CLOCK
from flowvane.history.coverage import Coverage

WINDOW_SECONDS = {"short": 60, "long": 3_600}
WINDOW = pl.Enum(list(WINDOW_SECONDS))
ALL_SERVICES = -1
"""In the place of a `service_key`, for what a host did on all ports together."""

_WINDOW_SLOTS = 1 << 21
_SEEN_SLOTS = 1 << 23
_SLOTS_PER_SET = 4  # a key may take any slot of its set
_BONUS_PER_DOUBLING = 500_000  # in flows of idleness
_ROWS_AHEAD = 8

# The fields of a window's slot. _DISTINCT counts failed services for a host, and peers for a host's service.
_KEY, _LAST_USED, _FLOWS, _FAILED, _FAILED_PEERS, _DISTINCT, _SINCE, _FIRST_PEER = range(8)
_HOST_COUNTS = ("host_flows", "host_failed", "host_failed_peers", "host_failed_ports", "host_failing_since")
_SERVICE_COUNTS = ("service_flows", "service_failed", "service_failed_peers", "service_peers", "service_since")
_COUNTS = len(_HOST_COUNTS)
_ALL_COUNTS = (*_HOST_COUNTS, *_SERVICE_COUNTS, "service_logins")
# Added to a window's key, so that each of its sets of distinct values has keys of its own.
_FAILED_PEER_SET = 2
_FAILED_SERVICE_SET = 4
_OPEN_CONNECTION_SET = 6
_LOGINS = 8  # The sessions that logged in are the flows of a further window, as few services have any.
_NO_LOGIN_PORT = -1

_CONNECTION_COLUMNS = (
    "row",
    "time",
    "host",
    "at_home",
    "port",
    "protocol",
    "service",
    "service_key",
    "failed",
    "reply",
)


class Windows:
    def __init__(self) -> None:
        self.coverage = Coverage()
        self.clear()

    def clear(self) -> None:
        """It gives the memory back."""
        self._table = aligned_zeros((_WINDOW_SLOTS, _FIRST_PEER + 1), np.int64)
        self._seen = np.zeros(_SEEN_SLOTS, np.int32)
        self._flows = 0

    def count(self, connections: pl.DataFrame) -> pl.DataFrame:
        """For each connection that is counted, a row per `window` with the counts up to and including it.

        The counts named `host_...` are of all that its host did, and `service_...` of what it did on this port.
        A connection that the sensor reports in several records counts once in a window. Its later rows hold zeros.
        """
        connections = connections.select(
            *_CONNECTION_COLUMNS,
            "peer",
            "counted",
            open_port=pl.when("may_continue").then("src_port").otherwise(0),
            logged_in=pl.col("logged_in").cast(pl.Int8).fill_null(_NO_LOGIN_PORT),
        ).filter(pl.col("counted") & HAS_A_CLOCK)
        counts = np.zeros((len(WINDOW_SECONDS), len(_ALL_COUNTS), connections.height), np.int64)
        _count(
            host=stable_hash(connections["host"]).view(np.int64),
            peer=stable_hash(connections["peer"]).view(np.int64),
            service=connections["service_key"].to_numpy(),
            time=connections["time"].to_physical().to_numpy(),
            failed=connections["failed"].to_numpy(),
            open_port=connections["open_port"].to_numpy(),
            logged_in=connections["logged_in"].to_numpy(),
            spans=np.array(list(WINDOW_SECONDS.values())) * 1_000_000,
            table=self._table,
            seen=self._seen,
            flows_before=self._flows,
            out=counts,
        )
        self._flows += connections.height
        about = [connections[name] for name in _CONNECTION_COLUMNS]
        frames = []
        for window, rows in zip(WINDOW_SECONDS, counts, strict=True):
            columns = map(pl.Series, _ALL_COUNTS, rows)
            name = pl.Series("window", [window], WINDOW).new_from_index(0, connections.height)
            frames.append(pl.DataFrame([*about, name, *columns]))
        return pl.concat(frames, rechunk=False)

    def snapshot(self) -> dict[str, np.ndarray]:
        """The filled slots, for `restore`."""
        slots = np.flatnonzero(self._table[:, _KEY])
        marks = np.flatnonzero(self._seen).astype(np.int32)
        return {
            "slots": slots,
            "counts": self._table[slots],
            "marks": marks,
            "seen": self._seen[marks],
            "flows": np.array([self._flows]),
            "replies_unseen": self.coverage.replies_unseen,
        }

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self._table[snapshot["slots"]] = snapshot["counts"]
        self._seen[snapshot["marks"]] = snapshot["seen"]
        self._flows = int(snapshot["flows"][0])
        self.coverage.replies_unseen = snapshot.get("replies_unseen", np.zeros(0, bool))


@kernel
def _mix(a: int, b: int) -> int:
    """One key from two numbers, with the multipliers of SplitMix64. It is odd, as 0 marks an empty slot."""
    mixed = np.uint64(a) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(b)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return int(np.int64(mixed >> np.uint64(1))) | 1


@kernel
def _first_slot(table: np.ndarray, key: int) -> int:
    """The high bits of a key choose its set of slots."""
    return (key >> 33) * _SLOTS_PER_SET & (len(table) - 1)


@kernel
def _is_new(seen: np.ndarray, key: int) -> int:
    """1 the first time that a key comes. Each set remembers the low bits of its few newest keys."""
    first = _first_slot(seen, key)
    mark = np.int32(key & 0x7FFFFFFF)
    for slot in range(first, first + _SLOTS_PER_SET):
        if seen[slot] == mark:
            return 0
    for slot in range(first + _SLOTS_PER_SET - 1, first, -1):
        seen[slot] = seen[slot - 1]
    seen[first] = mark
    return 1


@kernel
def _slot(table: np.ndarray, key: int) -> int:
    first = _first_slot(table, key)
    for slot in range(first, first + _SLOTS_PER_SET):
        if table[slot, _KEY] == key or not table[slot, _KEY]:  # slots fill in order and are never emptied
            table[slot, _KEY] = key
            return slot
    weakest, least_worth = first, np.inf
    for slot in range(first, first + _SLOTS_PER_SET):
        worth = table[slot, _LAST_USED] + _BONUS_PER_DOUBLING * np.log2(max(table[slot, _FLOWS], 1))
        if worth < least_worth:
            weakest, least_worth = slot, worth
    table[weakest] = 0
    table[weakest, _KEY] = key
    return weakest


@kernel
def _count(
    host: np.ndarray,
    peer: np.ndarray,
    service: np.ndarray,
    time: np.ndarray,
    failed: np.ndarray,
    open_port: np.ndarray,
    logged_in: np.ndarray,
    spans: np.ndarray,
    table: np.ndarray,
    seen: np.ndarray,
    flows_before: int,
    out: np.ndarray,
) -> None:
    keys = np.zeros((len(host), 2, 2), np.int64)  # by row, by host or service, and by window
    for row in range(len(host)):
        for window in range(2):
            period = 2 * (time[row] // spans[window]) + window
            keys[row, 0, window] = _mix(_mix(host[row], ALL_SERVICES), period)
            keys[row, 1, window] = _mix(_mix(host[row], service[row]), period)
    for row in range(len(host)):
        coming = min(row + _ROWS_AHEAD, len(host) - 1)
        for window in range(2):
            # The tables are far larger than the cache, and waiting for them would be most of the work.
            for per_service in range(2):
                prefetch(table, _first_slot(table, keys[coming, per_service, window]) * table.shape[1])
            prefetch(seen, _first_slot(seen, _mix(keys[coming, 1, window], peer[coming])))

            key = keys[row, 1, window]
            if open_port[row] and not _is_new(seen, _mix(_mix(key + _OPEN_CONNECTION_SET, peer[row]), open_port[row])):
                continue
            if logged_in[row] != _NO_LOGIN_PORT:
                logins = table[_slot(table, _mix(key, _LOGINS))]
                logins[_LAST_USED] = flows_before + row
                logins[_FLOWS] += logged_in[row]
                out[window, 2 * _COUNTS, row] = logins[_FLOWS]

            for per_service in range(2):
                key = keys[row, per_service, window]
                counts = table[_slot(table, key)]
                counts[_LAST_USED] = flows_before + row
                counts[_FLOWS] += 1
                if per_service:
                    # Most windows have one peer, and keeping it here saves a trip to memory.
                    if counts[_FLOWS] == 1:
                        counts[_FIRST_PEER] = peer[row]
                        counts[_DISTINCT] = 1
                    elif peer[row] != counts[_FIRST_PEER]:
                        counts[_DISTINCT] += _is_new(seen, _mix(key, peer[row]))
                if failed[row]:
                    counts[_FAILED] += 1
                    counts[_FAILED_PEERS] += _is_new(seen, _mix(key + _FAILED_PEER_SET, peer[row]))
                    if not per_service:
                        counts[_DISTINCT] += _is_new(seen, _mix(key + _FAILED_SERVICE_SET, service[row]))
                # A host's own window matters for scans, which begin with its first failure.
                if per_service or failed[row]:
                    is_first = counts[_FLOWS if per_service else _FAILED] == 1
                    counts[_SINCE] = time[row] if is_first else min(counts[_SINCE], time[row])
                for count in range(_COUNTS):
                    out[window, per_service * _COUNTS + count, row] = counts[_FLOWS + count]
