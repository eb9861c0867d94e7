"""When a receiver gets its next message, and whether that is a digest."""

from collections import deque
from typing import NamedTuple


class Timing(NamedTuple):
    """Times are in seconds."""

    singles: int = 3
    """Notices that go out one by one within a window."""
    window: float = 60.0
    first_retry: float = 1.0
    longest_retry: float = 300.0
    longest_send: float = 90.0
    poll: float = 5.0
    """How often to look for notices that another process has left."""


class Pace:
    def __init__(self, timing: Timing, has_backlog: bool) -> None:
        self._timing = timing
        self._singles: deque[float] = deque(maxlen=timing.singles)
        self._storm_until = self._retry_at = float("-inf")
        self._retry_after = timing.first_retry
        self._is_storm = False
        self._has_backlog = has_backlog

    @property
    def wants_digest(self) -> bool:
        return self._is_storm or self._has_backlog

    def hold(self, now: float, is_closing: bool) -> float:
        """For how long the notices that are waiting now must go on waiting."""
        self._is_storm |= now < self._storm_until
        return max(0.0, self._retry_at - now, 0.0 if is_closing else self._storm_until - now)

    def sent(self, now: float) -> None:
        if self._is_storm:
            self._storm_until = now + self._timing.window
        else:
            self._singles.append(now)
            if len(self._singles) == self._timing.singles:
                self._storm_until = self._singles[0] + self._timing.window
        self.emptied()
        self.retry_now()

    def emptied(self) -> None:
        self._is_storm = self._has_backlog = False

    def failed(self, now: float) -> None:
        self._has_backlog = True
        self._retry_at = now + self._retry_after
        self._retry_after = min(2 * self._retry_after, self._timing.longest_retry)

    def retry_now(self) -> None:
        self._retry_at, self._retry_after = float("-inf"), self._timing.first_retry
