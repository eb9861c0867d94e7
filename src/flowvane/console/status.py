"""The status line: whether the detector runs, when the last flow came, and what it cannot see."""

import time
from collections import Counter
from typing import NamedTuple

from flask import Blueprint, render_template

from flowvane.console.context import current_store
from flowvane.store.database import time_of
from flowvane.store.inbox import count_by_state
from flowvane.store.runs import Run, current_runs
from flowvane.store.states import ATTACK, BENIGN, HIDDEN, INBOX, INCIDENT_CHANGES
from flowvane.wording import counted, rounded, span

views = Blueprint("status", __name__)

_SILENT_AFTER_SECONDS = 600  # nfcapd writes a file every five minutes.
_BEHIND_AFTER_SECONDS = 3_600


class Condition(NamedTuple):
    label: str
    tone: str
    empty_title: str
    empty_text: str
    """What an empty inbox means."""


# The worst first.
_FAILED = Condition("Failed", "bad", "The detector has failed", "An empty inbox says nothing of the time since.")
_LOST = Condition(
    "Not responding", "bad", "The detector is not responding", "It was killed, or it hangs. Nothing is being watched."
)
_SILENT = Condition(
    "Sensor silent",
    "warn",
    "The sensor is silent",
    "The detector runs, but gets no flows. Check the sensor and its logs.",
)
_STOPPED = Condition(
    "Stopped", "warn", "The detector was stopped", "Nothing is being watched until it is started again."
)
_NO_RUN = Condition("No detector", "warn", "Nothing has been read yet", "Run 'flowvane hunt' or 'detect' with --store.")
_WAITING = Condition(
    "Waiting", "idle", "Waiting for the first flow", "The detector has started, and has read nothing yet."
)
_READING = Condition("Reading", "idle", "The logs are being read", "Their incidents come at the end of the run.")
_FINISHED = Condition(
    "Not live",
    "idle",
    "Nothing left from the last run",
    "Later traffic has not been read. To keep watching, use --follow.",
)
_LIVE = Condition("Live", "good", "All clear", "Flows are coming in, and new incidents will appear here.")
_WORST_FIRST = (_FAILED, _LOST, _SILENT, _STOPPED, _NO_RUN, _WAITING, _READING, _FINISHED, _LIVE)


class Line(NamedTuple):
    condition: Condition
    text: str
    run: Run | None = None


class Overview(NamedTuple):
    lines: list[Line]
    """The worst first."""
    counts: Counter[str]


def overview() -> Overview:
    return Overview(_lines(), count_by_state(current_store()))


@views.app_template_global()
def revision() -> str:
    """It changes when a list of incidents would look different."""
    return f"{current_store().setting(INCIDENT_CHANGES)} {_lines()[0].condition.label}"


@views.get("/status")
def status() -> dict[str, object]:
    now = overview()
    counts = {
        state: rounded(now.counts[state]) if now.counts[state] else "" for state in (INBOX, ATTACK, BENIGN, HIDDEN)
    }
    return {"revision": revision(), "html": render_template("status.html", now=now), "counts": counts}


def _lines() -> list[Line]:
    lines = [_line(run) for run in current_runs(current_store())]
    lines.sort(key=lambda line: _WORST_FIRST.index(line.condition))
    return lines or [Line(_NO_RUN, "No run has written to this store lately.")]


def _line(run: Run) -> Line:
    status, last = run.status, _last_flow(run)
    if status.failure:
        return Line(_FAILED, f"It ended {_ago(run.heard_at)}: {status.failure}. {last}", run)
    if run.is_lost:
        return Line(_LOST, f"The detector was last heard {_ago(run.heard_at)}. {last}", run)
    if not run.is_following:
        flows = counted(status.flows, "flow")
        if status.ended_at is None:
            return Line(_READING, f"A run has read {flows} so far.", run)
        latest = f" The last is dated {_minute(status.last_flow_time)}." if status.last_flow_time else ""
        return Line(_FINISHED, f"A run read {flows} and ended {_ago(status.ended_at)}.{latest}", run)
    if status.ended_at is not None:
        return Line(_STOPPED, f"The detector was stopped {_ago(status.ended_at)}. {last}", run)
    if time.time() - (status.last_flow_came or status.started_at) > _SILENT_AFTER_SECONDS:
        return Line(_SILENT, last, run)
    return Line(_LIVE if status.last_flow_came else _WAITING, last, run)


def _last_flow(run: Run) -> str:
    came, logged = run.status.last_flow_came, run.status.last_flow_time
    if came is None:
        return "No flow has come."
    if logged and abs(came - logged) > _BEHIND_AFTER_SECONDS:
        return f"The last flow came {_ago(came)}, dated {_minute(logged)}."
    return f"The last flow came {_ago(came)}."


def _ago(second: float) -> str:
    return f"{span(max(0, time.time() - second))} ago"


def _minute(second: float) -> str:
    return f"{time_of(second):%Y-%m-%d %H:%M} UTC"
