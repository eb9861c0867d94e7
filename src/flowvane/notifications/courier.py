"""The thread that takes one receiver's notices from the outbox and delivers them."""

import threading
import time
from queue import Empty, SimpleQueue

from flowvane.errors import FlowvaneError, notices
from flowvane.notifications import messages
from flowvane.notifications.outbox import Outbox, Parcel
from flowvane.notifications.pacing import Pace, Timing
from flowvane.notifications.receivers import Receiver
from flowvane.wording import span

_TURN_SECONDS = 0.1
"""Between tries, while another process is sending to the receiver."""
_MOST_HUNG_SENDS = 4


class Courier:
    """Its threads are daemons, so a receiver that hangs cannot keep the process alive."""

    def __init__(self, receiver: Receiver, key: str, outbox: Outbox, timing: Timing) -> None:
        self.receiver = receiver
        self.key = key
        self._outbox = outbox
        self._timing = timing
        self._pace = Pace(timing, has_backlog=outbox.count([key]) > 0)
        self._woken = threading.Event()
        self._deadline: float | None = None
        self._is_failing = False
        self._delivered: Parcel | None = None
        self._sends: list[threading.Thread] = []
        self.thread = threading.Thread(target=self._run, name="flowvane courier", daemon=True)

    def wake(self) -> None:
        self._woken.set()

    def finish_by(self, deadline: float) -> None:
        """It starts nothing after that time on the monotonic clock, and ends sooner if nothing waits."""
        self._deadline = deadline
        self.wake()

    def _run(self) -> None:
        is_closing = False
        while True:
            self._woken.clear()
            deadline = self._deadline
            if deadline is not None and time.monotonic() >= deadline:
                return
            if deadline is not None and not is_closing:
                is_closing = True
                self._pace.retry_now()
            pause = self._step(is_closing)
            if deadline is not None and (pause is None or time.monotonic() + pause >= deadline):
                return
            self._woken.wait(self._timing.poll if pause is None else pause)

    def _step(self, is_closing: bool) -> float | None:
        """Returns the seconds until the next step, or None if nothing waits."""
        try:
            if not self._outbox.count([self.key]):
                self._delivered = None
                self._pace.emptied()
                return None
            if hold := self._pace.hold(time.monotonic(), is_closing):
                return hold
            with self._outbox.turn(self.key):
                self._deliver()
        except BlockingIOError:
            return _TURN_SECONDS
        except (FlowvaneError, OSError) as error:  # These are the outbox's, so they hold nothing of the URL.
            self._fail(str(error))
            return self._pace.hold(time.monotonic(), is_closing)
        return 0.0

    def _deliver(self) -> None:
        self._strike_off()
        if self._pace.wants_digest:
            parcel = self._outbox.everything(self.key, messages.MOST_IN_DIGEST)
        else:
            parcel = self._outbox.next_one(self.key)
        if parcel is None:
            return
        if len(parcel.worst) == 1:
            message = messages.notice(parcel.worst[0], self.receiver.room)
        else:
            message = messages.digest(parcel.worst, parcel.critical, parcel.high, self.receiver.room)
        if cause := self._send(message):
            self._fail(cause)
            return
        self._delivered = parcel
        self._pace.sent(time.monotonic())
        if self._is_failing:
            self._is_failing = False
            notices.info("%s gets its notices again", self.receiver.name)
        self._strike_off()

    def _strike_off(self) -> None:
        """If the outbox cannot be written, this is tried again, and the message is not."""
        if self._delivered:
            self._outbox.remove(self.key, self._delivered)
            self._delivered = None

    def _send(self, message: messages.Message) -> str | None:
        # A socket's timeout does not end an answer that trickles in, so the send has a thread that can be left behind.
        self._sends = [send for send in self._sends if send.is_alive()]
        if len(self._sends) >= _MOST_HUNG_SENDS:
            return "no answer"
        outcome: SimpleQueue[str | None] = SimpleQueue()
        send = threading.Thread(target=lambda: outcome.put(self.receiver.send(message)), daemon=True)
        send.start()
        try:
            return outcome.get(timeout=self._timing.longest_send)
        except Empty:
            self._sends.append(send)
            return f"no answer in {span(self._timing.longest_send)}"

    def _fail(self, cause: str) -> None:
        self._pace.failed(time.monotonic())
        if not self._is_failing:
            self._is_failing = True
            notices.warning("cannot notify %s: %s; its notices wait, and it is tried again", self.receiver.name, cause)
