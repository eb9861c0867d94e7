"""When each channel was used, in enough detail to find a rhythm at any pace, and in bounded memory.

Uses that lie within a pause of each other are one contact. For each of the PAUSES, time is cut into slots of that
length, and a channel keeps the first and the last second of its latest SLOTS slots. That is all it takes to tell the
contacts in those slots, and it comes to the same seconds in whatever order they arrive.
"""

from itertools import pairwise

import numpy as np
import polars as pl

from flowvane.compute.kernels import kernel

PAUSES = (0, 2, 10, 60, 600)
SLOTS = 64

_SCHEMA = {"channel": pl.UInt64, "second": pl.Int64}
_MOST_ROWS = 8_000_000
_FEWEST_ROWS_TO_THIN = 1_500_000
_SHARDS = 16
_SAMPLED_ROWS = 100_000
_MOST_SORTED_BY_INSERTION = 100
_SECONDS_PER_DOUBLING_OF_USES = 5 * 86_400
_MOST_PARTS = 1_000
_PAUSES_PER_PACE = 4


class ContactTimes:
    """It is kept in shards by the first bits of `channel`, so that no step needs a copy of the whole."""

    def __init__(self) -> None:
        self._shards = [pl.DataFrame(schema=_SCHEMA)] * _SHARDS
        self._new: list[pl.DataFrame] = []
        self._new_rows = 0

    def add(self, rows: pl.DataFrame) -> None:
        self._new.append(rows.select(*_SCHEMA))
        self._new_rows += rows.height
        if self._new_rows > _FEWEST_ROWS_TO_THIN or len(self._new) > _MOST_PARTS:
            self._thin()

    def rows(self) -> pl.DataFrame:
        """In order of `channel` and `second`."""
        if self._new:
            self._thin()
        return pl.concat(self._shards, rechunk=False)

    def of(self, channels: pl.Series, numbers: pl.Series) -> pl.DataFrame:
        """Each `second` of these channels, with the `number` that is given for its channel."""
        self.rows()
        order = np.argsort(channels.to_numpy())
        wanted, parts = channels.to_numpy()[order], []
        for shard, (start, end) in zip(self._shards, _spans(wanted), strict=True):
            known = shard["channel"].to_numpy()
            firsts, ends = (np.searchsorted(known, wanted[start:end], side) for side in ("left", "right"))
            counts = ends - firsts
            rows = np.arange(counts.sum()) + (ends - counts.cumsum()).repeat(counts)
            parts.append(pl.DataFrame([numbers.gather(order[start:end].repeat(counts)), shard["second"].gather(rows)]))
        return pl.concat(parts)

    def _thin(self) -> None:
        channels, seconds = (column.to_numpy() for column in pl.concat(self._new))
        self._new, self._new_rows = [], 0
        order = np.argsort(channels)
        channels, seconds = channels[order], seconds[order]
        for number, (start, end) in enumerate(_spans(channels)):
            if len(channels[start:end]):
                old = (column.to_numpy() for column in self._shards[number])
                self._shards[number] = pl.DataFrame(_merged(*old, channels[start:end], seconds[start:end]), _SCHEMA)
        if sum(shard.height for shard in self._shards) > _MOST_ROWS:
            self._shards = _most_valuable(self._shards)


def _spans(channels: np.ndarray) -> list[tuple[int, int]]:
    """Where each shard's part of these sorted channels begins and ends."""
    starts = np.searchsorted(channels, np.arange(_SHARDS, dtype=np.uint64) * np.uint64(2**64 // _SHARDS))
    return list(pairwise([*starts.tolist(), len(channels)]))


def latest_contacts(seconds: list[int], pace: float | None) -> list[int]:
    """When each began, as far back as a channel's kept `seconds` leave none out."""
    pause = max(each for each in PAUSES if each * _PAUSES_PER_PACE <= (pace or 0))
    kept = np.unique(seconds)
    slots = kept // max(pause, 1)
    kept = kept[np.isin(slots, np.unique(slots)[-SLOTS:])]
    return kept[np.diff(kept, prepend=-np.inf) > pause].tolist()


def worth_keeping(last_second: pl.Expr, uses: pl.Expr) -> pl.Expr:
    """A channel that was used a few hundred times outlasts weeks of single visits."""
    return last_second + _SECONDS_PER_DOUBLING_OF_USES * uses.log(2)


def _most_valuable(shards: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """About _MOST_ROWS rows of them. A sample of the rows tells how much a channel must be worth."""
    step = max(_MOST_ROWS // _SAMPLED_ROWS, 1)
    least = np.sort(np.concatenate([_worth(shard)[::step].copy() for shard in shards]))[-_MOST_ROWS // step]
    return [shard.filter(_worth(shard) >= least) for shard in shards]


def _worth(rows: pl.DataFrame) -> np.ndarray:
    """Of each row's channel."""
    counts = rows["channel"].rle().struct["len"]
    worth = pl.select(worth_keeping(pl.lit(rows["second"].gather(counts.cum_sum() - 1)), pl.lit(counts)))
    return worth.to_series().to_numpy().repeat(counts.to_numpy())


@kernel
def _merged(
    old_channels: np.ndarray, old_seconds: np.ndarray, new_channels: np.ndarray, new_seconds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Both are in order of their channels."""
    most = len(old_channels) + len(new_channels)
    channels, seconds = np.empty(most, np.uint64), np.empty(most, np.int64)
    is_needed = np.empty(most, np.bool_)
    old = new = count = 0
    while old < len(old_channels) or new < len(new_channels):
        takes_old = new == len(new_channels) or (old < len(old_channels) and old_channels[old] <= new_channels[new])
        channel, start = old_channels[old] if takes_old else new_channels[new], count
        while old < len(old_channels) and old_channels[old] == channel:
            seconds[count], count, old = old_seconds[old], count + 1, old + 1
        unchanged = count
        while new < len(new_channels) and new_channels[new] == channel:
            seconds[count], count, new = new_seconds[new], count + 1, new + 1
        if count > unchanged and count > start + 1:
            count = start + _thinned(seconds[start:count], is_needed)
        channels[start:count] = channel
    return channels[:count].copy(), seconds[:count].copy()


@kernel
def _thinned(seconds: np.ndarray, is_needed: np.ndarray) -> int:
    """Moves one channel's needed seconds to the front, in order, and says how many they are."""
    count = len(seconds)
    if count > _MOST_SORTED_BY_INSERTION:
        seconds.sort()
    for row in range(1, count):
        while row and seconds[row - 1] > seconds[row]:
            seconds[row - 1], seconds[row] = seconds[row], seconds[row - 1]
            row -= 1
    is_needed[:count] = count <= SLOTS
    for pause in PAUSES:
        width, slots = max(pause, 1), 0
        for row in range(count - 1 if count > SLOTS else -1, -1, -1):
            slot = seconds[row] // width
            ends_slot = row == count - 1 or seconds[row + 1] // width != slot
            slots += ends_slot
            if slots > SLOTS:
                break
            is_needed[row] |= ends_slot or row == 0 or seconds[row - 1] // width != slot
    kept = 0
    for row in range(count):
        if is_needed[row] and not (kept and seconds[kept - 1] == seconds[row]):
            seconds[kept] = seconds[row]
            kept += 1
    return kept
