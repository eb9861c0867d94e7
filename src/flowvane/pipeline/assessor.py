"""When a follower judges its whole history, which takes longer the more of it there is."""

import time

from flowvane.errors import notices
from flowvane.pipeline.blind_spots import missing_input
from flowvane.pipeline.engine import Engine
from flowvane.schema.severity import MEDIUM

_SECONDS = 10
_LOG_SECONDS = 120  # A log that is being caught up on runs faster than the clock.
_IDLE_SECONDS = 3_600
_WORK_PER_ASSESSMENT = 80
_WORK_PER_LOOK = 4
_QUICK_SECONDS = 0.3
_RECORDS_OF_A_BACKLOG = 3_000
_LONGEST_BACKLOG_SECONDS = 120
_FLOWS_TO_EXPECT_NAMES = 5_000


class Assessor:
    def __init__(self, engine: Engine) -> None:
        self._is_stale = True
        self._has_changed = False
        self._behind_since: float | None = None
        self._engine = engine
        self._last = -float("inf")
        self._last_log_time = 0.0
        self._seconds_taken = [0.0, 0.0]
        """Of processor time, by the last two. One alone may have loaded the lists or compiled the code."""
        self._told_of_blind_spots = False
        self._flows_before = engine.flows
        self._records_before = engine.flows + engine.names
        self.blind_spots: list[str] = []
        self._behaviours = 0
        self._next_look = 0.0

    def note_change(self) -> None:
        """Of the settings, the rules or the verdicts, which should not wait for the next flows."""
        self._has_changed = True

    def note_poll(self, records: int) -> None:
        self._is_stale |= records > 0
        self._behind_since = (self._behind_since or time.monotonic()) if records >= _RECORDS_OF_A_BACKLOG else None

    def assess_if_due(self, log_time: float, flush: bool, end: bool) -> bool:
        """Whether it was."""
        # In a backlog the connections may be read before their names, and would all seem to go to strangers.
        is_behind = self._behind_since is not None and time.monotonic() - self._behind_since < _LONGEST_BACKLOG_SECONDS
        if not end and (is_behind or not (flush or self._is_due(log_time))):
            self._look_for_excuses()
            return False
        engine, start = self._engine, time.process_time()
        engine.assess()
        self._last, self._last_log_time, self._is_stale = time.monotonic(), log_time, False
        self._has_changed = False
        self._seconds_taken = [self._seconds_taken[-1], time.process_time() - start]
        if engine.flows + engine.names > self._records_before:
            self.blind_spots = missing_input(engine)
        if not self._told_of_blind_spots and engine.flows - self._flows_before >= _FLOWS_TO_EXPECT_NAMES:
            for spot in self.blind_spots:
                notices.info(spot)
            self._told_of_blind_spots = True
        self._behaviours = self._notable_behaviours()
        return True

    def _notable_behaviours(self) -> int:
        correlator = self._engine.correlator
        return 0 if correlator.is_unused else int((correlator.candidates()["score"] >= MEDIUM).sum())

    def _look_for_excuses(self) -> None:
        """In an outage every host seems to scan or to flood, and each would be reported before the outage is."""
        behaviours, start = self._notable_behaviours(), time.monotonic()
        if behaviours > self._behaviours and start >= self._next_look:
            self._engine.assess(only_excuses=True)
            self._next_look = start + _WORK_PER_LOOK * (time.monotonic() - start)
        self._behaviours = behaviours

    def _is_due(self, log_time: float) -> bool:
        waited = time.monotonic() - self._last
        if self._has_changed:
            return waited >= _WORK_PER_LOOK * min(self._seconds_taken)
        if not self._is_stale:
            return waited >= _IDLE_SECONDS
        if waited < _WORK_PER_ASSESSMENT * (min(self._seconds_taken) - _QUICK_SECONDS):
            return False
        return waited >= _SECONDS or log_time - self._last_log_time >= _LOG_SECONDS
