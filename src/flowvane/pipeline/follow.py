"""The loop of `--follow`."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from threading import Event

import polars as pl

from flowvane.errors import InputError, listed, notices
from flowvane.history.connections import REQUIRED_COLUMNS, has_hosts
from flowvane.incidents.lifecycle import Lifecycle
from flowvane.inputs.reader import Reader
from flowvane.inputs.stats import INTERIM, ReadStats
from flowvane.inputs.tailing.base import POLL_SECONDS, Check
from flowvane.inputs.tailing.checkpoint import Checkpoint
from flowvane.inputs.tailing.feeds import feed_for
from flowvane.outputs.prometheus import Metrics
from flowvane.pipeline.assessor import Assessor
from flowvane.pipeline.engine import Engine
from flowvane.pipeline.job import Job
from flowvane.pipeline.pacing import Pacer
from flowvane.pipeline.reloader import Reloader
from flowvane.pipeline.state_file import load_state, save_state
from flowvane.pipeline.timeline import Timeline
from flowvane.schema.incidents import Incident
from flowvane.schema.names import holds_names
from flowvane.schema.severity import MEDIUM

_REPORT_SECONDS = 1.0
_SAVE_SECONDS = 5.0
_WORK_PER_SAVE = 150  # so that saving a large state takes under 1% of a core
_QUICK_SAVE_SECONDS = 0.1
_HISTORY_SECONDS = 15
_FLOWS_PER_DRIFT_CHECK = 10_000
_FLOWS_FOR_LAG = 11
_RECORDS_OF_A_TRICKLE = 2_000


class Follower:
    """`write` must have made its records durable when it returns: the state is saved only after that."""

    def __init__(
        self,
        engine: Engine,
        paths: Sequence[Path],
        reader: Reader,
        write: Callable[[list[Incident]], None],
        state: Path | None,
        output: Path | None = None,
        job: Job | None = None,
        reloader: Reloader | None = None,
    ) -> None:
        """The caller must have `claimed` the state file. `output` is where `write` writes, which is never read.

        `job` is the one that the engine is of, if there is a store or anybody to notify.
        """
        self.job, self.reloader = job, reloader
        self.engine = engine
        self.write = write
        self.state = state
        self.metrics = Metrics()
        checkpoint, self.lifecycle = Checkpoint(), Lifecycle()
        if state and state.exists():
            checkpoint, self.lifecycle = load_state(state, engine, self.metrics.peak_severities)
        if job:
            job.resume()
        own_files = [path for path in (state, output, *(job.own_files if job else ())) if path]
        self.feed = feed_for(paths, checkpoint, reader.options, partial(_check_flows, reader.check), own_files)
        self.flows = 0
        """Those of this run."""
        self._saved_checkpoint: Checkpoint | None = None
        """None where there is something to save even if the feed has not moved."""
        self._next_save = 0.0
        self._next_report = 0.0
        self._warned_of_drift = False
        self._drift: str | None = None
        self._assessor = Assessor(engine)
        self._pacer = Pacer()
        self._is_behind = False
        self._next_history = 0.0

    def run(self, stop: Event) -> None:
        # Which logs were there before the first run must be known even if a kill comes at once.
        self._save(force=True)
        while not (stop.is_set() or self.feed.ended):
            if self.reloader and self.reloader.poll():
                self._assessor.note_change()
                self._pacer.be_alert()
            if self._is_behind or self.feed.blocks_its_writer or self._pacer.is_due:
                with self._pacer.working():
                    if self._poll() or time.monotonic() >= self._next_report:
                        self._report()
                self._save(force=False)
            if not self._is_behind:
                stop.wait(POLL_SECONDS)
        self._poll()
        # With a state file the flows and incidents go on in the next run; without one, this is their end.
        if self.state is None:
            self._process(self.feed.flush())
        self._report(flush=True, end=self.state is None)
        self._save(force=True)
        self.feed.close()

    def _poll(self) -> bool:
        """Whether any flows came."""
        skipped_before = self.feed.skipped
        batches = self.feed.poll()
        self.metrics.skipped.inc(self.feed.skipped - skipped_before)
        is_trickle = 0 < sum(batch.height for batch in batches) < _RECORDS_OF_A_TRICKLE
        self._is_behind = self.feed.busy and (self.feed.blocks_its_writer or not is_trickle)
        self._process(batches)
        return bool(batches)

    def _process(self, batches: list[pl.DataFrame]) -> None:
        self._assessor.note_poll(sum(batch.height for batch in batches))
        for flows in batches:
            self.engine.process(flows)
            if INTERIM in flows.columns or (holds_names(flows) and self.engine.flows):
                continue
            self.lifecycle.note_times(flows)  # Name events keep the clock only where there is nothing else.
            if holds_names(flows):
                continue
            self.flows += flows.height
            if self.reloader:
                self.reloader.columns = flows.clear()
            self.metrics.count_flows(flows.height, median(self.lifecycle.recent_times[-_FLOWS_FOR_LAG:]))
        if self.engine.drift.everyday_flows >= _FLOWS_PER_DRIFT_CHECK:
            self._check_drift()

    def _check_drift(self) -> None:
        warning = self.engine.drift.warning
        if warning and not self._warned_of_drift:
            notices.warning(warning)
            self._warned_of_drift = True
        self._drift = warning
        self.metrics.drifted.set(warning is not None)
        self.engine.drift.restart()
        self.engine.timeline = Timeline()  # nobody draws it, and it would only grow

    def _report(self, flush: bool = False, end: bool = False) -> None:
        self._next_report = time.monotonic() + _REPORT_SECONDS
        engine, silence = self.engine, self.metrics.silence()
        is_assessed = self._assessor.assess_if_due(self.lifecycle.clock, flush, end)
        triage = engine.triage()
        # `due` forgets the noise that has ended.
        background = engine.correlator.background(triage.of_history.values()) if self.job and self.job.store else None
        records = self.lifecycle.due(
            triage, engine.correlator, engine.ceiling, silence, is_assessed=is_assessed, flush=flush, end=end
        )
        if self.job:
            self.job.keep_up(triage, background, records, self.lifecycle.open_incidents, is_assessed, flush)
            problems = [*(self.reloader.problems.values() if self.reloader else ()), *filter(None, [self._drift])]
            self.job.note_status(self.feed.skipped, self._assessor.blind_spots, problems, force=flush)
        if records:
            self.write(records)
            self._saved_checkpoint = None
        for record in records:
            self.metrics.count_incident(record)
            if record["status"] == "open" and record["score"] >= MEDIUM:
                self._pacer.be_alert()
        self.metrics.open.set(len(self.lifecycle.open_incidents))

    def _save(self, force: bool) -> None:
        recorder, is_due = self.engine.recorder, force or time.monotonic() >= self._next_save
        if recorder and ((is_due and self.state) or force or time.monotonic() >= self._next_history):
            recorder.write_history()
            self._next_history = time.monotonic() + _HISTORY_SECONDS
        if not is_due:
            return
        start = time.process_time()
        if self.state and (checkpoint := self.feed.checkpoint()) != self._saved_checkpoint:
            save_state(self.state, checkpoint, self.engine, self.lifecycle, self.metrics.peak_severities)
            self._saved_checkpoint = checkpoint
        work = time.process_time() - start - _QUICK_SAVE_SECONDS
        self._next_save = time.monotonic() + max(_SAVE_SECONDS, _WORK_PER_SAVE * work)
        if recorder:
            recorder.tidy(is_finished=force and self.state is None)


def _check_flows(model_check: Check | None, stats: ReadStats, flows: pl.DataFrame) -> None:
    if not has_hosts(flows):
        raise InputError(f"{stats.name}: incidents need flows with the columns {listed(REQUIRED_COLUMNS)}")
    if model_check:
        model_check(stats, flows)
