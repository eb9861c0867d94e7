"""When each channel was used, in enough detail to find a rhythm at any pace, and in bounded memory.

Uses that lie within a pause of each other are one contact. For each of the PAUSES, time is cut into slots of that
length, and a channel keeps the first and the last second of its latest SLOTS slots. That is all it takes to tell the
contacts in those slots, and it comes to the same seconds in whatever order they arrive.
"""

import numpy as np
import polars as pl

from flowvane.compute.kernels import kernel

PAUSES = (0, 2, 10, 60, 600)
SLOTS = 64

_SCHEMA = {"channel": pl.UInt64, "second": pl.Int64}
_MOST_ROWS = 8_000_000
_FEWEST_ROWS_TO_THIN = 500_000
_SECONDS_PER_DOUBLING_OF_USES = 5 * 86_400
_MOST_PARTS = 1_000
_PAUSES_PER_PACE = 4


class ContactTimes:
    def __init__(self) -> None:
        self._parts = [pl.DataFrame(schema=_SCHEMA)]
        self._new_rows = 0

    def add(self, rows: pl.DataFrame) -> None:
        self._parts.append(rows.select(*_SCHEMA))
        self._new_rows += rows.height
        if self._new_rows > max(self._parts[0].height, _FEWEST_ROWS_TO_THIN) or len(self._parts) > _MOST_PARTS:
            self.rows()

    def rows(self) -> pl.DataFrame:
        """In order of `channel` and `second`."""
        if len(self._parts) > 1:
            rows = pl.concat(self._parts).sort(*_SCHEMA)
            rows = rows.filter(_are_needed(rows["channel"].to_numpy(), rows["second"].to_numpy()))
            if rows.height > _MOST_ROWS:
                rows = _most_valuable(rows)
            self._parts, self._new_rows = [rows], 0
        return self._parts[0]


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


def _most_valuable(rows: pl.DataFrame) -> pl.DataFrame:
    channels = rows.group_by("channel").agg(count=pl.len(), worth=worth_keeping(pl.max("second"), pl.len()))
    kept = channels.sort("worth", "channel", descending=True).filter(pl.col("count").cum_sum() <= _MOST_ROWS)
    return rows.filter(pl.col("channel").is_in(kept["channel"].implode()))


@kernel
def _are_needed(channels: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    count = len(seconds)
    is_needed = np.zeros(count, np.bool_)
    for pause in PAUSES:
        width = max(pause, 1)
        slots = 0
        for row in range(count - 1, -1, -1):
            is_latest = row == count - 1 or channels[row + 1] != channels[row]
            if slots > SLOTS and not is_latest:
                continue
            slot = seconds[row] // width
            ends_slot = is_latest or seconds[row + 1] // width != slot
            slots = 1 if is_latest else slots + ends_slot
            begins_slot = row == 0 or channels[row - 1] != channels[row] or seconds[row - 1] // width != slot
            is_needed[row] |= slots <= SLOTS and (ends_slot or begins_slot)
    for row in range(count - 1):
        is_needed[row + 1] &= not (
            is_needed[row] and channels[row] == channels[row + 1] and seconds[row] == seconds[row + 1]
        )
    return is_needed
