"""How often a follower looks at its logs. A look costs about the same for ten flows as for a thousand."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_SHARE_OF_A_CORE = 0.02
_MOST_CREDIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 3.0
_ALERT_SECONDS = 10


class Pacer:
    """After a quiet spell, and while incidents are opening, it has no wait. A steady trickle is left to gather."""

    def __init__(self) -> None:
        self._due = -float("inf")
        self._alert_until = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due or time.monotonic() < self._alert_until

    def be_alert(self) -> None:
        self._alert_until = time.monotonic() + _ALERT_SECONDS

    @contextmanager
    def working(self) -> Iterator[None]:
        start = time.process_time()
        yield
        now, earned_in = time.monotonic(), (time.process_time() - start) / _SHARE_OF_A_CORE
        earliest = max(self._due, now - _MOST_CREDIT_SECONDS / _SHARE_OF_A_CORE)
        self._due = min(earliest + earned_in, now + _LONGEST_WAIT_SECONDS)
