"""What `--store` costs `hunt`, and how quickly the console answers on a large store."""

import argparse
import os
import re
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from campus import HOME, Campus
from large_store import large_store
from office import TEST_DAYS, TRAINING_DAYS, Office
from printing import print_header, print_row
from processes import FLOWVANE, cost_of
from timing import best_of, seconds_of

from flowvane.console.access import new_secret
from flowvane.console.app import create_app, warm_up
from flowvane.store.database import open_store
from flowvane.store.inbox import Filter, find

HOSTS, RECORDS_PER_DAY = 1_000, 3_300_000


def slowdown() -> None:
    def hunt(logs: list[Path], stores: bool):
        with tempfile.TemporaryDirectory() as folder:
            store = ["--store", Path(folder, "site.db")] if stores else []
            return cost_of([*FLOWVANE, "hunt", *logs, "--home-net", HOME, "-o", os.devnull, *store])

    print_header("Input", "`hunt`", "With `--store`", "Slower by")
    pc, office, campus = Campus(1, 10_000), Office(0), Campus(HOSTS, RECORDS_PER_DAY)
    inputs = {
        "one host's day, 10,000 records": ([pc.logs(0)], 5),
        "the office's six days, 1 million": ([office.logs(day) for day in (*TRAINING_DAYS, *TEST_DAYS)], 5),
        "1,000 hosts' three days, 10 million": ([campus.logs(day) for day in range(3)], 2),
    }
    for name, (logs, turns) in inputs.items():
        plain, stored = best_of(turns, False, True, measure=partial(hunt, logs))
        print_row(name, plain, stored, f"{stored.seconds / plain.seconds - 1:.0%}")
    print()


def pages() -> None:
    campus = Campus(HOSTS, RECORDS_PER_DAY)
    path = large_store(campus)
    with open_store(path) as store:
        secret = new_secret(store)
        ids = {each.record["kind"]: each.record["id"] for each in find(store, Filter(), 50)}
        batch = [each.record["id"] for each in find(store, Filter(), 50, 1_000)]
    app = create_app(path)
    warm_up(app)
    client = app.test_client()
    client.post("/sign-in", data={"secret": secret})
    token = re.search(r'name="token" value="([^"]+)"', client.get("/rules").text)[1]
    busiest, top_site, rare_site = campus.busiest_host, campus.sites["name"][0], campus.sites["name"][50_000]

    def get(url: str) -> None:
        assert client.get(url, follow_redirects=True).status_code == 200

    def post(url: str, **fields: object) -> None:
        assert client.post(url, data={"token": token, **fields}).status_code in (200, 303)

    urls = {
        "inbox": "/",
        "inbox, page 1,000": "/?page=1000",
        "inbox by host": f"/?host={busiest}",
        "inbox by name, kind and time": "/?name=shop&kind=beacon&since=2026-01-10",
        "benign": "/?view=benign",
        "status line": "/status",
        **{f"incident: {kind}": f"/incidents/{id_}" for kind, id_ in ids.items()},
        "incident as a file": f"/incidents/{ids['beacon']}/save",
        "a usual host": f"/host?address={campus.hosts[0]}",
        "the busiest host": f"/host?address={busiest}",
        "one of its hours": f"/host?address={busiest}&at=2026-01-20T11",
        "the resolver": "/host?address=10.0.0.2",
        "an address that is probed all day": "/host?address=10.0.9.1",
        "the most visited site": f"/search?q={top_site}",
        "a rare site": f"/search?q={rare_site}",
        "a site under co.uk": "/search?q=bbc.co.uk",
        "a proposed rule": f"/rules/new?incident={ids['beacon']}",
        "rules": "/rules",
    }
    jobs = {name: partial(get, url) for name, url in urls.items()} | {
        "a rule for a whole kind": partial(post, "/rules/new", text="beacon"),
        "a rule for a network and a port": partial(post, "/rules/new", text="from 10.1.0.0/16 port 443"),
        "verdicts on 50 incidents": partial(post, "/verdicts", id=batch, verdict="attack"),
    }
    print_header("Page", "Median of five", "Slowest")
    for name, job in jobs.items():
        times = [1_000 * seconds_of(job) for _ in range(5)]
        print_row(name, f"{median(times):.0f} ms", f"{max(times):.0f} ms")
    print(f"\nThe store has {path.stat().st_size / 1e9:.1f} GB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["slowdown", "pages"])
    only = parser.parse_args().only
    for part in (slowdown, pages):
        if only in (None, part.__name__):
            part()
