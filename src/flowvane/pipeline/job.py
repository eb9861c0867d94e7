"""One run of `detect` or `hunt`: its engine, and the store and the receivers that its incidents go to."""

import os
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Self

import polars as pl

from flowvane.errors import FlowvaneError
from flowvane.incidents.triage import ALLOWED, SHOWN, Triage
from flowvane.inputs.reader import Flows
from flowvane.notifications.notifier import Notifier
from flowvane.notifications.receivers import check_urls
from flowvane.pipeline.recorder import Recorder
from flowvane.pipeline.setup import Setup
from flowvane.schema.incidents import Incident, Summary
from flowvane.schema.severity import MEDIUM
from flowvane.schema.verdicts import Case
from flowvane.store import incidents as stored
from flowvane.store.database import Store, open_store
from flowvane.store.history import keep_days
from flowvane.store.lessons import POLICY_CHANGES, lessons_in
from flowvane.store.states import next_expiry, rules_in_force
from flowvane.wording import counted

_REFRESH_SECONDS = 300
_MOST_INPUTS_NAMED = 3


class Job:
    def __init__(self, setup: Setup, flows: Flows, is_following: bool = False, state: Path | None = None) -> None:
        if setup.options.history_days is not None and not setup.options.store:
            raise FlowvaneError("--history-days goes with --store")
        self.setup = setup
        self.engine = setup.engine()
        setup.check_home()
        if setup.receivers:
            check_urls(setup.receivers)
        self.store: Store | None = None
        self._source, self._is_following, self._state = _source_of(flows), is_following, state
        notices = state and state.with_name(f"{state.name}.notices")
        self._database = Path(setup.options.store) if setup.options.store else notices
        self._policy_changes: int | None = None
        self._next_expiry = float("inf")
        self._next_refresh = 0.0

    def __enter__(self) -> Self:
        options, state = self.setup.options, self._state
        with ExitStack() as stack:
            if options.store:
                self.store = stack.enter_context(open_store(options.store, create=True))
                if options.history_days is not None:
                    keep_days(self.store, options.history_days)
                self.engine.recorder = stack.enter_context(
                    Recorder(self.store, self._source, self._is_following, state)
                )
                self.learn()
            self._notifier = stack.enter_context(Notifier(self.setup.receivers, self._database))
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stack.__exit__(kind, error, trace)

    @property
    def own_files(self) -> list[Path]:
        return [Path(f"{self._database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal") if self._database]

    def switch_to(self, setup: Setup) -> None:
        """After a FlowvaneError nothing has changed."""
        engine = setup.engine()
        if setup.receivers != self.setup.receivers:
            self._notifier.use(setup.receivers)
        self.engine.adopt(engine)
        self.setup, self._next_refresh = setup, 0.0

    def learn(self) -> bool:
        """Takes up the store's rules and verdicts, and says whether they had changed."""
        store = self.store
        if store is None or (store.setting(POLICY_CHANGES) == self._policy_changes and time.time() < self._next_expiry):
            return False
        with store.transaction(writes=False):
            self._policy_changes, self._next_expiry = store.setting(POLICY_CHANGES), next_expiry(store)
            rules, lessons = list(rules_in_force(store).values()), lessons_in(store, with_subjects=True)
        self.switch_to(replace(self.setup, stored_rules=rules, lessons=lessons))
        return True

    def resume(self) -> None:
        """After the engine has been restored from a state file."""
        if self.engine.recorder:
            self.engine.recorder.resume(self.engine.flows + self.engine.names)

    def conclude(
        self,
        triage: Triage,
        shown: pl.DataFrame,
        incidents: list[Incident],
        background: pl.DataFrame | None,
        summary: Summary,
    ) -> None:
        """With the result of finished logs. `incidents` are those of the outlines `shown`."""
        if recorder := self.engine.recorder:
            recorder.write_history()
            cases = triage.cases(shown, incidents, background) + self._allowed(
                triage, {each["id"] for each in incidents}
            )
            incidents = _in_the_inbox(incidents, recorder.write_incidents(cases))
            recorder.tidy(is_finished=True)
        self._notifier.consider(incidents)
        self.note_status(summary["skipped"], summary["blind_spots"], list(filter(None, [summary["drift"]])), False)

    def keep_up(
        self,
        triage: Triage,
        background: pl.DataFrame | None,
        records: list[Incident],
        open_ids: Collection[str],
        is_assessed: bool,
        flush: bool,
    ) -> None:
        """With the records that a follower is about to write. Now and then the store gets all that is open."""
        recorder = self.engine.recorder
        refreshes = is_assessed and (flush or time.monotonic() >= self._next_refresh)
        if recorder and (records or refreshes):
            latest = {record["id"]: record for record in records}
            shown = triage.with_background(background).filter(fate=SHOWN)
            ids = pl.Series(triage.ids(shown, background), dtype=pl.String)
            wanted = shown.filter(ids.is_in([*latest, *(open_ids if refreshes else ())]))
            incidents: list[Incident] = [
                {**each, "status": "open" if each["id"] in open_ids else "close"}
                for each in triage.incidents(wanted, background)
            ]
            cases = triage.cases(wanted, incidents, background) + (self._allowed(triage, set(ids)) if refreshes else [])
            records = _in_the_inbox(incidents, recorder.write_incidents(cases))
            if gone := latest.keys() - set(ids):
                stored.close(recorder.store, [latest[incident_id] for incident_id in gone])
            if refreshes:
                self._next_refresh = time.monotonic() + _REFRESH_SECONDS
        self._notifier.consider(records)

    def _allowed(self, triage: Triage, shown_ids: set[str]) -> list[Case]:
        """So that a rule or a verdict can be withdrawn without loss. Low ones only if the store has them."""
        assert self.store is not None
        outlines = triage.outlines.filter(pl.col("score") >= pl.col("least_score"), fate=ALLOWED)
        ids = pl.Series(triage.ids(outlines), dtype=pl.String)
        is_known = ids.is_in(list(stored.known_among(self.store, ids.to_list())))
        outlines = outlines.filter((pl.col("score") >= MEDIUM) | is_known, ~ids.is_in(list(shown_ids)))
        return triage.cases(outlines, triage.incidents(outlines), None)

    def note_status(self, skipped: int, blind_spots: Sequence[str], problems: Sequence[str], force: bool) -> None:
        if recorder := self.engine.recorder:
            status = recorder.status
            status.skipped, status.blind_spots, status.problems = skipped, list(blind_spots), list(problems)
            if self._is_following and (waiting := self._notifier.waiting):
                status.problems.append(f"{counted(waiting, 'notice')} not yet delivered")
            recorder.beat(force)


def _in_the_inbox(incidents: list[Incident], stored_ids: dict[str, str]) -> list[Incident]:
    """What an analyst has dealt with is no reason to call one."""
    return [{**each, "id": stored_ids[each["id"]]} for each in incidents if each["id"] in stored_ids]


def _source_of(flows: Flows) -> str:
    given = flows if isinstance(flows, list | tuple) else [flows]
    paths = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
    names = [str(path.absolute()) if str(path) != "-" else "standard input" for path in paths]
    more = f" and {len(names) - _MOST_INPUTS_NAMED:,} more" if len(names) > _MOST_INPUTS_NAMED else ""
    return ", ".join(names[:_MOST_INPUTS_NAMED]).encode(errors="backslashreplace").decode() + more or "a frame"
