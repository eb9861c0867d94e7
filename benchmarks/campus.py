"""A large simulated network, for measuring speed and memory: conn, dns and ssl logs, a folder for each day.

Logs are kept in the folder that FLOWVANE_CAMPUS names, if it is set. Empty it after a change to the simulation.
"""

import os
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from flowvane.reputation.lists import warning_list
from flowvane.simulate import events
from flowvane.simulate.channels import name_events
from flowvane.simulate.events import HOUR, Events, connect, failing
from flowvane.simulate.flows import Traffic
from flowvane.simulate.network import DAY, FIRST_MIDNIGHT
from flowvane.simulate.story import write_logs

HOME = "10.0.0.0/8"
SITES = 300_000
AGENTS, AGENTS_PER_HOST = 40, 3
_WEB = Traffic(443, "ssl", seconds=2, sent=1_500, received=12_000, spread=1.5)
_CHECK = Traffic(443, "ssl", seconds=0.4, sent=900, received=4_000, spread=0.1)
_FILES = Traffic(445, "smb", seconds=5, sent=4_000, received=30_000, spread=1.5)
_PROBE = failing(Traffic(23, None, seconds=0, sent=0, received=0))
_RECORDS_PER_VISIT = 6.3  # Two connections, their handshakes, a look-up and its connection, and the rest.


class Campus:
    def __init__(self, hosts: int, records_per_day: int) -> None:
        kept = os.environ.get("FLOWVANE_CAMPUS")
        self._scratch = None if kept else tempfile.TemporaryDirectory()
        self.folder = Path(kept or self._scratch.name) / f"{hosts}-hosts-{records_per_day}"
        self.hosts = pl.Series([f"10.{1 + n // 50_000}.{n % 50_000 // 250}.{n % 250 + 2}" for n in range(hosts)])
        self._activity = np.random.default_rng(1).lognormal(0, 0.7, hosts)
        self.busiest_host = self.hosts[int(self._activity.argmax())]
        self.visits = int(records_per_day / _RECORDS_PER_VISIT)

    @cached_property
    def sites(self) -> pl.DataFrame:
        """The popular ones first. Each has a name and two addresses."""
        rng = np.random.default_rng(0)
        popular = list(warning_list("tranco10k"))
        domains = [
            *rng.permutation(popular),
            *rng.permutation(warning_list("tranco").to_list())[: SITES - len(popular)],
        ]
        prefixes = rng.choice(["www.", "cdn.", "api.", "static.", ""], SITES)
        addresses = {which: events.public_addresses(SITES, rng) for which in ("first", "second")}
        return pl.DataFrame({"name": pl.Series(prefixes) + pl.Series(list(map(str, domains))), **addresses})

    def logs(self, day: int) -> Path:
        folder = self.folder / f"day-{day:02}"
        if not folder.exists():
            unfinished = Path(tempfile.mkdtemp(dir=self._made_folder())) / "logs"
            write_logs(self.events(day), unfinished)
            unfinished.rename(folder)
            unfinished.parent.rmdir()
        return folder

    def _made_folder(self) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder

    def events(self, day: int) -> Events:
        rng, midnight = np.random.default_rng([len(self.hosts), day]), FIRST_MIDNIGHT + day * DAY
        activity = self._activity

        def at_work(count: int) -> tuple[np.ndarray, pl.Series]:
            seconds = midnight + (rng.normal(13, 3, count) % 24) * HOUR
            return seconds, self.hosts.gather(rng.choice(len(activity), count, p=activity / activity.sum()))

        # By Zipf's law a few sites get most visits, and most sites a single one.
        seconds, clients = at_work(self.visits)
        sites = self.sites[(SITES ** rng.random(self.visits) - 1).astype(int)]
        repeats = np.repeat(np.arange(self.visits), rng.geometric(0.5, self.visits))
        seconds = seconds[repeats] + rng.exponential(0.5, len(repeats))
        found = self._calls(_WEB, seconds, clients.gather(repeats), sites[repeats], rng)
        found += self._update_checks(midnight, rng)
        seconds, clients = at_work(self.visits // 10)
        found.append(connect(_FILES, seconds, clients, [f"10.0.0.{n}" for n in range(20, 24)], rng))
        probes = self.visits // 10
        seconds, outsiders = events.at_random(midnight, DAY, probes, rng), events.public_addresses(probes // 3, rng)
        return [*found, connect(_PROBE, seconds, outsiders, [f"10.0.9.{n}" for n in range(1, 9)], rng)]

    def _update_checks(self, midnight: float, rng: np.random.Generator) -> Events:
        """Every few hours, so that they are a small share of the records."""
        fixed, count = np.random.default_rng(2), AGENTS_PER_HOST * len(self.hosts)
        agents, period = fixed.integers(AGENTS, size=count), 6 * HOUR
        each = np.repeat(np.arange(count), DAY // period)
        seconds = midnight + fixed.uniform(0, period, count)[each] + period * (np.arange(len(each)) % (DAY // period))
        return self._calls(
            _CHECK, seconds, self.hosts.gather(each // AGENTS_PER_HOST), self.sites[5_000 + agents[each]], rng
        )

    def _calls(
        self, kind: Traffic, seconds: np.ndarray, clients: pl.Series, sites: pl.DataFrame, rng: np.random.Generator
    ) -> Events:
        servers = sites["first"].zip_with(pl.Series(seconds // HOUR % 2 == 0), sites["second"])
        flows = connect(kind, seconds, "", "", rng).with_columns(src_ip=clients, dst_ip=servers)
        handshakes = name_events(flows, [""]).with_columns(sites["name"])
        return [flows, handshakes, *events.resolve(events.queries_before(handshakes.sort("time")), rng)]
