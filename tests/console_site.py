"""The store that the console's tests share, and a client that fills in forms as a browser without script does."""

import shutil
import tempfile
from functools import cache
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl

import flowvane
from flowvane.console.access import new_secret
from flowvane.console.app import create_app
from flowvane.schema.verdicts import Case, Footprint, Server
from flowvane.simulate import intrusion, story
from flowvane.simulate.channels import call_times, calls
from flowvane.simulate.events import HOUR, at_random, named
from flowvane.simulate.network import DAY, FIRST_MIDNIGHT
from flowvane.store import inbox, incidents
from flowvane.store.database import open_store

HOSTILE = "\"'></title></text></svg><img src=x id=planted onerror=alert(1)>{{7*7}}\u202e\x1b[2J';--"
SYNC_HOSTS = ("10.0.1.20", "10.0.1.21")


@cache
def _first_store():
    """The demo's story after two ordinary days, with two scans, and a service that two hosts call."""
    folder = tempfile.TemporaryDirectory(prefix="flowvane-console-")
    rng, noon = np.random.default_rng(0), FIRST_MIDNIGHT + 2 * DAY + 12 * HOUR
    today = story.ordinary_day(2) + story.intrusion_on(2)
    today += intrusion.port_scan("10.0.1.23", "10.0.0.5", at_random(noon, 50, 600, rng), rng)
    subnet = [f"10.0.7.{last}" for last in range(1, 251)]
    today += intrusion.address_scan("10.0.1.24", subnet, subnet[:3], 8080, at_random(noon, 30, 250, rng), rng)
    today.append(calls("10.0.1.25", ["2001:db8::7"], np.array([noon])))
    for host in SYNC_HOSTS:
        check_ins = calls(host, ["192.0.2.90"], call_times(noon, 8, 120, 0.1, rng))
        today += named(check_ins.with_columns(service=pl.lit("ssl")), "api.notesync.example", rng)
    for day, events in enumerate([story.ordinary_day(0), story.ordinary_day(1), today]):
        story.write_logs(events, Path(folder.name, "logs", str(day)))
    flowvane.hunt(Path(folder.name, "logs"), store=Path(folder.name, "site.db"))
    with open_store(Path(folder.name, "site.db")) as store:
        # Without a model, each host's update checks are a weak beacon. The tests want an inbox of one page.
        store.run("UPDATE incidents SET state = 'merged' WHERE kind = 'beacon' AND score < 4")
    return folder


def copy_of_store(folder):
    return Path(shutil.copy(Path(_first_store().name, "site.db"), folder))


def stored(path, state=None, **wanted):
    with open_store(path) as store:
        return inbox.find(store, inbox.Filter(state=state, **wanted), 1_000)


def id_of(path, kind, host=None):
    return stored(path, kind=kind, host=host)[0].record["id"]


def plant(path, *changes, figures=None, is_allowed=False):
    """Adds incidents as a detector does. Each is the worst one, with these changes to its record."""
    model, cases = stored(path)[0].record, []
    for change in changes:
        record = {**model, **change}
        servers = [Server(record["targets"][0], name, name) for name in record["names"] or [None]]
        cases.append(Case(record, Footprint([record["host"]], servers, [443], record["id"]), figures or {}, is_allowed))
    with open_store(path) as store:
        incidents.put(store, 99, cases, {})


def plant_hostile(path):
    texts = {"host": HOSTILE, "names": [HOSTILE], "targets": [HOSTILE], "reasons": [HOSTILE], "techniques": [HOSTILE]}
    moves = [{"client": HOSTILE, "peer": "10.0.0.1", "services": [HOSTILE], "second": 1.7e9}]
    changes = {"id": "bad1", "kind": HOSTILE, **texts}, {"id": "bad2", "kind": "lateral movement", **texts}
    plant(path, *changes, figures={"moves": moves})


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.status, self.path, self.html = response.status_code, response.request.path, response.text
        self.tags, self._texts = [], []
        self.feed(self.html)
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append({"tag": tag, **dict(attributes)})

    def handle_data(self, data):
        self._texts.append(data)

    def find(self, **wanted):
        return [tag for tag in self.tags if wanted.items() <= tag.items()]

    @property
    def ids(self):
        return [tag["value"] for tag in self.find(name="id", type="checkbox")]

    @property
    def links(self):
        return [tag["href"] for tag in self.find(tag="a")]

    def last_form(self):
        """Its action and its fields. The message's Undo is the last form of a page."""
        start = max(place for place, tag in enumerate(self.tags) if tag["tag"] == "form")
        fields = {}
        for tag in self.tags[start:]:
            if tag["tag"] == "input":
                fields.setdefault(tag["name"], []).append(tag.get("value", ""))
        return self.tags[start]["action"], fields


class Analyst:
    def __init__(self, path):
        self.path = path
        with open_store(path) as store:
            self.secret = new_secret(store)
        self.client = create_app(path).test_client()
        self.client.post("/sign-in", data={"secret": self.secret})
        self.token = self.get("/rules").find(name="token")[0]["value"]

    def get(self, url, **arguments):
        return Page(self.client.get(url, query_string=arguments or None, follow_redirects=True))

    def post(self, url, **fields):
        return Page(self.client.post(url, data={"token": self.token, **fields}, follow_redirects=True))

    def undo(self, page):
        action, fields = page.last_form()
        return self.post(action, **fields)
