"""Small simulated logs and short ways into a store, for the tests of the store, of verdicts and of reloading."""

from contextlib import contextmanager
from threading import Event, Thread
from types import SimpleNamespace

import numpy as np
import polars as pl
from simulated_office import MIDNIGHT, rng

import flowvane
from flowvane.inputs.options import ReadOptions
from flowvane.inputs.reader import Reader
from flowvane.pipeline.follow import Follower
from flowvane.pipeline.job import Job
from flowvane.pipeline.reloader import ModelFile, Reloader
from flowvane.pipeline.setup import DetectOptions, Setup
from flowvane.simulate import intrusion
from flowvane.simulate.channels import call_times, calls
from flowvane.simulate.events import HOUR, named
from flowvane.simulate.network import DAY
from flowvane.simulate.story import write_logs
from flowvane.store import inbox
from flowvane.store.database import open_store
from flowvane.store.history import contacts_of

HOME = "10.0.0.0/8"
ANN, BOB, EVE, SERVER = "10.0.1.11", "10.0.1.12", "10.0.1.13", "10.0.0.5"
UPDATER, IMPLANT = ("198.18.1.1", "up.agentcorp.example"), ("198.18.200.7", "cdn.implant.example")


def beacon(host, server, name=None, day=0, hours=8, sleep=60, port=443):
    seconds = call_times(MIDNIGHT + day * DAY + HOUR, hours, sleep, 0.1, rng(day))
    flows = calls(host, [server], seconds, port=port).with_columns(service=pl.lit("ssl"))
    return named(flows, name, rng()) if name else [flows]


def scan(host, target=SERVER, day=0, ports=400):
    return intrusion.port_scan(host, target, MIDNIGHT + day * DAY + 9 * HOUR + np.arange(ports) / 20, rng(day))


class Site:
    def __init__(self, folder):
        self.folder, self.path, self._runs = folder, folder / "site.db", 0

    def logs(self, events):
        self._runs += 1
        write_logs(events, self.folder / f"logs-{self._runs}")
        return self.folder / f"logs-{self._runs}"

    def hunt(self, events, **options):
        logs = self.logs(events) if isinstance(events, list) else events
        return flowvane.hunt(logs, home_net=HOME, store=self.path, **options)

    def do(self, action, *arguments, **options):
        with open_store(self.path) as store:
            return action(store, *arguments, **options)

    def stored(self, state="inbox", **wanted):
        return self.do(inbox.find, inbox.Filter(state=state, **wanted), 1_000)

    def seen(self, state="inbox"):
        return sorted((each.record["kind"], each.record["host"]) for each in self.stored(state))

    def flows_of(self, host):
        contacts = self.do(contacts_of, host)
        return 0 if contacts is None else contacts.filter(seen_in="conn")["flows"].sum()

    @contextmanager
    def following(self, log, model=None, state=None, **options):
        """On a thread. It gives the `records` so far, the `follower`, and the event by which to ask for a `reload`."""
        detector, records, stop, reload, failures = model and flowvane.load(model), [], Event(), Event(), []
        setup = Setup.of(DetectOptions(**{"store": self.path, **options}), detector, None if model else HOME)
        reader = detector.reader([log], with_names=True) if model else Reader([log], ReadOptions(with_names=True))
        with Job(setup, [log], True, state) as job:
            reloader = Reloader(job, reload, model and ModelFile(model, any_sensor=False))
            follower = Follower(job.engine, [log], reader, records.extend, state, None, job, reloader)

            def run():
                try:
                    follower.run(stop)
                except Exception as error:  # noqa: BLE001
                    failures.append(error)

            thread = Thread(target=run)
            thread.start()
            try:
                yield SimpleNamespace(records=records, follower=follower, reload=reload, problems=reloader.problems)
            finally:
                stop.set()
                thread.join()
                if failures:
                    raise failures[0]


def shown(result):
    return sorted((each["kind"], each["host"]) for each in result.incidents if each["severity"] != "low")
