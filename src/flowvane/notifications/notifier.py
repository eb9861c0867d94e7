"""Takes every incident record, and sees to it that each receiver hears of the serious ones once."""

import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from flowvane.errors import FlowvaneError, notices
from flowvane.notifications.courier import Courier
from flowvane.notifications.outbox import Outbox
from flowvane.notifications.pacing import Timing
from flowvane.notifications.receivers import receivers_of
from flowvane.notifications.secrecy import receiver_key
from flowvane.schema.incidents import Incident
from flowvane.wording import counted

CLOSING_SECONDS = 10.0
_CLOSING_SECONDS_AFTER_ERROR = 1.0
_COUNTING_SECONDS = 0.5
_USUAL_TIMING = Timing()


class Notifier:
    """Without URLs it does nothing, and leaves the outbox alone. Only `waiting` is for other threads."""

    def __init__(self, urls: Sequence[str], outbox: Path | None, timing: Timing = _USUAL_TIMING) -> None:
        self._path = outbox
        self._timing = timing
        self._outbox: Outbox | None = None
        self._couriers: dict[str, Courier] = {}
        self._threads: list[threading.Thread] = []
        self._waiting = 0
        self.use(urls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close(_CLOSING_SECONDS_AFTER_ERROR if error_type else CLOSING_SECONDS)

    @property
    def waiting(self) -> int:
        """Undelivered notices, summed over this notifier's receivers. If the outbox is locked, the last count."""
        if outbox := self._outbox:
            with suppress(FlowvaneError):
                self._waiting = outbox.count(self._keys(), _COUNTING_SECONDS)
        return self._waiting

    def consider(self, incidents: Iterable[Incident]) -> None:
        """The notices are in the outbox when it returns. It raises FlowvaneError if that cannot be written."""
        if not (self._outbox and self._couriers):
            return
        if self._outbox.post([incident for incident in incidents if not incident.get("merged")], self._keys()):
            for courier in self._couriers.values():
                courier.wake()

    def use(self, urls: Sequence[str]) -> None:
        """Changes the receivers. After a FlowvaneError, the old ones are still in force."""
        receivers = receivers_of(urls)
        if not (receivers or self._outbox):
            return
        outbox = self._outbox = self._outbox or Outbox(self._path)
        old = self._couriers
        new = {
            url: old.get(url) or Courier(receiver, receiver_key(url, outbox.salt), outbox, self._timing)
            for url, receiver in receivers.items()
        }
        dropped = [courier for url, courier in old.items() if url not in new]
        left = outbox.count([courier.key for courier in dropped])
        self._couriers = new
        for courier in dropped:
            courier.finish_by(time.monotonic())
        for url, courier in new.items():
            courier.receiver.name = receivers[url].name
            if url not in old:
                courier.thread.start()
                self._threads.append(courier.thread)
        if left:
            notices.warning("%s will not be sent unless a removed receiver is put back", counted(left, "notice"))

    def close(self, wait_seconds: float = CLOSING_SECONDS) -> None:
        """Tries for at most that long to deliver what waits, and says what is left."""
        outbox = self._outbox
        if outbox is None:
            return
        deadline = time.monotonic() + wait_seconds
        for courier in self._couriers.values():
            courier.finish_by(deadline)
        try:
            for courier in self._couriers.values():
                courier.thread.join(max(0.0, deadline - time.monotonic()))
        finally:
            if left := self.waiting:
                fate = f"kept in {self._path} for the next run" if self._path else "not kept for the next run"
                notices.warning("%s undelivered, and %s", counted(left, "notice"), fate)
            threads, self._threads, self._couriers, self._outbox = self._threads, [], {}, None
            if any(thread.is_alive() for thread in threads):
                # A send that is under way may yet succeed, and must then be struck off.
                threading.Thread(target=_close_after, args=(threads, outbox), daemon=True).start()
            else:
                outbox.close()

    def _keys(self) -> list[str]:
        return [courier.key for courier in self._couriers.values()]


def _close_after(threads: Sequence[threading.Thread], outbox: Outbox) -> None:
    for thread in threads:
        thread.join()
    outbox.close()
